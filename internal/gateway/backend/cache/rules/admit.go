package rules

import (
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Policy is what a route adds to the rules.
type Policy struct {
	// DefaultTTL is the lifetime of a response that gives none, or 0.
	DefaultTTL time.Duration
	// Authenticated is set if the gateway checked who asks, as on a route with auth.
	Authenticated bool
}

// Admit decides whether the response to a GET may be stored (RFC 9111 §3), and for how long it is fresh. The request
// was sent at sent, and the head came at received. After a 304, it is asked again about the updated head.
func Admit(r *Request, response *message.Head, p Policy, sent, received time.Time) (Freshness, Reason) {
	d := parseResponse(response.Fields)
	if reason := forbidden(r, response, &d); reason != Storable {
		return Freshness{}, reason
	}
	if reason := personal(r, response.Fields, &d, p); reason != Storable {
		return Freshness{}, reason
	}

	date, dated := dateIn(message.Named(response.Fields, "Date"))
	if !dated {
		date = received
	}
	f := Freshness{Born: received.Add(-initialAge(response.Fields, date, sent, received)).UnixNano()}
	lifetime, explicit := explicitLifetime(response.Fields, &d, date)
	switch {
	case !explicit && !d.public && !cacheableByDefault(response.Status):
		return Freshness{}, Status
	case d.noCache:
	case explicit:
		f.Lifetime = milliseconds(lifetime)
	case r.authorization || r.apiKey || p.Authenticated:
		return Freshness{}, Credentials
	case r.cookie:
		return Freshness{}, Cookie
	case p.DefaultTTL > 0:
		f = defaultFreshness(f, p.DefaultTTL, received)
	case d.public:
		f.Lifetime = milliseconds(heuristicLifetime(response.Fields, date))
		f.Flags |= guessed
	default:
		return Freshness{}, NoLifetime
	}

	if d.forbidsStale() || d.sharedMaxAge.given {
		f.Flags |= revalidate
	}
	if !d.forbidsStale() {
		f.StaleWhileRevalidate = milliseconds(d.staleWhileRevalidate.value)
		f.StaleIfError = milliseconds(d.staleIfError.value)
	}
	if HasValidator(response.Fields) {
		f.Flags |= validator
	}
	if f.Useless(received) {
		return Freshness{}, Expired
	}
	return f, Storable
}

func forbidden(r *Request, response *message.Head, d *responseDirectives) Reason {
	switch {
	case r.Bypass != Storable:
		return r.Bypass
	case d.noStore:
		return NoStore
	case d.private:
		return Private
	case r.noStore:
		return RequestNoStore
	case !describesResource(response.Status), d.mustUnderstand && http.StatusText(response.Status) == "":
		return Status
	case variesOnAnything(response.Fields):
		return VaryStar
	case isStream(response):
		return Stream
	}
	return Storable
}

// personal is stricter than RFC 9111, which leaves cookies to the origin: too many origins forget to say private.
func personal(r *Request, fields []message.Field, d *responseDirectives, p Policy) Reason {
	switch {
	case d.shared():
		return Storable
	case p.Authenticated, r.apiKey, r.authorization && !d.mustRevalidate:
		return Credentials
	case message.Named(fields, "Set-Cookie") != nil:
		return SetCookie
	case r.cookie && !variesOn(fields, "Cookie"):
		return Cookie
	}
	return Storable
}

// describesResource is false of a status that only answers headers which the key leaves out, and of those that
// RFC 6585 forbids to store.
func describesResource(status int) bool {
	switch status {
	case http.StatusPartialContent, http.StatusIMUsed, http.StatusNotModified, http.StatusUnauthorized,
		http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusPreconditionFailed,
		http.StatusRequestedRangeNotSatisfiable, http.StatusExpectationFailed, http.StatusMisdirectedRequest,
		http.StatusTooEarly, http.StatusPreconditionRequired, http.StatusTooManyRequests,
		http.StatusRequestHeaderFieldsTooLarge, http.StatusNetworkAuthenticationRequired:
		return false
	}
	return status >= http.StatusOK
}

// cacheableByDefault is by RFC 9110 §15.1.
func cacheableByDefault(status int) bool {
	switch status {
	case http.StatusOK, http.StatusNonAuthoritativeInfo, http.StatusNoContent, http.StatusMultipleChoices,
		http.StatusMovedPermanently, http.StatusPermanentRedirect, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusGone, http.StatusRequestURITooLong, http.StatusNotImplemented:
		return true
	}
	return false
}

func isStream(response *message.Head) bool {
	const events = "text/event-stream"
	f := message.Find(response.Fields, message.ContentType)
	return response.IsGRPC() || f != nil && len(f.Value) >= len(events) && message.EqualFold(f.Value[:len(events)], events)
}

// explicitLifetime is by RFC 9111 §4.2.1. A malformed Expires lies in the past (§5.3).
func explicitLifetime(fields []message.Field, d *responseDirectives, date time.Time) (_ time.Duration, explicit bool) {
	for _, directive := range [...]seconds{d.surrogateMaxAge, d.sharedMaxAge, d.maxAge} {
		if directive.given {
			return directive.value, true
		}
	}
	f := message.Named(fields, "Expires")
	if expires, ok := dateIn(f); ok {
		return expires.Sub(date), true
	}
	return 0, f != nil
}

// heuristicLifetime is a tenth of the time since the last change (RFC 9111 §4.2.2), and at most a day.
func heuristicLifetime(fields []message.Field, date time.Time) time.Duration {
	modified, ok := dateIn(message.Named(fields, "Last-Modified"))
	if !ok {
		return 0
	}
	return min(date.Sub(modified)/10, 24*time.Hour)
}

// defaultFreshness counts from the response's arrival, so that an origin's slow clock does not use the lifetime up.
func defaultFreshness(f Freshness, ttl time.Duration, received time.Time) Freshness {
	f.Lifetime = milliseconds(f.Age(received) + min(ttl, forever))
	f.Flags |= guessed
	return f
}

// initialAge is by RFC 9111 §4.2.3. Date has whole seconds, so only whole seconds since then count.
func initialAge(fields []message.Field, date, sent, received time.Time) time.Duration {
	apparent := received.Sub(date).Truncate(time.Second)
	return min(max(0, apparent, statedAge(fields)+received.Sub(sent)), forever)
}

// statedAge takes the first member of Age, and ignores one that is malformed (RFC 9111 §5.1).
func statedAge(fields []message.Field) time.Duration {
	if f := message.Named(fields, "Age"); f != nil {
		for member := range message.Members(f.Value) {
			return parseSeconds(member)
		}
	}
	return 0
}
