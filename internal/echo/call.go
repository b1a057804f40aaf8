package echo

import (
	"encoding/binary"
	"net/http"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// prefixSize covers the flag and the length before each gRPC message.
	prefixSize = 5
	maxMessage = 4 << 20
)

var (
	grpcContent = message.NewField("content-type", "application/grpc")
	identity    = message.NewField("grpc-accept-encoding", "identity")
	succeeded   = &outcome{message.GRPCOK, []message.Field{message.NewField("grpc-status", "0")}}

	errNoMethod   = failure(message.GRPCUnimplemented, "unknown method; echo serves helloworld.Greeter, health and reflection")
	errCompressed = failure(message.GRPCUnimplemented, "compressed messages are not supported")
	errTooLarge   = failure(message.GRPCResourceExhausted, "a message is larger than 4 MiB")
	errCut        = failure(message.GRPCInternal, "the request ends inside a message")
	errNotOne     = failure(message.GRPCInternal, "the method takes exactly one message")
	errMalformed  = failure(message.GRPCInternal, "the message is not valid protobuf for this method")
)

// An outcome is the status that ends a call.
type outcome struct {
	code     message.GRPCCode
	trailers []message.Field
}

func failure(code message.GRPCCode, text string) *outcome {
	return &outcome{code, []message.Field{message.NewField("grpc-status", strconv.Itoa(int(code))), message.NewField("grpc-message", text)}}
}

// A call is the state of a gRPC exchange.
type call struct {
	method
	open     bool
	partial  loop.Queue // of a message that is still arriving
	requests int
	code     message.GRPCCode
}

func (x *exchange) openCall(h *message.Head) {
	x.call.open = true
	x.call.method = methods[string(h.Target)]
	switch {
	case x.call.answer == nil:
		x.endCall(errNoMethod)
	case x.requestEnded:
		x.readCall(nil)
	}
}

func (x *exchange) readCall(p []byte) (more bool) {
	c, buffers := &x.call, &x.handler.loop.Buffers
	queued := c.partial.Len() > 0
	if queued {
		c.partial.Append(buffers, p)
		p = c.partial.Bytes()
	}
	used, failed := x.answerMessages(p)
	if queued {
		c.partial.Discard(buffers, used)
	} else if failed == nil && used < len(p) {
		c.partial.Append(buffers, p[used:])
	}
	switch {
	case failed != nil:
	case !x.requestEnded:
		x.timer.Set(clientTimeout)
	case c.partial.Len() > 0:
		failed = errCut
	case c.kind != bidirectional && c.requests == 0:
		failed = errNotOne
	}
	return x.advanceCall(failed)
}

// answerMessages adds to x.body the answer to each whole message in p.
func (x *exchange) answerMessages(p []byte) (used int, failed *outcome) {
	c, buffers := &x.call, &x.handler.loop.Buffers
	for len(p)-used >= prefixSize {
		size := binary.BigEndian.Uint32(p[used+1:])
		switch {
		case p[used] != 0:
			return used, errCompressed
		case size > maxMessage:
			return used, errTooLarge
		case c.kind != bidirectional && c.requests > 0:
			return used, errNotOne
		case len(p)-used-prefixSize < int(size):
			return used, nil
		}
		request := p[used+prefixSize:][:size]
		buffer := buffers.Get(len(request) + 64)
		reply, failed := c.answer(x.handler, buffer[:prefixSize], request)
		if failed == nil {
			x.body.Append(buffers, withPrefix(reply))
		}
		buffers.Put(buffer)
		if failed != nil {
			return used, failed
		}
		c.requests++
		used += prefixSize + len(request)
	}
	return used, nil
}

// withPrefix fills in the room that was left before a message.
func withPrefix(b []byte) []byte {
	b[0] = 0
	binary.BigEndian.PutUint32(b[1:], uint32(len(b)-prefixSize))
	return b
}

// advanceCall sends what is due, and reports whether the client has room for more.
func (x *exchange) advanceCall(failed *outcome) (more bool) {
	c, generation := &x.call, x.generation
	more = true
	requestAccepted := failed == nil && x.requestEnded
	if x.body.Len() > 0 && (c.kind == bidirectional || requestAccepted) {
		more = x.sendMessages()
		if x.generation != generation {
			return true
		}
	}
	switch {
	case failed != nil:
		x.endCall(failed)
	case !x.requestEnded:
		return more
	case c.kind != watch:
		x.endCall(succeeded)
	case x.handler.shuttingDown:
		x.endCall(errShuttingDown)
	default:
		x.timer.Stop()
		x.handler.watchers[x] = struct{}{}
	}
	return true
}

func (x *exchange) sendMessages() (more bool) {
	h := x.handler
	generation := x.generation
	body := x.body
	x.body = loop.Queue{}
	if x.status == 0 {
		x.status = http.StatusOK
		x.downstream.Head(h.startHead(http.StatusOK, grpcContent), false)
	}
	if x.generation == generation {
		h.counters.ResponseBytes += uint64(body.Len())
		more = x.downstream.Data(body.Bytes(), false)
	}
	body.Release(&h.loop.Buffers)
	return more
}

// endCall sends the status, and declines what is left of the request.
func (x *exchange) endCall(o *outcome) {
	downstream := x.downstream
	generation := x.generation
	early := !x.requestEnded
	headersSent := x.status != 0
	x.status = http.StatusOK
	x.call.code = o.code
	if !early {
		x.finish()
	}
	if headersSent {
		downstream.Trailers(o.trailers)
	} else {
		head := x.handler.startHead(http.StatusOK, grpcContent, identity)
		head.Fields = append(head.Fields, o.trailers...)
		downstream.Head(head, true)
	}
	if early && x.generation == generation {
		x.finish()
		downstream.Reset(message.Fault{Cause: message.Finished})
	}
}

func (x *exchange) forgetCall() {
	h := x.handler
	h.counters.GRPC[x.call.code]++
	x.call.partial.Release(&h.loop.Buffers)
	if x.call.kind == watch {
		delete(h.watchers, x)
	}
}
