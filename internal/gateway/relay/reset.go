package relay

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// resetQuiet is how long nothing must have left for a client before a reset may follow. A reset
// destroys what the system has yet to send.
const resetQuiet = 20 * time.Millisecond

// A pendingReset resets a client whose server has failed, once the client has what the server sent.
type pendingReset struct {
	sock     *loop.Conn
	deadline loop.Time
}

func resetAfterOutput(sock *loop.Conn, plan *Plan) {
	sock.Handle(&pendingReset{sock, sock.Loop().Now().Add(plan.downstreamTimeouts.Head)})
	sock.Pause()
	sock.SetTimeout(resetQuiet)
}

func (r *pendingReset) OnTimeout() {
	sent := r.sock.Queued() == 0 && r.sock.SinceSent() >= resetQuiet
	if sent || r.sock.Loop().Now() >= r.deadline {
		r.sock.Abort()
	} else {
		r.sock.SetTimeout(resetQuiet)
	}
}

func (*pendingReset) OnData(p []byte) int { return len(p) }
func (*pendingReset) OnOpen()             {}
func (*pendingReset) OnEOF()              {}
func (*pendingReset) OnDrain()            {}
func (*pendingReset) OnClose(error)       {}
