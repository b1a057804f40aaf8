package diagnose

import (
	"fmt"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// limit names the bottleneck and explains it. The costliest finding that implies one decides; without any, CPU usage does.
func (a *analysis) limit(found []*candidate) (Limit, string) {
	for _, c := range found {
		switch {
		case c.is(CPUThrottled):
			return LimitQuota, fmt.Sprintf("Its CPU quota of %s cores stops the service in %s of all periods.",
				figure.Number(a.Host.Quota.Cores()), figure.Percent(c.Share))
		case c.is(LockContention):
			return LimitLock, fmt.Sprintf("Goroutines contend for a lock at %s%s.", c.Frame, a.whileUsing())
		case c.is(Blocked):
			return LimitWaiting, fmt.Sprintf("Work stands waiting at %s%s.", c.Frame, a.whileUsing())
		case c.is(GC):
			return LimitGC, fmt.Sprintf("The garbage collector takes %s of %s.", figure.Percent(c.Share), c.ShareOf)
		case c.is(Allocation) && a.CPU != nil && !a.usesEnoughCPU():
			return a.limitByUsage(true)
		case c.is(Allocation) && a.usage.gcShare+a.usage.mallocShare == 0:
			return LimitUnknown, "The evidence shows garbage being made, though not what it costs: that takes a CPU profile."
		case c.is(Allocation) && a.usage.gcShare < 0.08 && a.usage.gcShare+a.usage.mallocShare < 0.25:
			return a.limitByUsage(true)
		case c.is(Allocation):
			return LimitGC, fmt.Sprintf("Allocating and collecting garbage take %s of the CPU time%s.", figure.Percent(a.usage.gcShare+a.usage.mallocShare), a.whileUsing())
		case c.is(ConnectionChurn, StackGrowth, SmallIO, CPU) && a.usage.known && a.usesEnoughCPU() && !a.isSaturated():
			return LimitCPU, a.describeSpareCPU()
		case c.is(ConnectionChurn, StackGrowth, SmallIO, CPU):
			return a.limitByUsage(true)
		}
	}
	return a.limitByUsage(len(found) > 0)
}

func (a *analysis) limitByUsage(hasFindings bool) (Limit, string) {
	switch {
	case !a.usage.known && a.cpu.total() > 0:
		return LimitUnknown, "The CPU profile shows where the time goes, but not how busy the service was."
	case !a.usage.known && a.GC != nil && !hasFindings:
		return LimitUnknown, fmt.Sprintf("The collector is no limit, at %s of the CPU. Finding the limit takes a CPU profile or a trace.", figure.Percent(a.GC.Last.CPUPercent/100))
	case !a.usage.known && hasFindings:
		return LimitUnknown, "The evidence shows a fault, but not how busy the service is: that takes a CPU profile or a trace."
	case !a.usage.known:
		return LimitUnknown, "The evidence does not show how busy the service is: that takes a CPU profile or a trace."
	case a.isSaturated():
		return LimitCPU, fmt.Sprintf("The service uses %s, and has work for its processors %s of the time.", a.coresUsed(), figure.Percent(a.usage.busy))
	case a.usage.cores >= 0.25:
		return LimitCPU, a.describeSpareCPU()
	case !hasFindings && a.keepsUpWithSetRate():
		return LimitWaiting, fmt.Sprintf("The service keeps up with the rate of -R on %s, and waits for more work. Raise -R or leave it out to find its limit.", a.coresUsed())
	case a.Load != nil || hasFindings || a.usesEnoughCPU():
		return LimitWaiting, fmt.Sprintf("The service uses only %s, and spends the rest of its time waiting for the network or for more work.", a.coresUsed())
	}
	if a.trace == nil && len(a.snapshots) == 0 {
		return LimitUnknown, fmt.Sprintf("The service uses only %s. Whether it is idle or its work is waiting takes a trace to tell.", a.coresUsed())
	}
	return LimitIdle, fmt.Sprintf("The service is idle: it uses %s, and no work is waiting. Diagnose it under load, with --load.", a.coresUsed())
}

func (a *analysis) keepsUpWithSetRate() bool {
	return a.Load != nil && a.Load.Settings.Rate > 0 && a.Load.Rate >= 0.95*a.Load.Settings.Rate
}

func (a *analysis) describeSpareCPU() string {
	if a.trace == nil {
		return fmt.Sprintf("The service uses %s, and nothing in the evidence shows a queue. A trace would show whether it also waits.", a.coresUsed())
	}
	return fmt.Sprintf("The service uses %s and no queue holds it up, so CPU is what more load would run out of.", a.coresUsed())
}

func (a *analysis) coresUsed() string {
	cores := fmt.Sprintf("%.2f", a.usage.cores)
	if a.usage.procs == 0 {
		return cores + " cores"
	}
	return fmt.Sprintf("%s of %d cores", cores, a.usage.procs)
}

func (a *analysis) whileUsing() string {
	if !a.usage.known {
		return ""
	}
	return ", while the service uses " + a.coresUsed()
}
