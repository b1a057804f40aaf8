package policy

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	cacheControl = message.NewField("Cache-Control", "")
	noStore      = message.NewField("Cache-Control", "no-store")
	// sharedCacheHeaders speak to CDNs and proxies, which obey them before Cache-Control.
	sharedCacheHeaders = newNameSet("Surrogate-Control", "Edge-Control", "X-Accel-Expires")
)

// steersSharedCaches also knows the targeted fields of RFC 9213, such as CDN-Cache-Control.
func steersSharedCaches(name []byte) bool {
	const targeted = "-Cache-Control"
	return sharedCacheHeaders.has(name) || len(name) > len(targeted) && message.EqualFold(name[len(name)-len(targeted):], targeted)
}

func steersCaches(f message.Field) bool {
	return isCacheControl(f) || message.EqualFold(f.Name, "Expires") || steersSharedCaches(f.Name)
}

func isCacheControl(f message.Field) bool { return message.EqualFold(f.Name, cacheControl.Name) }

// allowsCaching reports whether a field could let some cache reuse a response without asking.
func allowsCaching(f message.Field) bool {
	switch {
	case !steersCaches(f):
		return false
	case message.EqualFold(f.Name, "Expires"):
		date, err := http.ParseTime(string(f.Value))
		return string(f.Value) != "0" && string(f.Value) != "-1" && (err != nil || date.After(time.Now()))
	case message.EqualFold(f.Name, "X-Accel-Expires"):
		return string(f.Value) != "0"
	}
	if hasDirective(f, "no-store") || hasDirective(f, "no-cache") {
		return false
	}
	for directive := range message.Directives(f.Value) {
		_, argument, _ := bytes.Cut(directive, []byte{'='})
		if seconds, _ := message.ParseDecimal(bytes.Trim(argument, `"`)); seconds > 0 {
			return true
		}
	}
	return !hasDirective(f, "max-age=0")
}

func hasDirective(f message.Field, wanted string) bool {
	for directive := range message.Directives(f.Value) {
		if message.EqualFold(directive, wanted) {
			return true
		}
	}
	return false
}

// makePrivate keeps a response out of shared caches, and leaves what it says to the client's own.
func (p *RequestContext) makePrivate(h *message.Head) {
	start := len(p.text)
	p.text = append(p.text, "private"...)
	for _, f := range h.Fields {
		if !isCacheControl(f) {
			continue
		}
		for directive := range message.Directives(f.Value) {
			name, _, _ := bytes.Cut(directive, []byte{'='})
			name = message.TrimSpace(name)
			if !message.EqualFold(name, "public") && !message.EqualFold(name, "private") && !message.EqualFold(name, "s-maxage") {
				p.text = append(append(p.text, ", "...), directive...)
			}
		}
	}
	h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { return isCacheControl(f) || steersSharedCaches(f.Name) })
	h.Fields = append(h.Fields, cacheControl.With(p.keep(start)))
}
