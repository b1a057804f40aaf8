package buffer

import (
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

// readerGrace is how long a server that has answered may leave the rest of the body unread.
const readerGrace = 2 * time.Second

// A response is the Stream that takes an upload's response.
//
// The client's request has ended by then, so the response's end would end the exchange. But a server may answer
// first and read afterwards. If it accepts the request, that end is therefore held back until it has the body.
type response struct {
	backend.Passthrough
	upload *upload
	status int
	early  *earlyEnd
}

// An earlyEnd is the end of a response that came before the body had been sent.
type earlyEnd struct{ trailers []message.Field }

// passesEnd reports whether an event's end flag goes downstream.
func (r *response) passesEnd(end bool) bool {
	u := r.upload
	switch {
	case !end || u.state != sending:
		return end
	case r.status >= http.StatusMultipleChoices:
		u.Reset(message.Fault{Cause: message.Finished})
		return true
	}
	r.early = new(earlyEnd)
	r.awaitReader()
	return false
}

func (r *response) Head(h *message.Head, end bool) {
	r.status = h.Status
	r.Stream.Head(h, r.passesEnd(end))
}

func (r *response) Data(p []byte, end bool) bool { return r.Stream.Data(p, r.passesEnd(end)) }

func (r *response) Trailers(fields []message.Field) {
	if r.passesEnd(true) {
		r.Stream.Trailers(fields)
	} else {
		r.early.trailers = message.CloneFields(fields)
	}
}

// SpliceTarget is nil while the response's end may have to be held back.
func (r *response) SpliceTarget() *loop.Conn {
	if r.upload.state == sending {
		return nil
	}
	return r.Passthrough.SpliceTarget()
}

func (r *response) Resume() {
	r.upload.upstreamFull = false
	r.moved()
}

// moved restarts the exchange's timeout, and goes on with the body.
func (r *response) moved() {
	r.Stream.Resume()
	r.upload.sendMore()
	r.awaitReader()
}

func (r *response) Reset(fault message.Fault) {
	r.upload.finish(cut)
	r.cutShort(fault)
}

// cutShort tells downstream that the body will not be sent. A response that had ended is still delivered whole.
func (r *response) cutShort(fault message.Fault) {
	if r.early == nil {
		r.Stream.Reset(fault)
	} else {
		r.endEarlyResponse()
	}
}

func (r *response) endEarlyResponse() {
	early := r.early
	r.early = nil
	switch {
	case early == nil:
	case len(early.trailers) > 0:
		r.Stream.Trailers(early.trailers)
	default:
		r.Stream.Data(nil, true)
	}
}

func (r *response) awaitReader() {
	if u := r.upload; r.early != nil && u.state == sending && !u.body.isBusy() {
		u.timer.Set(readerGrace)
	}
}

// checkReader gives up on the rest of the body, unless the server is still reading it.
func (r *response) checkReader() {
	if conn.SinceSentBy(r.upload.upstream) < readerGrace {
		r.awaitReader()
		return
	}
	r.upload.Reset(message.Fault{Cause: message.Finished})
	r.endEarlyResponse()
}
