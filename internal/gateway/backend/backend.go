// Package backend is the seam between a request that has passed its route's guards and whatever answers
// it. An upstream, an http.Handler and a fixed response are backends. A wrapper, such as compression, is
// a backend that holds the next one.
package backend

import (
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
)

// A Backend answers the requests of one route. It belongs to one loop, so it needs no lock and must not block.
type Backend interface {
	// Open begins an exchange, and calls nobody. The caller then sends the request to the returned Stream,
	// starting with r.Head, and the response comes back through downstream. A Reset that comes in its
	// place gives the client the gateway's own response for that cause.
	Open(r *Request, downstream conn.Stream) conn.Stream
}

// A Request is the context of one exchange, and is valid for as long as that is on.
type Request struct {
	// Head may be changed by Open. It is valid until the response's final head is passed downstream.
	Head *message.Head
	// HasBody says that the head did not end the request. The body may still prove empty.
	HasBody bool
	Peer    *conn.Peer
	// Client is the client's address, behind any trusted proxies.
	Client netip.Addr
	Record *record.Request
	// Trace is nil unless tracing is on.
	Trace *tracing.Trace
	// Text is room for the values that backends make up for a head. Append to it, and keep the result.
	Text []byte
	// ClientURL is the URL before any rewrite. It is set only on a route whose backend needs it.
	ClientURL URL
	// Share, if not nil, is the index of the upstream of a split that a wrapper has chosen.
	Share *int

	// Timeouts are the route's. Open may replace them.
	Timeouts *config.Timeouts
	// Retrier, while it is set, is told of a timeout in place of the exchange ending.
	Retrier Retrier

	Stopwatch Stopwatch
	// While Connecting is set, time is charged to ConnectPhase. A Lap must precede each change to it.
	Connecting   bool
	ConnectPhase record.Phase
}

// A Stopwatch divides a request's time among its phases.
type Stopwatch interface {
	// Lap brings the record's Timing up to now.
	Lap()
}

// A URL is what a request asks for.
type URL struct{ Authority, Target []byte }

// A Retrier is a backend that may try again.
type Retrier interface {
	// TimedOut either goes on with the exchange, or resets it.
	TimedOut(fault message.Fault)
}

// Refuse returns the Stream of a backend that turns its request away.
func Refuse(downstream conn.Stream, cause message.Cause) conn.Stream {
	return &refusal{downstream: downstream, cause: cause}
}

type refusal struct {
	Discard
	downstream conn.Stream
	cause      message.Cause
}

func (r *refusal) Head(*message.Head, bool) { r.downstream.Reset(message.Fault{Cause: r.cause}) }

// Discard has the methods of a Stream, but for Head, for a backend that answers from the request's head alone.
type Discard struct{}

// Data drops a piece of the request's body.
func (Discard) Data([]byte, bool) bool { return true }

// Trailers drops the request's trailers.
func (Discard) Trailers([]message.Field) {}

// Resume does nothing.
func (Discard) Resume() {}

// Reset does nothing.
func (Discard) Reset(message.Fault) {}
