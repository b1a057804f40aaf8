package diagnose

import (
	"fmt"
	"math"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// cpuThrottled finds a cgroup quota that stops the service.
func (a *analysis) cpuThrottled() []*candidate {
	if a.Host == nil || a.Host.Quota == nil || a.Host.Quota.Period <= 0 {
		return nil
	}
	q := a.Host.Quota
	share := ratio(float64(q.Throttled), float64(q.Periods))
	// An idle service loses nothing when its neighbours in the cgroup use up the quota.
	if q.Throttled < 2 || share < 0.1 || a.usage.known && a.usage.cores < min(0.05, q.Cores()/4) {
		return nil
	}
	c := &candidate{Finding: a.topSite(a.cpu).finding(CPUThrottled), samples: a.cpu}
	c.Share = share
	c.ShareOf = "the quota's periods"
	c.Cost = min(1, 2*share)
	c.Evidence = fmt.Sprintf("The cgroup %s has a quota of %s cores (%s in every %s). It was stopped in %s of %s periods, and its threads lost %s in %s.",
		q.Cgroup, figure.Number(q.Cores()), figure.Duration(q.Limit), figure.Duration(q.Period),
		figure.Count(q.Throttled), figure.Count(q.Periods), figure.Duration(q.ThrottledTime), figure.Duration(a.Host.Window.Duration))
	wanted := q.Cores() + ratio(q.ThrottledTime.Seconds(), a.Host.Window.Duration.Seconds())
	c.Advice = fmt.Sprintf("Raise the CPU limit to about %s cores, or remove it and keep a request.", figure.Number(math.Ceil(wanted*10)/10))
	if procs := int(math.Ceil(q.Cores())); a.usage.procs > procs {
		c.Advice += fmt.Sprintf(" If it must stay, GOMAXPROCS=%d spreads the quota over more of each period, so that the stops are shorter.", procs)
	}
	if c.Function != "" {
		c.Evidence += fmt.Sprintf(" %s uses most of the CPU that it gets.", c.Frame)
	}
	// Whatever a goroutine waits for takes longer while the process is stopped.
	c.explains = func(other *candidate) bool { return other.is(CPU) || share >= 0.5 && other.is(Blocked, LockContention) }
	return []*candidate{c}
}
