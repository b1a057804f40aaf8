package frameload

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// Some servers send their replies only when 4 KiB have gathered, or when their input ends. Others
// drop their work when it ends. So a link ends its output only on a silence that is out of the
// ordinary, and only at the end of the run, after a timeout, or if that has brought replies before.
const (
	// leastSilence is the wait once replies have come. Before that a server may only be slow, so the wait
	// is firstSilence, or half the timeout if that is less.
	leastSilence, firstSilence = 20 * time.Millisecond, 3 * time.Second
	// longSilence is enough to show in the latency.
	longSilence = 500 * time.Millisecond
	// soon is how quickly replies that were held back follow the end of the output.
	soon = 200 * time.Millisecond

	stallWarning = "a connection got no reply at all until a request timed out; some servers send replies only when 4 KiB " +
		"have gathered, so a larger -m may be needed, such as -m 512"
	heldWarning = "the server held its replies back until the connection's input ended, and the latency includes that; " +
		"some send only when 4 KiB have gathered, so a larger -m may be needed, such as -m 512"
	droppedWarning = "the server closed a connection without its last replies after the load ended its output; " +
		"those count as connection_lost"
)

// stalling is a link's watch for a stall.
type stalling struct {
	heardAt loop.Time // or when the wait began, or the output was ended
	longest time.Duration
	// prompt says that every reply came before a buffer could have filled, so silence is only slowness.
	prompt     bool
	halfClosed bool
	// probing keeps a half-closed link until it is clear whether that brought replies.
	probing bool
	stalled bool // it was half-closed with no room for another request, or after a long wait
}

func (k *link) heard() {
	now := k.sock.Loop().Now()
	silence := now.Sub(k.heardAt)
	if k.probing && silence < soon {
		k.held = true
		if k.stalled {
			k.lane.Warn(heldWarning)
		}
		if k.current != nil {
			k.current.watch()
		}
	}
	if k.awaited > 0 {
		k.longest = max(k.longest, silence, time.Nanosecond)
	}
	k.heardAt, k.probing = now, false
}

func (k *link) caughtUp() {
	if !k.halfClosed && k.sock.Received() < frame.HeldBuffer {
		k.prompt, k.held = true, false
	}
}

func (k *link) patience() time.Duration {
	if k.longest == 0 && !k.held {
		return min(firstSilence, k.lane.Timeout()/2)
	}
	return leastSilence + 2*k.longest
}

// watch sets the timer, if a silence would call for a half-close.
func (k *link) watch() {
	if (k.ended || k.held) && !k.prompt && !k.halfClosed && k.awaited > 0 {
		k.sock.SetTimeout(k.heardAt.Add(k.patience()).Sub(k.sock.Loop().Now()))
	}
}

func (k *link) OnTimeout() {
	switch silence := k.sock.Loop().Now().Sub(k.heardAt); {
	case !k.adopted:
		k.adopt(k)
	case k.halfClosed:
		k.probing = false
		k.closeIfDone()
	case (k.ended || k.held) && !k.prompt && k.awaited > 0 && silence >= k.patience():
		k.halfClose(k.awaited == k.lane.Streams || silence > longSilence)
	default:
		k.watch()
	}
}

func (k *link) halfClose(stalled bool) {
	k.halfClosed, k.probing, k.stalled, k.heardAt = true, true, stalled, k.sock.Loop().Now()
	k.sock.CloseWrite()
	k.sock.SetTimeout(soon)
	k.retire()
}

// abandon gives up on a request. It keeps its id, so that a late reply is not taken for another's.
func (k *link) abandon(sent loop.Time) {
	const mostAbandoned = 64
	k.awaited--
	switch {
	case k.closed:
	case !k.prompt && !k.halfClosed && k.heardAt.Sub(sent) < k.sock.Loop().Now().Sub(sent)/2:
		k.lane.Warn(stallWarning)
		k.halfClose(false)
	case k.pending.Len()-k.awaited > max(k.lane.Streams, mostAbandoned):
		k.retire()
	default:
		k.closeIfDone()
	}
}
