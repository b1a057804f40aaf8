// Package record describes a finished request. Metrics, the access log and the status page all read
// this one record, so they cannot disagree.
package record

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Request is filled in by the exchange and its backend, and is read once, when the exchange is over.
// It is then reused, so a reader copies what it keeps.
type Request struct {
	Listener, Route string
	// Upstream is empty unless the route's backend is one.
	Upstream string
	// ID is empty unless the route gives requests one.
	ID []byte

	Began, Ended loop.Time
	// Status is that of the final response, or the one that stands for Cause if none was sent.
	Status int
	// Cause is Finished unless the gateway refused the request, or it was cut short.
	Cause message.Cause
	// GRPCCode is how the call ended, if the request is one.
	GRPC     bool
	GRPCCode message.GRPCCode

	RequestBytes, ResponseBytes int64
	// Attempts is empty if no server was asked.
	Attempts []Attempt
}

// An Attempt is one try at one server. A time is zero if the attempt did not get that far.
type Attempt struct {
	Server string
	// Began is when a connection was asked for, Connected when the request began to be sent on it, and
	// Responded when the final response's headers came.
	Began, Connected, Responded loop.Time
	// Status is that of the server's final response, or 0.
	Status int
	// Cause is Finished unless the attempt failed.
	Cause message.Cause
}

// Clear empties r, and keeps its room for attempts.
func (r *Request) Clear() { *r = Request{Attempts: r.Attempts[:0]} }

// Duration is the time from the request's headers to the end of the exchange.
func (r *Request) Duration() time.Duration { return r.Ended.Sub(r.Began) }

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
