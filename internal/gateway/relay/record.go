package relay

import (
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// A Journal has a loop's samples and access log.
type Journal interface {
	Sample(r *record.Request, bar *recent.Bar)
	Log(r *record.Request)
}

// A recorder is what a Listener needs to make records.
type recorder struct {
	journal Journal
	bar     recent.Bar
	phases  record.PhaseTotals

	frameLines      int // of the present second
	frameLinesReset loop.Time

	// Room for the record that is being made.
	record record.Request
	head   message.Head
}

type frameOutcome struct {
	command         uint64
	size, replySize int
	cause           message.Cause
}

// recordFrame logs only a slow or failed frame, since a line costs more than to relay one.
func (e *Listener) recordFrame(t *timeline, plan *Plan, client *framed.Session, outcome frameOutcome) {
	t.charge(t.waitPhase, e.local.Loop.Now())
	e.head.Method = strconv.AppendUint(append(e.head.Method[:0], "0x"...), outcome.command, 16)
	r := e.complete(t, plan, client.Remote().Addr(), outcome.cause)
	r.Relay = record.RelayFrame
	r.RequestBytes = int64(outcome.size)
	r.ResponseBytes = int64(outcome.replySize)
	e.journal.Sample(r, &e.bar)
	if r.IsNotable() {
		e.logFrame(r)
	}
}

// maxFrameLines bounds a second's lines on one loop. In an outage frames fail by the million, which would fill the disk.
const maxFrameLines = 100

func (e *Listener) logFrame(r *record.Request) {
	if r.Ended >= e.frameLinesReset {
		e.frameLinesReset = r.Ended.Add(time.Second)
		e.frameLines = 0
	}
	if e.frameLines < maxFrameLines {
		e.frameLines++
		e.journal.Log(r)
	}
}

// record takes a tunnel that a server has accepted for a stream, as an upgraded request is.
func (t *tunnel) record(cause message.Cause) {
	e := t.handler
	if t.pooled == nil && cause == message.Finished {
		cause = message.ClientGone
	}
	t.charge(t.lastPhase(), t.now())
	e.head.Method = e.head.Method[:0]
	r := e.complete(&t.timeline, t.plan, t.downstream.sock.Remote().Addr(), cause)
	r.Relay = record.RelayTCP
	r.RequestBytes = t.downstream.sock.Received()
	if t.pooled != nil {
		accepted := &r.Attempts[len(r.Attempts)-1]
		accepted.Responded = accepted.Connected
		accepted.Status = http.StatusSwitchingProtocols
		accepted.Cause = cause
		r.Responded = accepted.Responded
		r.Status = accepted.Status
		r.Stream = true
		r.ResponseBytes = t.upstream.sock.Received()
	}
	e.journal.Sample(r, &e.bar)
	e.journal.Log(r)
}

// lastPhase is what a tunnel that is cut was waiting for.
func (t *tunnel) lastPhase() record.Phase {
	if t.pooled == nil {
		return t.waitPhase
	}
	return record.PhaseResponse
}

// complete empties a timeline into a record, which is valid until the next call.
func (e *Listener) complete(t *timeline, plan *Plan, client netip.Addr, cause message.Cause) *record.Request {
	r := &e.record
	r.Clear()
	r.NoteHead(&e.head, client)
	r.Listener = plan.name
	r.Upstream = plan.upstream.Name
	r.Began = t.began
	r.Ended = t.charged
	r.Timing = t.timing
	r.Status = cause.Status()
	r.Cause = cause
	r.Attempts = append(r.Attempts, t.attempts...)
	e.phases.Add(&r.Timing)
	t.timing = record.Timing{}
	t.attempts = t.attempts[:0]
	return r
}
