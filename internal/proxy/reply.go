package proxy

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// fromServer is the face that an exchange shows to the client side, whose events are the reply.
type fromServer exchange

func (s *fromServer) Head(h *message.Head, end bool) {
	x := (*exchange)(s)
	x.awaitsContinue = x.awaitsContinue && h.Interim() && h.Status != 100
	if h.Interim() {
		x.forgetBody()
		x.toClient(false).Head(h, false)
		return
	}
	x.judgeHead(h, end)
	if x.wantsRetry(h, end) {
		if end && x.requestEnded {
			x.server = nil // that exchange is over
		}
		x.dropServer(message.Fault{Cause: message.Finished})
		x.sendAgain(false, message.Fault{Cause: message.NoServer})
		return
	}
	x.forgetRequest()
	x.status = h.Status
	if h.Status == 101 {
		x.requestEnded = false
	}
	if x.grpc {
		x.grpcReply = h.IsGRPC() && h.Length == message.UnknownLength
		x.grpcCode, _ = message.GRPCCodeOf(h.Fields)
	}
	x.shapeReply(h)
	x.toClient(end).Head(h, end)
}

func (s *fromServer) Data(p []byte, end bool) bool {
	x := (*exchange)(s)
	x.countReply(len(p))
	x.judgeBody(end)
	if x.grpcReply && (end || !x.messages.isWhole(p)) {
		return x.relayMessages(p, end)
	}
	generation := x.generation
	return x.holdServer(generation, x.toClient(end).Data(p, end))
}

func (x *exchange) holdServer(generation uint32, more bool) bool {
	if !more && x.generation == generation {
		x.serverHeld = true
	}
	return more
}

func (s *fromServer) Trailers(fields []message.Field) {
	x := (*exchange)(s)
	if x.grpc {
		x.grpcCode, _ = message.GRPCCodeOf(fields)
	}
	x.judgeTrailers()
	if x.messages.held.Len() > 0 && !x.relayHeld() {
		return
	}
	x.toClient(true).Trailers(fields)
}

func (s *fromServer) Resume() {
	if x := (*exchange)(s); x.clientHeld {
		x.clientHeld = false
		x.restartTimer()
		x.client.Resume()
	}
}

func (s *fromServer) Reset(fault message.Fault) {
	x := (*exchange)(s)
	x.server = nil
	if fault.Cause == message.Finished && !x.replyEnded {
		fault.Cause = message.ConnectionLost
	}
	x.serverFailed(fault)
}

func (s *fromServer) SpliceTarget() *loop.Conn {
	if s.grpcReply {
		return nil
	}
	return conn.SpliceTargetOf(s.client)
}

func (s *fromServer) Spliced(n int, end bool) bool {
	x := (*exchange)(s)
	x.countReply(n)
	x.judgeBody(end)
	generation := x.generation
	return x.holdServer(generation, x.toClient(end).(conn.Outlet).Spliced(n, end))
}

func (s *fromServer) SinceSent() time.Duration { return conn.SinceSentBy(s.client) }
