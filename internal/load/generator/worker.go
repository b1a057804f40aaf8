package generator

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

const (
	flushEvery = 100 * time.Millisecond
	// backoffAfterRefusal keeps a closed loop from spinning on a server that is down.
	backoffAfterRefusal = 10 * time.Millisecond
	// maxSendBatch bounds the work on a backlog before the loop reads responses again.
	maxSendBatch = 4096

	warmupWarning = "requests of the warm-up timed out after it had ended; they are not counted, and held up those that are"
)

// A worker drives the lanes of one loop.
type worker struct {
	run      *run
	loop     *loop.Loop
	recorder *result.Recorder
	counters counters

	lanes       []*Lane
	open        laneQueue
	roomSince   loop.Time // since when some lane has had room
	calls, free []*Call

	// The first request is sent at begin, measuring starts at start, and none is sent from cutoff on.
	begin, start, cutoff loop.Time
	// A fixed rate assigns its requests to the lanes round-robin, and each worker sends those of its own lanes.
	// This worker's next request has the number round+turn, so a backlog needs no queue.
	round, turn uint64

	sendTimer, flushTimer, stopTimer loop.Timer

	pumping   bool // pump is on the stack
	exhausted bool // no request is left to send
	ended     bool // the clients know that
	done      bool // the worker has stopped

	probe *stallProbe // nil unless the plan asks for one
}

func newWorker(r *run, l *loop.Loop) *worker {
	w := &worker{
		run: r, loop: l, recorder: r.collector.NewRecorder(), counters: newCounters(r.Streams),
		begin: loop.Never, start: loop.Never, turn: uint64(l.Index()),
	}
	w.sendTimer.Init(l, func() { w.pump(l.ReadClock()) })
	w.flushTimer.Init(l, w.flush)
	w.stopTimer.Init(l, w.stop)
	w.sendTimer.NotATimeout()
	w.flushTimer.NotATimeout()
	newClient := r.protocol.Attach(l)
	for i := l.Index(); i < r.lanes; i += r.loops {
		lane := &Lane{Index: i, Streams: r.Streams, worker: w, limit: r.Streams}
		lane.backoff.Init(l, lane.wake)
		lane.backoff.NotATimeout()
		lane.client = newClient(lane)
		w.lanes = append(w.lanes, lane)
		w.open.push(lane)
	}
	return w
}

func (w *worker) connect() {
	for _, lane := range w.lanes {
		lane.client.Connect()
	}
}

func (w *worker) launch(begin loop.Time) {
	w.begin = begin
	w.start = begin.Add(w.run.Warmup)
	w.cutoff = loop.Never
	if w.run.Duration > 0 {
		w.cutoff = w.start.Add(w.run.Duration).Add(w.run.catchUp())
	}
	if w.run.ProbeStalls {
		w.probe = startStallProbe(w.loop, w.start)
	}
	w.sendTimer.SetAt(begin)
	w.flush()
}

func (w *worker) flush() {
	w.recorder.Flush()
	w.flushTimer.Set(flushEvery)
	// If every lane is full and no response comes, only this timer can notice that the last request has been sent.
	if w.loop.Now() >= w.cutoff || w.run.budgetSpent() {
		w.end()
	}
}

// budgetSpent reports whether a closed loop has sent all the requests of -n.
func (r *run) budgetSpent() bool { return r.Rate == 0 && r.Requests > 0 && r.budget.Load() <= 0 }

// end tells the clients that they have been given their last request.
func (w *worker) end() {
	if w.ended || w.done {
		return
	}
	w.ended = true
	for _, lane := range w.lanes {
		if ender, wants := lane.client.(Ender); wants {
			ender.End()
		}
	}
}

func (w *worker) queueIfFree(lane *Lane, now loop.Time) {
	if lane.queued || !lane.hasRoom() {
		return
	}
	if w.open.first == nil {
		w.roomSince = now
	}
	w.open.push(lane)
}

// pump sends whatever may be sent now.
func (w *worker) pump(now loop.Time) {
	if w.pumping || w.done || now < w.begin {
		return
	}
	w.pumping = true
	switch {
	case w.exhausted || now >= w.cutoff:
		w.exhausted = true
	case w.run.Rate > 0:
		w.sendDue(now)
	default:
		w.fillLanes(now)
	}
	w.pumping = false
	if w.exhausted && len(w.free) == len(w.calls) {
		w.stopTimer.SetAt(w.loop.Now()) // by timer, since a client may be on the stack
	} else if w.exhausted {
		w.end()
	}
}

func (w *worker) fillLanes(now loop.Time) {
	r := w.run
	for sent := 0; w.open.ready(); sent++ {
		if sent == maxSendBatch {
			w.sendTimer.SetAt(now)
			return
		}
		if sent > 0 {
			now = w.loop.ReadClock()
		}
		if r.Requests > 0 && now >= w.start {
			left := r.budget.Add(-1)
			if left < 0 {
				w.exhausted = true
				return
			}
		}
		w.send(r.issued.Add(1)-1, now, now)
	}
}

func (w *worker) sendDue(now loop.Time) {
	r := w.run
	for range maxSendBatch {
		n := w.round + w.turn
		if n >= r.schedule.end {
			w.exhausted = true
			return
		}
		planned := w.begin.Add(r.schedule.at(r.overall(n)) + r.delay())
		overdue := planned.Add(r.Timeout)
		switch {
		case planned > now:
			w.sendTimer.SetAt(planned)
			return
		case overdue <= now:
			w.failUnsent(planned, now)
		case !w.open.ready():
			w.sendTimer.SetAt(min(overdue, w.cutoff))
			return
		default:
			w.recordSend(planned, now)
			w.send(n, planned, now)
			now = w.loop.ReadClock() // the time to make one request is lag for the next
		}
		w.turn += uint64(r.loops)
		if w.turn >= uint64(r.lanes) {
			w.round += uint64(r.lanes)
			w.turn = uint64(w.loop.Index())
		}
	}
	w.sendTimer.SetAt(now)
}

// recordSend records a send. Only the time in which a lane was free counts as the generator's lag.
func (w *worker) recordSend(planned, now loop.Time) {
	if planned >= w.start {
		w.recorder.Lag(now.Sub(max(planned, w.roomSince)))
		w.counters.sent++
		w.counters.lastSend = now
	}
}

// failUnsent fails a request whose whole timeout passed before it could be sent.
func (w *worker) failUnsent(planned, now loop.Time) {
	if planned >= w.start {
		w.counters.overdue++
		w.recorder.Fail(result.Failure{At: now.Sub(w.start), Latency: now.Sub(planned), Cause: result.CauseTimeout, Err: errOverdue})
	}
}

func (w *worker) send(n uint64, planned, now loop.Time) {
	lane := w.open.pop()
	lane.active++
	if lane.hasRoom() {
		w.open.push(lane)
	}
	call := w.newCall()
	call.Number = w.run.overall(w.run.Used + n)
	call.lane = lane
	call.planned = planned
	call.sent = now
	call.paused = 0
	call.delay = w.run.delay()
	call.timer.SetAt(now.Add(w.run.Timeout))
	lane.client.Send(call)
}

func (w *worker) newCall() *Call {
	if last := len(w.free) - 1; last >= 0 {
		call := w.free[last]
		w.free = w.free[:last]
		return call
	}
	call := &Call{Slot: len(w.calls)}
	call.timer.Init(w.loop, call.expire)
	w.calls = append(w.calls, call)
	return call
}

func (w *worker) finish(call *Call, outcome *Outcome, now loop.Time) {
	lane := call.lane
	call.timer.Stop()
	call.lane = nil
	w.free = append(w.free, call)
	lane.active--
	if call.planned >= w.start {
		w.record(call, outcome, now)
	} else if now >= w.start && outcome.Cause == result.CauseTimeout {
		w.counters.warnings[warmupWarning] = true
	}
	if outcome.Unsent && w.run.Rate == 0 {
		lane.backoff.Set(backoffAfterRefusal)
	}
	w.queueIfFree(lane, now)
	w.pump(now)
}

func (w *worker) record(call *Call, o *Outcome, now loop.Time) {
	at, latency := now.Sub(w.start), now.Sub(call.planned)-call.paused
	if observer := w.run.Observer; observer != nil {
		latency = max(latency-(observer.Delay()-call.delay), 0)
		observer.Finished(latency, o.Failed)
	}
	if o.Failed {
		w.recorder.Fail(result.Failure{At: at, Latency: latency, Status: o.Status, Cause: o.Cause, Err: o.Err})
	} else {
		w.recorder.Succeed(at, latency, o.Status)
	}
	w.counters.finished(call, now, w.cutoff)
}

// interrupt sends no more, and waits a moment for what is in flight.
func (w *worker) interrupt() {
	const gracePeriod = time.Second
	now := w.loop.ReadClock()
	w.cutoff = min(w.cutoff, now)
	if now < w.begin {
		w.stop()
	}
	w.stopTimer.Set(gracePeriod)
	w.pump(now)
}

func (w *worker) stop() {
	if w.done {
		return
	}
	w.done = true
	for _, call := range w.calls {
		if call.lane != nil {
			call.timer.Stop()
			call.lane.client.Cancel(call)
			w.counters.abandoned++
		}
	}
	for _, lane := range w.lanes {
		if client, ok := lane.client.(Retirer); ok {
			client.Retire()
		}
	}
	w.recorder.Flush()
	w.run.workerDone <- struct{}{}
}
