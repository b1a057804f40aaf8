package generator

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
)

// A Plan is the load of one run. Connections, Requests and Rate are those of all shards together.
type Plan struct {
	Connections, Streams int
	// The run ends with whichever of Duration and Requests comes first. Zero is no bound.
	Duration time.Duration
	Requests uint64
	// Rate is requests in a second, or zero for a closed loop.
	Rate float64
	// Ramp and Warmup both begin with the first request. Duration and Requests count from the warm-up's end.
	Ramp, Warmup time.Duration
	Timeout      time.Duration

	// Shard is this process's part. Its zero value is the whole.
	Shard result.Shard
	// StartAt is when to send the first request, or zero for at once.
	StartAt time.Time
	// Used is the Report.Used of an earlier run, whose call numbers must not come again.
	Used uint64
	// Dedicated says that the process does nothing else, so that all its CPU time is the generator's.
	Dedicated bool
	// ProbeStalls fills the result's Generator.ProbeDelays.
	ProbeStalls bool
	// Observer may be nil.
	Observer Observer
}

// An Observer follows a run request by request, and sets its clock. It is called from every loop.
type Observer interface {
	// Delay is how far the target's clock is behind the real one. Schedules and latencies leave that time out.
	Delay() time.Duration
	// Finished is called for each request that was sent.
	Finished(latency time.Duration, failed bool)
}

func (p *Plan) delay() time.Duration {
	if p.Observer == nil {
		return 0
	}
	return p.Observer.Delay()
}

// share is how many of n items go to this shard, when they are assigned round-robin.
func (p *Plan) share(n uint64) uint64 {
	count := p.shards()
	if uint64(p.Shard.Index) < n%count {
		return n/count + 1
	}
	return n / count
}

func (p *Plan) shards() uint64 { return uint64(max(p.Shard.Count, 1)) }

// overall turns an index among this shard's requests into an index among those of all shards.
func (p *Plan) overall(n uint64) uint64 { return n*p.shards() + uint64(p.Shard.Index) }

func (p *Plan) lanes() int {
	lanes := p.share(uint64(p.Connections))
	if p.Requests > 0 {
		lanes = min(lanes, p.share(p.Requests))
	}
	return int(max(lanes, 1))
}

// Settings adds this shard's load to a description of what is sent.
func (p *Plan) Settings(s result.Settings) result.Settings {
	s.Connections = p.lanes()
	s.Streams = p.Streams
	s.Rate = p.Rate / float64(p.shards())
	s.Requests = p.share(p.Requests)
	s.DurationSeconds = p.Duration.Seconds()
	s.TimeoutSeconds = p.Timeout.Seconds()
	s.RampSeconds = p.Ramp.Seconds()
	s.WarmupSeconds = p.Warmup.Seconds()
	return s
}

// A schedule is a shard's part of a fixed rate.
type schedule struct {
	pacer
	// The shard's requests from first up to end are measured, and those before are the warm-up.
	first, end uint64
	// length is the time that the measured requests are spread over.
	length time.Duration
}

func (p *Plan) schedule() schedule {
	s := schedule{pacer: pacer{p.Rate, p.Ramp}, length: p.Duration}
	first, end := s.before(p.Warmup), uint64(math.MaxUint64)
	s.first = p.share(first)
	if p.Duration > 0 {
		end = s.before(p.Warmup + p.Duration)
	}
	if p.Requests > 0 && first+p.Requests < end {
		end = first + p.Requests
		s.length = s.at(end) - p.Warmup
	}
	s.end = p.share(end)
	return s
}
