package proxy

import (
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxEarlyBody is how much of a body is taken before its client is paused for the guards' verdict.
const maxEarlyBody = 64 << 10

// An earlyBody is what came behind a request's head while its guards were still at work.
type earlyBody struct {
	body     loop.Queue
	trailers []message.Field
	sending  bool // the backend is being given it, and has not had all
}

func (e *earlyBody) isEmpty() bool { return e.body.Len() == 0 && len(e.trailers) == 0 }

func (x *exchange) keepEarly(p []byte) (more bool) {
	x.early.body.Append(&x.forwarder.loop.Buffers, p)
	return x.early.body.Len() < maxEarlyBody
}

// sendEarlyBody gives the backend the request's head, and what has come behind it.
func (x *exchange) sendEarlyBody() {
	early, upstream := x.early, x.upstream
	defer early.body.Release(&x.forwarder.loop.Buffers)
	x.early = earlyBody{sending: true}
	watch := x.life.Watch()
	goesOn := func() bool { return watch.Alive() && x.upstream != nil }

	upstream.Head(&x.head, false)
	hasTrailers, more := len(early.trailers) > 0, true
	if goesOn() && early.body.Len() > 0 {
		x.early.sending = hasTrailers
		more = upstream.Data(early.body.Bytes(), x.requestFlow.ended && !hasTrailers)
	}
	if goesOn() && hasTrailers {
		x.early.sending = false
		upstream.Trailers(early.trailers)
	}
	switch {
	case !goesOn():
	case more:
		(*fromUpstream)(x).Resume()
	default:
		x.pauseRequest()
	}
}
