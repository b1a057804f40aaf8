package relay

import (
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// A timeline is where the time of a frame or a tunnel has gone. It is a small part of a record, since few frames need one.
type timeline struct {
	began     loop.Time
	charged   loop.Time // timing reaches up to here
	connected loop.Time // of the present attempt, or zero
	server    *upstream.Server
	waitPhase record.Phase     // of the wait for a connection
	attempts  []record.Attempt // that have ended
	timing    record.Timing
}

// begin finds timing and attempts empty, as Listener.complete leaves them.
func (t *timeline) begin(now loop.Time) {
	t.began = now
	t.charged = now
	t.connected = 0
	t.waitPhase = record.PhaseConnect
}

// Waiting begins the wait for a connection.
func (t *timeline) Waiting(dials bool) {
	t.waitPhase = record.PhaseQueue
	if dials {
		t.waitPhase = record.PhaseConnect
	}
}

// connect ends that wait. Whichever request a connection was dialed for, the first to use it has opened it.
func (t *timeline) connect(reused bool, now loop.Time) {
	t.connected = now
	t.Waiting(!reused)
}

func (t *timeline) charge(p record.Phase, now loop.Time) {
	t.timing[p] += now.Sub(t.charged)
	t.charged = now
}

// endAttempt counts the present attempt for its server. It takes the zero Fault for a success.
func (t *timeline) endAttempt(claim *upstream.Claim, fault message.Fault, now loop.Time) {
	a := record.Attempt{Server: t.server.Name, Stats: claim.Stats(), Began: t.charged, Connected: t.connected, Cause: fault.Cause, Err: fault.Err}
	before := t.timing
	if t.connected == 0 {
		t.charge(t.waitPhase, now)
	} else {
		t.charge(t.waitPhase, t.connected)
		t.charge(record.PhaseUpstream, now)
	}
	own := t.timing
	for p := range own {
		own[p] -= before[p]
	}
	a.Count(&own, now)
	a.Stats = nil
	t.attempts = append(t.attempts, a)
	t.connected = 0
}
