package relay

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// Some servers send their replies only when a buffer fills, or when their input ends. Where
// stall_timeout is set, a link that hears nothing therefore ends its output, collects the replies, and
// leaves new requests to another. It is off by default, since other servers drop their work at that point.

// knownStall is the wait for a server that has been seen to hold its replies back.
const knownStall = 20 * time.Millisecond

// A habit is what a server did straight after the last half-close.
type habit uint8

const (
	unknownHabit habit = iota
	holdsReplies
	hangsUp // it was only slow, and drops its work when its input ends: never do that again
)

// stalling is a link's watch for a stall.
type stalling struct {
	habit   habit
	heardAt loop.Time // or when the wait began, or the output was ended
	// prompt says that replies came before a buffer could have filled, so silence is only slowness.
	prompt              bool
	halfClosed, verdict bool
}

func (d *dialect) habitOf(server netip.AddrPort) habit {
	stored, _ := d.habits.Load(server)
	h, _ := stored.(habit)
	return h
}

func (l *link) learn(h habit) {
	l.verdict = true
	if h == unknownHabit {
		l.habits.Delete(l.sock.Remote())
	} else {
		l.habits.Store(l.sock.Remote(), h)
	}
}

func (l *link) patience() time.Duration {
	if l.habit == holdsReplies {
		return min(l.stall, knownStall)
	}
	return l.stall
}

// loginWait is how long a new link waits for the answer to its log-in before it takes requests.
func (l *link) loginWait() time.Duration {
	return min(cmp.Or(l.patience(), time.Second), l.timeouts.Connect)
}

// timeoutAdvice names the key that may help a server whose requests time out.
func (l *link) timeoutAdvice() string {
	if l.stall == 0 {
		return "raise timeouts.response; or, if the server replies only when a buffer fills or its input ends, set stall_timeout"
	}
	return "raise timeouts.response, and keep it above stall_timeout"
}

func (l *link) stallsAt() loop.Time {
	if l.stall == 0 || l.prompt || l.halfClosed || l.habit == hangsUp {
		return loop.Never
	}
	return l.heardAt.Add(l.patience())
}

func (l *link) stalled(now loop.Time) {
	l.heardAt = now
	if l.sock.Queued() > 0 { // the server has yet to read what it was sent
		return
	}
	l.halfClosed = true
	l.sock.CloseWrite()
	l.leavePool(wire.Fault{})
}

// soon reports whether what happens now is the effect of the half-close.
func (l *link) soon() bool { return l.sock.Loop().Now().Sub(l.heardAt) < l.stall/4 }

func (l *link) heard() {
	switch {
	case !l.halfClosed:
		l.prompt = l.prompt || l.awaited == 0 && l.sock.Received() < frame.HeldBuffer
	case l.verdict:
	case l.soon():
		l.learn(holdsReplies)
	default:
		l.learn(unknownHabit)
	}
	l.heardAt = l.sock.Loop().Now()
}

func (l *link) noteEnd() {
	if l.halfClosed && !l.verdict && l.habit != holdsReplies && l.soon() {
		l.learn(hangsUp)
	}
}
