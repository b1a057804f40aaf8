package relay

import (
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// attemptTimes are when a frame or a tunnel asked its present server for a connection, and when it got one.
// They have no record, so each attempt is counted for its server as it ends.
type attemptTimes struct {
	server           *upstream.Server
	began, connected loop.Time
}

// count takes the zero Fault for a success.
func (t *attemptTimes) count(claim *upstream.Claim, fault message.Fault, now loop.Time) {
	var timing record.Timing
	if t.connected == 0 {
		timing[record.PhaseConnect] = now.Sub(t.began)
	} else {
		timing[record.PhaseConnect] = t.connected.Sub(t.began)
		timing[record.PhaseUpstream] = now.Sub(t.connected)
	}
	a := record.Attempt{Server: t.server.Name, Stats: claim.Stats(), Connected: t.connected, Cause: fault.Cause, Err: fault.Err}
	a.Count(&timing, now)
}
