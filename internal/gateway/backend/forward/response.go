package forward

import (
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// fromServer is a call as its claim and its server's connection see it. Its events are the response.
type fromServer call

func (s *fromServer) Head(h *message.Head, end bool) {
	c := (*call)(s)
	if h.Interim() {
		c.dropKeptRequest()
		c.downstream.Head(h, false)
		return
	}
	c.attempt.Responded = c.local.loop.Now()
	c.attempt.Status = h.Status
	if c.grpc && end {
		c.attempt.GRPCCode, _ = message.GRPCCodeOf(h.Fields)
	}
	c.judgeHead(h, end)
	if c.spendRetryOn(h, end) {
		if end && c.requestEnded {
			c.server = nil // that exchange is over
		}
		c.dropServer(message.Fault{Cause: message.Finished})
		c.claim.Retry(false)
		return
	}
	if c.ticket.Valid() {
		c.leaveAtResponse(h)
	}
	c.stopRetrying()
	c.responseBegan = true
	if h.Status == http.StatusSwitchingProtocols {
		c.requestEnded = false
	}
	c.messages.framed = c.grpc && !end && h.Length == message.UnknownLength && h.IsGRPC()
	c.toDownstream(end).Head(h, end)
}

func (s *fromServer) Data(p []byte, end bool) bool {
	c := (*call)(s)
	c.judgeBody(end)
	if c.messages.framed && !c.messages.isWhole(p) {
		return c.relayMessages(p, end)
	}
	return c.toDownstream(end).Data(p, end)
}

func (s *fromServer) Trailers(fields []message.Field) {
	c := (*call)(s)
	c.judgeTrailers(fields)
	if c.messages.held.Len() > 0 {
		watch := c.life.Watch()
		c.relayHeld()
		if !watch.Alive() {
			return
		}
	}
	c.toDownstream(true).Trailers(fields)
}

func (s *fromServer) Resume() { s.downstream.Resume() }

func (s *fromServer) Reset(fault message.Fault) {
	c := (*call)(s)
	c.server = nil
	if fault.Cause == message.Finished && !c.responseEnded {
		fault.Cause = message.ConnectionLost
	}
	c.attemptFailed(fault)
}

func (s *fromServer) SpliceTarget() *loop.Conn {
	if s.messages.framed {
		return nil
	}
	return conn.SpliceTargetOf(s.downstream)
}

func (s *fromServer) Spliced(n int, end bool) bool {
	c := (*call)(s)
	c.judgeBody(end)
	return c.toDownstream(end).(conn.Splicer).Spliced(n, end)
}

func (s *fromServer) SinceSent() time.Duration { return conn.SinceSentBy(s.downstream) }
