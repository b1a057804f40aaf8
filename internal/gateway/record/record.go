// Package record describes a finished request: what was asked, where its time went, and why it failed.
// Metrics, the access log, the admin port and traces all read this one record, so they cannot disagree.
package record

import (
	"iter"
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
)

// A Request is filled in by the exchange and its backend, and is read once, when the exchange is over.
// It is then reused, so a reader copies what it keeps.
type Request struct {
	Listener, Route string
	// Upstream is empty unless the route's backend is one.
	Upstream string

	Client netip.Addr
	// TraceID is zero unless the request is part of a trace. KeepText sets it from a valid traceparent, unless tracing has.
	TraceID TraceID
	text    requestText

	// Responded is when the backend's final response began, or zero. Ended follows the exchange's latest event.
	Began, Responded, Ended loop.Time
	// Timing adds up to Duration.
	Timing Timing
	// Status is that of the final response, or the one that stands for Cause if none was sent.
	Status int
	// Cause is Finished unless the gateway refused the request, or it was cut short. Err may say more, and
	// must hold no query and no header's value.
	Err   error
	Cause message.Cause
	// GRPCCode is how the call ended, if the request is one.
	GRPC     bool
	GRPCCode message.GRPCCode
	// Stream marks a response that is meant to last: a tunnel, server-sent events or a gRPC stream.
	Stream  bool
	Version message.Version
	// Cache is CacheOff on a route without one. NotStored says why a response from the server was not kept.
	Cache     CacheResult
	NotStored rules.Reason
	// Relay is set for what is not HTTP. Such a record has no Route, and its Status only stands for how it ended.
	Relay Relay

	RequestBytes, ResponseBytes int64
	// Attempts is empty if no server was asked.
	Attempts []Attempt
}

// A Relay is a protocol other than HTTP.
type Relay uint8

// What a record can be of, besides an HTTP request.
const (
	RelayFrame Relay = iota + 1 // one frame and its reply
	RelayTCP                    // one connection
)

// Protocol names the one that the client spoke.
func (r *Request) Protocol() string {
	switch r.Relay {
	case RelayFrame:
		return "frame"
	case RelayTCP:
		return "tcp"
	}
	return r.Version.String()
}

// An Attempt is one try at one server. A time is zero if the attempt did not get that far.
type Attempt struct {
	Server string
	// Stats, if set, is where the attempt is counted.
	Stats *ServerStats
	// Began is when a connection was asked for, Connected when the request began to be sent on it, and
	// Responded when the final response's headers came. It ends when the next begins, or with the request.
	Began, Connected, Responded loop.Time
	// Status is that of the server's final response, or 0.
	Status int
	// Cause is Finished unless the attempt was cut short. Err may say more.
	Err   error
	Cause message.Cause
	// GRPCCode is GRPCOK unless the server ended a call with another.
	GRPCCode message.GRPCCode
	// Sending says that it was cut short before the request had ended.
	Sending bool
	// Declined says that the server took the request and provably did not act on it, as when it retires a connection.
	Declined bool

	timingAtEnd *Timing // the request's, once another attempt has followed
}

// Clear empties r, and keeps its room for text and attempts.
func (r *Request) Clear() {
	const usualText = 1 << 10
	text, attempts := r.text.bytes[:0], r.Attempts[:0]
	if cap(text) > usualText {
		text = nil
	}
	*r = Request{}
	r.text.bytes = text
	r.Attempts = attempts
}

// NewBatch makes records in one allocation, each with room for a usual request's text and attempt.
func NewBatch(n int) iter.Seq[*Request] {
	batch := make([]struct {
		Request
		attempts [1]Attempt
		text     [160]byte
	}, n)
	return func(yield func(*Request) bool) {
		for i := range batch {
			r := &batch[i].Request
			r.Attempts = batch[i].attempts[:0]
			r.text.bytes = batch[i].text[:0]
			if !yield(r) {
				return
			}
		}
	}
}

// CopyFrom makes r a copy that shares nothing with src, with each text cut to maxText bytes.
func (r *Request) CopyFrom(src *Request, maxText int) {
	text, attempts := requestText{bytes: r.text.bytes}, r.Attempts[:0]
	text.set(maxText, src.Method(), src.Host(), src.Path(), src.UserAgent(), src.ID())
	*r = *src
	r.text = text
	r.Attempts = append(attempts, src.Attempts...)
	for i := range r.Attempts {
		r.Attempts[i].Stats = nil
	}
}

// BeginAttempt adds an attempt, which is valid until the next. Timing must be up to date.
func (r *Request) BeginAttempt(server string, stats *ServerStats, now loop.Time) *Attempt {
	if n := len(r.Attempts); n > 0 {
		r.Attempts[n-1].timingAtEnd = new(r.Timing)
	}
	r.Attempts = append(r.Attempts, Attempt{})
	a := &r.Attempts[len(r.Attempts)-1]
	a.Server = server
	a.Stats = stats
	a.Began = now
	return a
}

// Duration is the time from the request's headers until the last of the response has left the gateway.
func (r *Request) Duration() time.Duration { return r.Ended.Sub(r.Began) }

// Latency is the time by which a request is judged slow: its Duration, or for a Stream the time to the
// response's headers.
func (r *Request) Latency() time.Duration {
	if r.Stream {
		return r.Responded.Sub(r.Began)
	}
	return r.Duration()
}

// SlowAfter is the Latency over which a request is slow, whatever others take.
const SlowAfter = time.Second

// IsNotable reports whether the request failed or was slow.
func (r *Request) IsNotable() bool { return r.Failed() || r.Latency() > SlowAfter }

// Replays counts the times that the request was sent, or offered, again.
func (r *Request) Replays() int { return max(len(r.Attempts)-1, 0) }

// Server is the last one that was tried, or empty.
func (r *Request) Server() string {
	if len(r.Attempts) == 0 {
		return ""
	}
	return r.Attempts[len(r.Attempts)-1].Server
}

// Failed reports whether a server or the gateway failed the request, whatever the protocol calls that.
func (r *Request) Failed() bool {
	return r.Status >= 500 || r.Cause.BlamesServer() || r.GRPC && r.GRPCCode.IsServerError()
}

// Failed reports whether the attempt counts against its server.
func (a *Attempt) Failed() bool {
	if a.Cause == message.Finished {
		return a.Status >= 500 || a.GRPCCode.IsServerError()
	}
	unanswered := a.Cause == message.DeadlineExceeded || a.Cause == message.IdleTimeout && a.Status != 101
	return a.Status >= 500 || unanswered || a.Cause.BlamesServer() && !a.Declined
}
