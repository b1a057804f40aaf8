package rules

import (
	"net/http"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Request is what the rules need of a request. It points into no buffer, so it may outlive the head.
type Request struct {
	// Bypass says why the cache can neither answer the request nor store its response, or is Storable.
	Bypass Reason
	// Unsafe is set if the request may change what is stored: see Invalidated.
	Unsafe bool
	// OnlyIfCached asks for a 504 in place of a request to the origin.
	OnlyIfCached bool
	// Conditional is set by If-None-Match or If-Modified-Since: see NotModified.
	Conditional bool
	// Range is set by a Range header: see WantsRange.
	Range bool

	noStore, noCache                         bool
	cookie, authorization, apiKey            bool
	maxAge, minFresh, maxStale, staleIfError seconds
}

// ParseRequest reads a request in one pass.
func ParseRequest(h *message.Head) Request {
	var r Request
	var hasCacheControl, pragmaNoCache bool
	for i := range h.Fields {
		f := &h.Fields[i]
		switch f.Kind {
		case message.Cookie:
			r.cookie = true
		case message.Authorization:
			r.authorization = true
		case message.Other:
			switch {
			case message.EqualFold(f.Name, "Cache-Control"):
				hasCacheControl = true
				r.readDirectives(f.Value)
			case message.EqualFold(f.Name, "Pragma"):
				pragmaNoCache = pragmaNoCache || message.EqualFold(f.Value, "no-cache")
			default:
				r.readName(f.Name)
			}
		}
	}
	r.noCache = r.noCache || pragmaNoCache && !hasCacheControl

	switch string(h.Method) {
	case http.MethodGet, http.MethodHead:
		if h.Length > 0 || len(h.Upgrade) > 0 {
			r.Bypass = UnusualRequest
		}
	case http.MethodOptions, http.MethodTrace, http.MethodConnect:
		r.Bypass = Method
	default:
		r.Bypass = Method
		r.Unsafe = true
	}
	return r
}

func (r *Request) readName(name []byte) {
	if len(name) == 0 {
		return
	}
	switch message.Lower(name[0]) {
	case 'r':
		r.Range = r.Range || message.EqualFold(name, "Range")
	case 'i':
		r.Conditional = r.Conditional || isOneOf(name, "If-None-Match", "If-Modified-Since")
		if isOneOf(name, "If-Match", "If-Unmodified-Since") { // only the origin can judge them (RFC 9111 §4.3.2)
			r.Bypass = UnusualRequest
		}
	case 'x':
		if message.OverridesMethod(name) || message.Alike(name, "X-Original-URL") || message.Alike(name, "X-Rewrite-URL") {
			r.Bypass = UnusualRequest
		}
	}
	r.apiKey = r.apiKey || namesSecret(name)
}

// namesSecret knows the headers in which APIs take credentials, such as X-Api-Key and Private-Token, by their ends.
func namesSecret(name []byte) bool {
	endsIn := func(end string) bool { return len(name) >= len(end) && message.Alike(name[len(name)-len(end):], end) }
	switch message.Lower(name[len(name)-1]) {
	case 'y':
		return endsIn("-Key") || endsIn("ApiKey")
	case 'n':
		return endsIn("Token") || endsIn("Authorization") || endsIn("Session") || endsIn("-Assertion")
	case 'h':
		return endsIn("Auth")
	case 'd':
		return endsIn("Session-Id") || endsIn("Password")
	case 't':
		return endsIn("Secret") || endsIn("-Cert") || endsIn("JWT")
	}
	return false
}

func (r *Request) readDirectives(value []byte) {
	for directive := range message.Directives(value) {
		switch name, argument := cutDirective(directive); {
		case message.EqualFold(name, "no-store"):
			r.noStore = true
		case message.EqualFold(name, "no-cache"):
			r.noCache = true
		case message.EqualFold(name, "only-if-cached"):
			r.OnlyIfCached = true
		case message.EqualFold(name, "max-age"):
			r.maxAge.lower(argument)
		case message.EqualFold(name, "min-fresh"):
			r.minFresh.lower(argument)
		case message.EqualFold(name, "stale-if-error"):
			r.staleIfError.lower(argument)
		case message.EqualFold(directive, "max-stale"):
			r.maxStale = seconds{value: forever, given: true}
		case message.EqualFold(name, "max-stale"):
			r.maxStale.lower(argument)
		}
	}
}

// Personal reports whether the request has cookies or credentials.
func (r *Request) Personal() bool { return r.cookie || r.authorization || r.apiKey }

// NoStore reports whether the client forbids storing the response. A stored one may still answer it.
func (r *Request) NoStore() bool { return r.noStore }
