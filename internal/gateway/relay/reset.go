package relay

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// resetQuiet is how long nothing must have left for a client before a reset may follow. A reset
// destroys what the system has yet to send.
const resetQuiet = 20 * time.Millisecond

// A lastWords handles a client whose server has failed.
type lastWords struct {
	sock     *loop.Conn
	deadline loop.Time
}

func resetAfterOutput(sock *loop.Conn, plan *Plan) {
	sock.Handle(&lastWords{sock, sock.Loop().Now().Add(plan.client.Head)})
	sock.Pause()
	sock.SetTimeout(resetQuiet)
}

func (w *lastWords) OnTimeout() {
	if sent := w.sock.Queued() == 0 && w.sock.SinceSent() >= resetQuiet; sent || w.sock.Loop().Now() >= w.deadline {
		w.sock.Abort()
	} else {
		w.sock.SetTimeout(resetQuiet)
	}
}

func (*lastWords) OnData(p []byte) int { return len(p) }
func (*lastWords) OnOpen()             {}
func (*lastWords) OnEOF()              {}
func (*lastWords) OnDrain()            {}
func (*lastWords) OnClose(error)       {}
