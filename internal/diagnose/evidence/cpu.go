package evidence

import (
	"slices"
	"time"

	"github.com/google/pprof/profile"
)

// CPUPeriod is the CPU time between two samples of Go's profiler, unless the program sets another rate.
const CPUPeriod = 10 * time.Millisecond

var timeUnits = map[string]time.Duration{
	"nanoseconds": time.Nanosecond, "microseconds": time.Microsecond, "milliseconds": time.Millisecond, "seconds": time.Second,
}

// normalizeCPU gives a CPU profile the two columns that the runtime writes. Tools that merge or export profiles,
// as for a default.pgo, often keep one. It leaves any other profile alone.
func normalizeCPU(p *profile.Profile) {
	counts := slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Type == "samples" })
	times := slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Type == "cpu" && timeUnits[t.Unit] > 0 })
	periodIsCPU := p.PeriodType.Type == "cpu" || p.PeriodType.Type == ""
	if times < 0 && (counts < 0 || len(p.SampleType) > 1 || !periodIsCPU) {
		return
	}
	period := p.Period * int64(timeUnits[p.PeriodType.Unit])
	if period <= 1 { // a period of 1 stands for none
		period = int64(CPUPeriod)
		if times < 0 {
			p.DurationNanos = 0 // the shares hold, but not how busy the process was
		}
	}
	var unit int64
	if times >= 0 {
		unit = int64(timeUnits[p.SampleType[times].Unit])
	}
	for _, s := range p.Sample {
		var count, spent int64
		switch {
		case times < 0:
			count, spent = s.Value[counts], s.Value[counts]*period
		case counts < 0:
			spent = s.Value[times] * unit
			count = (spent + period - 1) / period
		default:
			count, spent = s.Value[counts], s.Value[times]*unit
		}
		s.Value = append(s.Value[:0], count, spent)
	}
	p.PeriodType = &profile.ValueType{Type: "cpu", Unit: "nanoseconds"}
	p.SampleType = []*profile.ValueType{{Type: "samples", Unit: "count"}, p.PeriodType}
	p.Period = period
	p.DefaultSampleType = ""
}
