package frameload

import (
	"errors"
	"fmt"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	maxReply = 64 << 20
	// loginWait is how long requests wait for the answer to a log-in, which a server may be holding back.
	loginWait = time.Second

	muteWarning = "the server closed a connection without any reply; check --layout, and whether it needs frames:// or --credential"
)

var errClosed = errors.New("the server closed the connection")

// A link is one connection of a lane, which may go on collecting replies after its successor has come.
type link struct {
	*client
	sock    *loop.Conn
	pending frame.Pending[ticket]
	ids     int
	awaited int // pending requests that have not been given up

	countedSent, countedReceived int64
	stalling
	adopted, closed bool
}

func (k *link) write(command uint64, t ticket, payload []byte) {
	room := k.sock.Reserve(k.Layout.RequestHeader + len(payload))
	k.sock.Commit(k.Layout.AppendRequest(room, command, k.pending.Add(t), payload))
}

func (k *link) logIn() {
	k.write(k.Layout.Login.Command, ticket{slot: loginSlot}, []byte(k.Credential))
	k.sock.SetTimeout(loginWait)
}

func (k *link) send(t ticket) {
	s := &k.slots[t.slot]
	payload, err := k.render(s.call.Number)
	if err != nil {
		k.vacate(t.slot).Finish(generator.Outcome{Failed: true, Cause: message.BadRequest.String(), Err: fmt.Errorf("the body: %w", err), Unsent: true})
		return
	}
	s.link, s.sent = k, k.sock.Loop().Now()
	k.write(k.Layout.Submit, t, payload)
	k.awaited++
	if k.awaited == 1 {
		k.heardAt = s.sent
		k.watch()
	}
}

// OnData reads the clock once, since the replies of one read came together.
func (k *link) OnData(p []byte) (used int) {
	now, asked, answered := k.sock.Loop().Precise(), k.pending.Len(), 0
	k.countTraffic()
	k.heard()
	for !k.closed {
		h, fault := k.Layout.ReadReply(p[used:], maxReply)
		if fault != nil {
			k.fail(message.BadReply, fmt.Errorf("%w; check the scheme and --layout", fault))
		}
		if h.Size == 0 {
			break
		}
		if k.Layout.IsPing(h) {
			k.pong(h)
		} else {
			k.receive(h, p[used+k.Layout.ReplyHeader:used+h.Size], now)
			answered++
		}
		used += h.Size
	}
	if answered > 0 && answered == asked {
		k.caughtUp()
	}
	k.closeIfDone()
	return used
}

func (k *link) pong(ping frame.Header) {
	if !k.halfClosed && k.sock.Queued() < maxReply {
		k.sock.Write(k.Layout.AppendReply(nil, ping.Command, ping.ID, frame.Success, nil))
	}
}

func (k *link) receive(h frame.Header, payload []byte, now loop.Time) {
	t, found := k.pending.Take(h.ID)
	switch {
	case !found:
		k.fail(message.BadReply, fmt.Errorf("no request awaits id %#x; check --layout", h.ID))
	case t.slot == loginSlot && (h.Status != frame.Success || !k.Layout.Answers(h, k.Layout.Login.Command)):
		k.fail(message.BadReply, fmt.Errorf("the server refused --credential with status %d", h.Status))
	case t.slot == loginSlot && !k.adopted:
		k.adopt(k)
	case !k.live(t):
	case !k.Layout.Answers(h, k.Layout.Submit):
		k.awaited--
		k.vacate(t.slot).Finish(generator.Outcome{Failed: true, Cause: message.BadReply.String(), Err: fmt.Errorf("command %#02x does not answer %#02x; check --layout", h.Command, k.Layout.Submit)})
	default:
		k.awaited--
		k.vacate(t.slot).FinishAt(k.judge(h.Status, payload), now)
	}
}

func (k *link) countTraffic() {
	sent, received := k.sock.Sent(), k.sock.Received()
	k.lane.Transfer(int(sent-k.countedSent), int(received-k.countedReceived))
	k.countedSent, k.countedReceived = sent, received
}

// retire leaves further requests to a new connection.
func (k *link) retire() {
	if k.current == k {
		k.current = nil
	}
	k.closeIfDone()
}

func (k *link) closeIfDone() {
	if k.adopted && k.current != k && k.awaited == 0 && !k.probing && !k.closed {
		k.close()
	}
}

func (k *link) close() {
	k.countTraffic()
	k.closed = true
	if k.pending.Len() > 0 {
		k.sock.Abort()
	} else {
		k.sock.Close()
	}
	k.retire()
}

func (k *link) OnEOF() {
	if k.halfClosed && k.awaited > 0 {
		k.lane.Warn(droppedWarning)
	}
	k.fail(message.ConnectionLost, errClosed)
}

func (k *link) OnClose(err error) {
	if !errors.Is(err, loop.ErrStopped) {
		k.fail(message.ConnectionLost, err)
	}
}

func (k *link) OnOpen()  {}
func (k *link) OnDrain() {}

// fail ends the link and its requests. A server that never answered is not dialed again at once.
func (k *link) fail(cause message.Cause, err error) {
	k.close()
	if !k.adopted {
		k.failWaiting(&generator.ConnectError{Cause: cause.String(), Err: fmt.Errorf("cannot log in: %w", err)})
		return
	}
	if cause == message.ConnectionLost && k.sock.Received() == 0 && k.awaited > 0 && !k.halfClosed {
		k.lane.Warn(muteWarning)
	}
	for t := range k.pending.All() {
		if k.live(*t) {
			k.vacate(t.slot).Finish(generator.Outcome{Failed: true, Cause: cause.String(), Err: err, Unsent: k.sock.Received() == 0})
		}
	}
}
