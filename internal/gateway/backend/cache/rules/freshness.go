package rules

import (
	"net/http"
	"time"
)

// A Freshness is all that deciding on a hit needs of a stored response. It has no pointers, and its fields are exported
// for a store to lay out.
type Freshness struct {
	// Born is when the response's age was zero, in Unix nanoseconds.
	Born int64
	// Lifetime is in milliseconds, as are the times for which a stale response may be used after it.
	Lifetime, StaleWhileRevalidate, StaleIfError int64
	Flags                                        Flags
}

// Flags are the further facts of a Freshness.
type Flags uint8

const (
	// revalidate keeps a client from asking for a stale response.
	revalidate Flags = 1 << iota
	// guessed is a lifetime that the origin did not give.
	guessed
	validator
)

func milliseconds(d time.Duration) int64 { return max(0, min(d, forever)).Milliseconds() }

// A Use is what a request may do with a stored response.
type Use uint8

// The uses.
const (
	// Fresh is served as it is.
	Fresh Use = iota
	// Stale is served, and validated in the background.
	Stale
	// Validate has expired, and needs the origin's word first.
	Validate
	// Refused is fresh, but the request asks for the origin's word.
	Refused
	// Skip is not for this request, which has cookies or credentials. It stays stored for others.
	Skip
)

// Age is the value for the Age header, once cut to whole seconds.
func (f Freshness) Age(now time.Time) time.Duration {
	return max(0, time.Duration(now.UnixNano()-f.Born))
}

// TTL is how long the response stays fresh. It is negative for a stale one.
func (f Freshness) TTL(now time.Time) time.Duration {
	return time.Duration(f.Lifetime)*time.Millisecond - f.Age(now)
}

// within reports whether the response is fresh, or stale by less than grace milliseconds.
func (f Freshness) within(grace int64, now time.Time) bool {
	return f.TTL(now) > -time.Duration(grace)*time.Millisecond
}

// Useless reports whether the response can neither be served nor validated any more.
func (f Freshness) Useless(now time.Time) bool {
	return f.Flags&validator == 0 && !f.within(max(f.StaleWhileRevalidate, f.StaleIfError), now)
}

func (f Freshness) skips(r *Request) bool { return f.Flags&guessed != 0 && r.Personal() }

// Use is by RFC 9111 §4.2 and §5.2.1, and RFC 5861 §3.
func (f Freshness) Use(r *Request, now time.Time) Use {
	ttl := f.TTL(now)
	refused := r.noCache || r.maxAge.given && f.Age(now) >= r.maxAge.value || r.minFresh.given && ttl < r.minFresh.value
	switch {
	case f.skips(r):
		return Skip
	case ttl > 0 && refused:
		return Refused
	case ttl > 0:
		return Fresh
	case refused:
		return Validate
	case r.maxStale.given:
		if f.Flags&revalidate == 0 && -ttl <= r.maxStale.value {
			return Stale
		}
	case !r.maxAge.given && f.within(f.StaleWhileRevalidate, now):
		return Stale
	}
	return Validate
}

// UseOnError reports whether the response may stand in for an error (RFC 5861 §4).
func (f Freshness) UseOnError(r *Request, now time.Time) bool {
	grace := f.StaleIfError
	if r.staleIfError.given && f.Flags&revalidate == 0 {
		grace = milliseconds(r.staleIfError.value)
	}
	return grace > 0 && !f.skips(r) && f.within(grace, now)
}

// IsError reports whether a status is one that stale-if-error covers.
func IsError(status int) bool {
	return status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}
