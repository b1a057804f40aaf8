package proxy

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// Every event begins with a lap, which charges the time since the last one to the phase that the exchange
// has been in. So the phases add up to the total, and events of one turn of the loop cost one comparison.

// lap must precede any change to what phase reads.
func (x *exchange) lap() {
	if x.timeHasPassed() {
		x.charge(x.phase())
	}
}

// Lap is for the backend.
func (u *fromUpstream) Lap() { (*exchange)(u).lap() }

func (x *exchange) timeHasPassed() bool { return x.forwarder.loop.Now() != x.record.Ended }

func (x *exchange) charge(p record.Phase) {
	now := x.forwarder.loop.Now()
	x.record.Timing[p] += now.Sub(x.record.Ended)
	x.record.Ended = now
}

// phase is what the exchange is waiting for.
func (x *exchange) phase() record.Phase {
	switch {
	case x.request.Timeouts == nil:
		return record.PhaseGuards
	case x.request.Connecting:
		return x.request.ConnectPhase
	case x.responseFlow.ended && x.clientMaySend():
		return record.PhaseRequest
	case x.responseFlow.paused && !x.responseFlow.ended:
		return record.PhaseClient
	case x.record.Status != 0:
		return record.PhaseResponse
	case x.clientMaySend() && (!x.record.GRPC || x.record.RequestBytes == 0):
		return record.PhaseRequest
	}
	return record.PhaseUpstream
}

func (x *exchange) clientMaySend() bool {
	return !x.requestFlow.ended && !x.requestFlow.paused && !x.awaitsContinue
}

// While both sides are free to send, as in a stream or a tunnel, a wait belongs to the side that ends it.

// lapAtRequestBody is the lap for a piece of the request's body.
func (x *exchange) lapAtRequestBody() {
	if !x.timeHasPassed() {
		return
	}
	p := x.phase()
	if x.clientMaySend() && (p == record.PhaseUpstream || p == record.PhaseResponse) {
		p = record.PhaseRequest
	}
	x.charge(p)
}

// lapAtResponseHead is the lap for a response's head. A client that declared a length owes the rest whatever
// the server does, and a 408 is the server's word that it waited for the client.
func (x *exchange) lapAtResponseHead(h *message.Head) {
	if !x.timeHasPassed() {
		return
	}
	p := x.phase()
	if p == record.PhaseRequest && x.head.Length == message.UnknownLength && h.Status != http.StatusRequestTimeout {
		p = record.PhaseUpstream
	}
	x.charge(p)
}

// isStream reports whether a response that has more to come is meant to last. A gRPC call counts as one until
// it proves unary.
func (x *exchange) isStream(h *message.Head) bool {
	const events = "text/event-stream"
	if x.record.GRPC || h.Status == http.StatusSwitchingProtocols {
		return true
	}
	if h.Length != message.UnknownLength {
		return false
	}
	f := message.Find(h.Fields, message.ContentType)
	if f == nil {
		return false
	}
	mediaType, _, _ := bytes.Cut(f.Value, []byte{';'})
	return message.EqualFold(message.TrimSpace(mediaType), events)
}

// noteFirstMessage notes the size of a gRPC response's first message.
func (x *exchange) noteFirstMessage(p []byte) {
	const prefixSize = 5
	if len(p) >= prefixSize {
		x.firstMessageSize = prefixSize + int64(binary.BigEndian.Uint32(p[1:]))
	}
}

// endsUnaryCall reports whether trailers that come now directly follow a gRPC response's headers or its only
// message. Nothing else on the wire tells a unary call from a stream. It must precede their lap.
func (x *exchange) endsUnaryCall() bool {
	const maxTrailerDelay = 100 * time.Millisecond
	prompt := x.forwarder.loop.Now().Sub(x.record.Ended) < maxTrailerDelay
	return prompt && x.mayBeUnary && x.firstMessageSize == x.record.ResponseBytes
}
