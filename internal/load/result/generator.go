package result

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// saturatedShare is the share of its cores from which the generator may be what limits a run.
const saturatedShare = 0.9

// ProbeInterval is the time between two samples of Generator.ProbeDelays.
const ProbeInterval = 5 * time.Millisecond

// Generator tells how well the load tester itself kept up.
type Generator struct {
	// CPUShare is the part of the cores available to the generator that it used, from 0 to 1.
	CPUShare float64 `json:"cpu_share"`
	// Lag is how long after its planned time the generator got to each send. Only a fixed rate has one.
	Lag          Percentiles     `json:"lag_ms,omitzero"`
	LagHistogram stats.Histogram `json:"lag_histogram,omitzero"`
	// ProbeDelays is how late a timer fired that was set every ProbeInterval. Only a live comparison in a closed loop has it.
	ProbeDelays stats.Histogram `json:"-"`
}

// GeneratorMissedRate reports whether a fixed rate was missed because of the load tester, and not of the server.
func (r *Run) GeneratorMissedRate() bool {
	const lateMilliseconds = 10
	return r.RateMissed && (r.Generator.CPUShare >= saturatedShare || r.Generator.Lag.P50 > lateMilliseconds)
}

// GeneratorSaturated reports whether the load tester's own CPU may have set the figures.
func (r *Run) GeneratorSaturated() bool {
	const shortest = 200 * time.Millisecond // the system's count of CPU time is too coarse for less
	// Small batches keep a core busy well below its limit.
	keptUp := r.Settings.Rate > 0 && !r.RateMissed && r.Generator.Lag.P99 < 1
	return r.Generator.CPUShare >= saturatedShare && r.Duration() >= shortest && !keptUp
}

// GeneratorLate reports whether the load tester's own lateness is a large part of a quantile of the latency.
func (r *Run) GeneratorLate(q float64) bool {
	const tolerated = 5 * time.Millisecond
	lag := r.Generator.LagHistogram.Quantile(q)
	return lag > tolerated && lag > r.Histogram.Quantile(q)/4
}
