package httpload

import (
	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	// bodyPiece bounds how much of a large body is copied to a socket's queue at once.
	bodyPiece = 64 << 10
	// mostRefusals is how often a request is sent again to a server that answers nothing in between.
	mostRefusals = 5

	reuseWarning = "the server closed connections that it had kept alive just as a request was sent, without an answer; " +
		"it may have seen those requests, so they count as connection_lost and were not sent again"
)

// An exchange is one request and its reply.
type exchange struct {
	call    *generator.Call
	request *Request
	link    *link
	next    *exchange // in the link's queue

	connection *connection
	stream     conn.Stream // nil while it waits
	// attempt changes when the stream is let go, which may happen inside any call to it.
	attempt uint32
	unsent  []byte
	body    []byte // holds a body that varies
	writing bool

	refusals    int
	repliesSeen uint64

	reply reply
}

func (x *exchange) begin(c *connection) {
	head, body, err := x.request.render(x.call.Number, &x.link.client.scratch, &x.body)
	if err != nil {
		x.finish(generator.Outcome{Failed: true, Cause: message.BadRequest.String(), Err: err, Unsent: true})
		return
	}
	x.reply.clear()
	x.reply.once = x.request.once
	x.connection, x.unsent, x.stream = c, body, c.side.Open(x)
	attempt := x.attempt
	x.stream.Head(head, len(body) == 0)
	if x.attempt == attempt {
		x.Resume()
	}
}

// Resume sends more of the body.
func (x *exchange) Resume() {
	if x.writing {
		return
	}
	x.writing = true
	for attempt, more := x.attempt, true; more && len(x.unsent) > 0; {
		piece := x.unsent[:min(len(x.unsent), bodyPiece)]
		x.unsent = x.unsent[len(piece):]
		more = x.stream.Data(piece, len(x.unsent) == 0)
		if x.attempt != attempt {
			return
		}
	}
	x.writing = false
}

func (x *exchange) Head(h *message.Head, end bool) {
	if h.Interim() {
		return
	}
	x.reply.status = h.Status
	if end {
		x.Trailers(h.Fields)
	}
}

func (x *exchange) Data(p []byte, end bool) bool {
	x.reply.read(p, x.request.grpc, x.link.client.options.Expect.Body)
	if end {
		x.Trailers(nil)
	}
	return true
}

func (x *exchange) Trailers(fields []message.Field) {
	outcome := x.link.client.options.Expect.judge(&x.reply, x.request.grpc, fields)
	if outcome.Failed && outcome.Status == message.GRPCUnimplemented.String() {
		x.link.client.noteUnimplemented()
	} else {
		x.link.client.implemented = true
	}
	x.link.replies++
	x.connection.replied = true
	early := len(x.unsent) > 0
	if stream := x.release(); early {
		stream.Reset(message.Fault{Cause: message.Finished})
	}
	x.finish(outcome)
}

func (x *exchange) Reset(fault message.Fault) {
	k, reused := x.link, x.connection.replied
	x.release()
	if x.repliesSeen != k.replies {
		x.repliesSeen, x.refusals = k.replies, 0
	}
	x.refusals++
	if fault.Unprocessed && x.refusals <= mostRefusals {
		k.enqueue(x)
		return
	}
	if fault.Cause == message.ConnectionLost && reused && k.origin.protocol == conn.HTTP1 {
		k.client.lane.Warn(reuseWarning)
	}
	unsent := fault.Unprocessed || fault.Cause == message.HeadTooLarge
	x.finish(generator.Outcome{Failed: true, Cause: fault.Cause.String(), Err: fault.Err, Unsent: unsent})
}

func (x *exchange) cancel() {
	if x.stream == nil {
		x.link.remove(x)
		return
	}
	x.release().Reset(message.Fault{Cause: message.ClientGone})
}

func (x *exchange) release() conn.Stream {
	stream := x.stream
	x.connection.countTraffic()
	x.stream = nil
	x.connection = nil
	x.unsent = nil
	x.writing = false
	x.attempt++
	return stream
}

// finish is the last use of x, which the next request may have by the time that it returns.
func (x *exchange) finish(outcome generator.Outcome) { x.call.Finish(outcome) }
