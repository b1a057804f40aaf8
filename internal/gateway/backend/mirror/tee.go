package mirror

import (
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

// When the route's backend gives up before the body has come, the rest is still taken for the copy.
const (
	// A client that is owed a failure gets it after maxFailureDelay, or once it has paused for maxPause.
	maxFailureDelay = time.Second
	maxPause        = 200 * time.Millisecond
	// maxAfterResponse is for a client that has its whole response, and so waits for nothing.
	maxAfterResponse = 5 * time.Second
)

// A tee is the Stream that takes the client's request. It notes each event for the copy, passes it on, and only
// then lets the copy move, so the client's request is always ahead.
type tee struct {
	backend.BodyFilter
	response response
	replica  replica

	heardAt        loop.Time // when the client last sent, or was last told that it may
	paused         bool
	awaitsContinue bool
	held           *heldReset
}

// A heldReset is the next backend's Reset, while it waits for the rest of the body.
type heldReset struct {
	fault    message.Fault
	deadline loop.Time
	timer    loop.Timer
}

// Head is when the head is copied, since strip_prefix changes it after Open.
func (t *tee) Head(h *message.Head, end bool) {
	t.heardAt = t.replica.loop.Now()
	t.awaitsContinue = !end && message.Find(h.Fields, message.Expect) != nil
	t.replica.addHead(h, end)
	t.Stream.Head(h, end)
	t.replica.start()
}

func (t *tee) Data(p []byte, end bool) bool {
	t.heardAt = t.replica.loop.Now()
	t.awaitsContinue = false
	t.replica.addData(p, end)
	more := t.Stream.Data(p, end) || t.held != nil
	t.paused = t.paused || !more
	t.replica.send()
	t.settle(end)
	return more
}

func (t *tee) Trailers(fields []message.Field) {
	t.replica.addTrailers(fields)
	t.Stream.Trailers(fields)
	t.replica.send()
	t.settle(true)
}

func (t *tee) Reset(fault message.Fault) {
	t.dropHeld()
	t.replica.sourceGone()
	t.Stream.Reset(fault)
}

// mayHold reports whether the rest of the body is wanted, and can be taken in place of passing a Reset on.
func (t *tee) mayHold() bool {
	switch {
	case !t.replica.awaitsBody(), t.awaitsContinue:
		return false
	case t.response.began:
		return t.response.ended
	}
	return t.paused || t.replica.loop.Now().Sub(t.heardAt) < maxPause
}

func (t *tee) hold(fault message.Fault) {
	l := t.replica.loop
	delay := maxFailureDelay
	switch {
	case t.response.ended:
		delay = maxAfterResponse
	case t.replica.record.GRPC: // a stream may never end, and never pause
		delay = maxPause
	}
	t.Stream = noBackend{}
	t.heardAt = l.Now()
	t.held = &heldReset{fault: fault, deadline: l.Now().Add(delay)}
	t.held.timer.Init(l, t.passReset)
	t.setTimer()
	if t.paused {
		t.response.Resume()
	}
}

func (t *tee) setTimer() {
	at := t.held.deadline
	if !t.response.ended {
		at = min(at, t.heardAt.Add(maxPause))
	}
	t.held.timer.SetAt(at)
}

// settle follows each event of the body.
func (t *tee) settle(end bool) {
	switch {
	case t.held == nil:
	case end && t.response.ended: // the exchange is over
		t.dropHeld()
	case t.replica.awaitsBody():
		t.setTimer()
	default:
		t.passReset()
	}
}

func (t *tee) passReset() {
	fault := t.held.fault
	t.dropHeld()
	t.replica.sourceGone()
	t.response.Stream.Reset(fault)
}

func (t *tee) dropHeld() {
	if t.held != nil {
		t.held.timer.Release()
		t.held = nil
	}
}

// noBackend takes the place of a backend that has given up.
type noBackend struct{ backend.Discard }

func (noBackend) Head(*message.Head, bool) {}

// A response is the Stream that takes the client's response, for a request with a body.
type response struct {
	backend.Passthrough
	tee          *tee
	began, ended bool
}

// Head hides that a server closes after an early success, which would make the client stop sending.
func (r *response) Head(h *message.Head, end bool) {
	r.began = !h.Interim()
	r.ended = end
	if h.Status < http.StatusMultipleChoices && r.tee.replica.awaitsBody() {
		h.Close = false
	}
	r.Stream.Head(h, end)
}

func (r *response) Data(p []byte, end bool) bool {
	r.ended = end
	return r.Stream.Data(p, end)
}

func (r *response) Spliced(n int, end bool) bool {
	r.ended = end
	return r.Passthrough.Spliced(n, end)
}

func (r *response) Trailers(fields []message.Field) {
	r.ended = true
	r.Stream.Trailers(fields)
}

func (r *response) Resume() {
	r.tee.paused = false
	r.tee.heardAt = r.tee.replica.loop.Now()
	r.Stream.Resume()
}

func (r *response) Reset(fault message.Fault) {
	if r.tee.mayHold() {
		r.tee.hold(fault)
		return
	}
	r.tee.replica.sourceGone()
	r.Stream.Reset(fault)
}
