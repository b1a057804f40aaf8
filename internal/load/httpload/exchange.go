package httpload

import (
	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	// bodyChunkSize bounds how much of a large body is copied to a socket's queue at once.
	bodyChunkSize = 64 << 10
	// maxRefusals is how often a request is sent again to a server that answers nothing in between.
	maxRefusals = 5

	reuseWarning = "the server closed connections that it had kept alive just as a request was sent, without an answer; " +
		"it may have seen those requests, so they count as connection_lost and were not sent again"
)

// An exchange is one request and its response.
type exchange struct {
	call    *generator.Call
	request *Request
	dialer  *dialer
	next    *exchange // in the dialer's queue

	connection *connection
	stream     conn.Stream // nil while it waits
	// attempt changes when the stream is released, which may happen inside any call to it.
	attempt uint32
	unsent  []byte
	body    []byte // holds a body that varies
	writing bool

	refusals      int
	responsesSeen uint64

	response response
}

func (x *exchange) begin(c *connection) {
	head, body, err := x.request.render(x.call.Number, &x.dialer.client.scratch, &x.body)
	if err != nil {
		x.finish(generator.Outcome{Failed: true, Cause: message.BadRequest.String(), Err: err, Unsent: true})
		return
	}
	x.response.clear()
	x.response.unary = x.request.unary
	x.connection = c
	x.unsent = body
	x.stream = c.client.Open(x)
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
	attempt := x.attempt
	for more := true; more && len(x.unsent) > 0; {
		chunk := x.unsent[:min(len(x.unsent), bodyChunkSize)]
		x.unsent = x.unsent[len(chunk):]
		more = x.stream.Data(chunk, len(x.unsent) == 0)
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
	x.response.status = h.Status
	if end {
		x.Trailers(h.Fields)
	}
}

func (x *exchange) Data(p []byte, end bool) bool {
	x.response.read(p, x.request.grpc, x.dialer.client.options.Expect.Body)
	if end {
		x.Trailers(nil)
	}
	return true
}

func (x *exchange) Trailers(fields []message.Field) {
	outcome := x.dialer.client.options.Expect.judge(&x.response, x.request.grpc, fields)
	if outcome.Failed && outcome.Status == message.GRPCUnimplemented.String() {
		x.dialer.client.noteUnimplemented()
	} else {
		x.dialer.client.implemented = true
	}
	x.dialer.responses++
	x.connection.responded = true
	early := len(x.unsent) > 0
	stream := x.release()
	if early {
		stream.Reset(message.Fault{Cause: message.Finished})
	}
	x.finish(outcome)
}

func (x *exchange) Reset(fault message.Fault) {
	d, reused := x.dialer, x.connection.responded
	x.release()
	if x.responsesSeen != d.responses {
		x.responsesSeen = d.responses
		x.refusals = 0
	}
	x.refusals++
	if fault.Unprocessed && x.refusals <= maxRefusals {
		d.enqueue(x)
		return
	}
	if fault.Cause == message.ConnectionLost && reused && d.upstream.protocol == conn.HTTP1 {
		d.client.lane.Warn(reuseWarning)
	}
	unsent := fault.Unprocessed || fault.Cause == message.HeadTooLarge
	x.finish(generator.Outcome{Failed: true, Cause: fault.Cause.String(), Err: fault.Err, Unsent: unsent})
}

func (x *exchange) cancel() {
	if x.stream == nil {
		x.dialer.remove(x)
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

// finish must be the last use of x, since the next request may reuse x before finish returns.
func (x *exchange) finish(outcome generator.Outcome) { x.call.Finish(outcome) }
