package buffer

import (
	"net/http"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// minDiskTimeout keeps a route with a short timeouts.response from failing at every pause of a busy disk.
const minDiskTimeout = 10 * time.Second

// An upload is one request with a body, and the Stream that takes it. It is not reused, so its state tells
// whether a call has ended it.
type upload struct {
	loop     *loop.Loop
	request  *backend.Request
	upstream conn.Stream
	response response

	state    state
	body     spool
	trailers []message.Field
	retrier  backend.Retrier // the next backend's, set aside until that has the request
	timer    loop.Timer      // for the disk, and for a server that has answered and reads no more

	clientPaused, upstreamFull bool
}

type state uint8

const (
	receiving state = iota
	received        // but a write is still under way
	sending
	sent
	cut
)

func (u *upload) Head(h *message.Head, end bool) {
	r := u.request
	u.retrier = r.Retrier
	r.Retrier = nil
	r.Stopwatch.Lap()
	r.Connecting = true // so that a pause for the disk is not charged to a server
	r.ConnectPhase = record.PhaseRequest
	u.body.declared = h.Length
	switch {
	case end:
		u.Data(nil, true)
	case !u.body.local.disk.mayHold(h.Length):
		u.diskFailed(errNoRoom)
	case message.Find(h.Fields, message.Expect) != nil:
		u.response.Stream.Head(&message.Head{Status: http.StatusContinue, Length: message.UnknownLength}, false)
	}
}

func (u *upload) Data(p []byte, end bool) bool {
	if end {
		u.state = received
	}
	u.body.add(p, end)
	if end && !u.body.isBusy() {
		u.sendHead()
	}
	u.clientPaused = !end && u.body.isFull()
	return !u.clientPaused
}

func (u *upload) Trailers(fields []message.Field) {
	u.trailers = message.CloneFields(fields)
	u.Data(nil, true)
}

func (u *upload) Resume() {
	if u.response.early == nil {
		u.upstream.Resume()
	}
}

func (u *upload) Reset(fault message.Fault) {
	u.finish(cut)
	u.upstream.Reset(fault)
}

// SinceSent counts a wait for the disk as progress. That has its own timeout, which blames neither peer.
func (u *upload) SinceSent() time.Duration {
	if u.body.isBusy() {
		return 0
	}
	return conn.SinceSentBy(u.upstream)
}

func (u *upload) Held() int { return u.body.held() + conn.HeldBy(u.upstream) }

// finish frees the body. The caller then makes its last calls to the parties.
func (u *upload) finish(s state) {
	u.state = s
	u.timer.Release()
	u.body.release()
}

func (u *upload) diskBegan() { u.timer.Set(max(u.request.Timeouts.Response, minDiskTimeout)) }

func (u *upload) diskFailed(err error) {
	fault := u.body.local.disk.report(err)
	u.Reset(fault)
	u.response.cutShort(fault)
}

func (u *upload) expire() {
	if u.body.isBusy() {
		u.diskFailed(errDiskSlow)
	} else {
		u.response.checkReader()
	}
}

// wrote follows each write to the disk.
func (u *upload) wrote() {
	if !u.body.isBusy() {
		u.timer.Stop()
	}
	switch {
	case u.state == received:
		u.sendHead()
	case u.clientPaused && !u.body.isFull():
		u.clientPaused = false
		u.response.Stream.Resume()
	}
}

// sendHead asks the next backend, now that the body is whole.
func (u *upload) sendHead() {
	r := u.request
	u.state = sending
	r.Stopwatch.Lap()
	r.Connecting = false
	r.Retrier = u.retrier
	u.describeBody(r.Head)
	u.response.Stream.Resume() // the wait for the response starts now
	if u.state != sending {
		return
	}
	isEmpty := u.body.size == 0 && len(u.trailers) == 0
	if isEmpty {
		u.finish(sent)
	}
	u.upstream.Head(r.Head, isEmpty)
	u.sendMore()
}

// describeBody gives a head its body's length, unless there are trailers, which HTTP/1.1 cannot send behind one.
// It withdraws an offer to upgrade, since the tunnel's bytes could overtake the body.
func (u *upload) describeBody(h *message.Head) {
	hasTrailers := len(u.trailers) > 0
	if !hasTrailers {
		h.Length = u.body.size
	}
	h.Upgrade = nil
	h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool {
		return f.Kind == message.Expect || !hasTrailers && message.EqualFold(f.Name, "trailer")
	})
}

// sendMore sends what is in the file, and then what never left memory.
func (u *upload) sendMore() {
	switch {
	case u.state != sending, u.upstreamFull, u.body.isBusy():
	case u.body.hasUnread():
		u.body.read()
	default:
		u.sendEnd()
	}
}

// sendPiece follows each read from the disk.
func (u *upload) sendPiece(p []byte) {
	u.timer.Stop()
	u.upstreamFull = !u.upstream.Data(p, false)
	if u.state == sending {
		u.response.moved()
	}
}

func (u *upload) sendEnd() {
	tail := u.body.takeTail()
	defer tail.Release(&u.loop.Buffers)
	if len(u.trailers) > 0 && tail.Len() > 0 {
		u.upstream.Data(tail.Bytes(), false)
		if u.state != sending {
			return
		}
	}
	u.finish(sent)
	if len(u.trailers) > 0 {
		u.upstream.Trailers(u.trailers)
	} else {
		u.upstream.Data(tail.Bytes(), true)
	}
	u.response.endEarlyResponse()
}
