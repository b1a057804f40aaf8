package record

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// windowLength is how long a Window takes attempts. A server's recent figures are from two.
	windowLength = 10 * time.Second
	// maxWindowAge is how much older than a server's newest Window another may be, and still count.
	maxWindowAge = time.Minute
)

// ServerStats are what one loop has seen of the attempts at one server.
type ServerStats struct {
	Requests, Failed uint64
	// Windows are the latest two in which it had attempts, the newer first.
	Windows [2]Window
	// LastFailure is the latest attempt that failed, and LastFailureAt is when it ended.
	LastFailure   Attempt
	LastFailureAt loop.Time
}

// A Window holds the attempts at a server that ended within a few seconds.
type Window struct {
	closes           loop.Time
	Requests, Failed uint64
	Phases           PhaseTotals
	// Latencies leave out the time of guards and clients, and that of streams after their headers.
	Latencies counters.Histogram
}

// CountAttempts counts each attempt of a finished request for its server.
func (r *Request) CountAttempts() {
	if len(r.Attempts) == 0 || r.Attempts[0].Stats == nil { // a cache counts those that it makes
		return
	}
	if len(r.Attempts) == 1 && !r.Stream { // nearly always, and it needs no copy
		r.Attempts[0].Count(&r.Timing, r.Ended)
	} else {
		r.countEachAttempt()
	}
}

func (r *Request) countEachAttempt() {
	var before Timing
	for i := range r.Attempts {
		a := &r.Attempts[i]
		upTo := r.latencyTiming()
		if a.timingAtEnd != nil {
			upTo = *a.timingAtEnd
		}
		own := upTo
		for p := range own {
			own[p] -= before[p]
		}
		a.Count(&own, r.Ended)
		before = upTo
	}
}

// Count adds an attempt that has ended, with its share of the request's time, to its Stats.
func (a *Attempt) Count(t *Timing, now loop.Time) {
	s := a.Stats
	w := &s.Windows[0]
	if now >= w.closes {
		s.openWindow(now)
	}
	s.Requests++
	w.Requests++
	w.Phases.Add(t)
	if a.Connected != 0 || a.Cause == message.ConnectTimeout { // a refusal does not make a server fast
		w.Latencies.Add(t.serverTime())
	}
	if a.Failed() {
		s.Failed++
		w.Failed++
		s.LastFailure = *a
		s.LastFailure.Stats = nil
		s.LastFailureAt = now
	}
}

// CountReply is a quicker Count, for a success that only waited for its response.
func (s *ServerStats) CountReply(latency time.Duration, now loop.Time) {
	w := &s.Windows[0]
	if now >= w.closes {
		s.openWindow(now)
	}
	s.Requests++
	w.Requests++
	w.Phases[PhaseUpstream] += float64(latency)
	w.Latencies.Add(latency)
}

func (s *ServerStats) openWindow(now loop.Time) {
	latencies := s.Windows[1].Latencies
	latencies.Clear()
	s.Windows[1] = s.Windows[0]
	s.Windows[0] = Window{closes: now.Add(windowLength), Latencies: latencies}
}

// Merge adds another Window to w, which begins as zero. Of two that are far apart in time, only the newer counts.
func (w *Window) Merge(other *Window) {
	if w.closes.Sub(other.closes) > maxWindowAge {
		return
	}
	if other.closes.Sub(w.closes) > maxWindowAge {
		*w = Window{}
	}
	w.closes = max(w.closes, other.closes)
	w.Requests += other.Requests
	w.Failed += other.Failed
	w.Phases.Merge(&other.Phases)
	w.Latencies.Merge(&other.Latencies)
}

// Age is how long ago the Window closed, or zero while it is open.
func (w *Window) Age(now loop.Time) time.Duration { return max(now.Sub(w.closes), 0) }
