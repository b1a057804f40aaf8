package rules

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// deviceToken is the name by which a Surrogate-Control directive addresses this cache alone.
const deviceToken = "fullbore"

// responseDirectives holds what a response says to a shared cache.
type responseDirectives struct {
	noStore, noCache, private, public               bool
	mustRevalidate, proxyRevalidate, mustUnderstand bool

	maxAge, sharedMaxAge, surrogateMaxAge seconds
	staleWhileRevalidate, staleIfError    seconds
}

func parseResponse(fields []message.Field) responseDirectives {
	var d responseDirectives
	var hasCacheControl, pragmaNoCache bool
	for i := range fields {
		switch f := &fields[i]; {
		case message.EqualFold(f.Name, "Cache-Control"):
			hasCacheControl = true
			d.read(f.Value)
		case message.EqualFold(f.Name, "Surrogate-Control"):
			d.readSurrogate(f.Value)
		case message.EqualFold(f.Name, "CDN-Cache-Control"): // not meant for us, but what no CDN may share, we do not
			var cdn responseDirectives
			cdn.read(f.Value)
			d.noStore = d.noStore || cdn.noStore
			d.private = d.private || cdn.private
		case message.EqualFold(f.Name, "X-Accel-Expires"): // how apps that ran behind nginx keep a response out
			d.noStore = d.noStore || string(f.Value) == "0"
		case message.EqualFold(f.Name, "Pragma"):
			pragmaNoCache = pragmaNoCache || message.EqualFold(f.Value, "no-cache")
		}
	}
	d.noCache = d.noCache || pragmaNoCache && !hasCacheControl
	return d
}

// read takes private and no-cache to cover the whole response, even where they name fields (RFC 9111 §5.2.2.4).
func (d *responseDirectives) read(value []byte) {
	if bytes.Count(value, []byte{'"'})%2 != 0 { // an open quote could hide a private
		d.noStore = true
	}
	for directive := range message.Directives(value) {
		switch name, argument := cutDirective(directive); {
		case message.EqualFold(name, "no-store"):
			d.noStore = true
		case message.EqualFold(name, "no-cache"):
			d.noCache = true
		case message.EqualFold(name, "private"):
			d.private = true
		case message.EqualFold(directive, "public"):
			d.public = true
		case message.EqualFold(name, "must-revalidate"):
			d.mustRevalidate = true
		case message.EqualFold(name, "proxy-revalidate"):
			d.proxyRevalidate = true
		case message.EqualFold(name, "must-understand"):
			d.mustUnderstand = true
		case message.EqualFold(name, "max-age"):
			d.maxAge.lower(argument)
		case message.EqualFold(name, "s-maxage"):
			d.sharedMaxAge.lower(argument)
		case message.EqualFold(name, "stale-while-revalidate"):
			d.staleWhileRevalidate.lower(argument)
		case message.EqualFold(name, "stale-if-error"):
			d.staleIfError.lower(argument)
		}
		if bytes.ContainsAny(directive, "; ") {
			d.readMistyped(directive)
		}
	}
}

// readMistyped finds a prohibition that was set off by something other than a comma, as in "private; max-age=60".
func (d *responseDirectives) readMistyped(directive []byte) {
	if bytes.IndexByte(directive, '"') >= 0 {
		return
	}
	for name := range bytes.FieldsFuncSeq(directive, func(c rune) bool { return c == ';' || c == ' ' }) {
		d.private = d.private || message.EqualFold(name, "private")
		d.noStore = d.noStore || isOneOf(name, "no-store", "no-cache")
	}
}

// readSurrogate follows the W3C's Edge Architecture note. The lifetime that it finds overrides no prohibition.
func (d *responseDirectives) readSurrogate(value []byte) {
	for directive := range message.Directives(value) {
		directive, target, _ := bytes.Cut(directive, []byte{';'})
		target = message.TrimSpace(target)
		if len(target) > 0 && !message.EqualFold(target, deviceToken) {
			continue
		}
		switch name, argument := cutDirective(directive); {
		case isOneOf(name, "no-store", "private"):
			d.noStore = true
		case message.EqualFold(name, "max-age"):
			lifetime, _, _ := bytes.Cut(argument, []byte{'+'})
			d.surrogateMaxAge.lower(lifetime)
		}
	}
}

// shared reports whether the origin says that the response is for everyone.
func (d *responseDirectives) shared() bool { return d.public || d.sharedMaxAge.given }

// forbidsStale is by RFC 9111 §4.2.4. Beside s-maxage, only RFC 5861's own directives allow a stale response.
func (d *responseDirectives) forbidsStale() bool {
	return d.noCache || d.mustRevalidate || d.proxyRevalidate
}
