package diagnose

import (
	"fmt"
	"math"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// gc finds a collector that is costly because of GOGC or GOMEMLIMIT. If a few lines' garbage is the cause, the allocation
// rule reports those instead.
func (a *analysis) gc() []*candidate {
	share, shareOf := a.usage.gcShare, "CPU time"
	if !a.usage.known && a.GC != nil {
		share, shareOf = a.GC.Last.CPUPercent/100, "the CPU time that GOMAXPROCS offers"
	}
	switch {
	case !a.usage.known && share < 0.05, a.usage.known && (!a.usesEnoughCPU() || share < 0.1):
		return nil
	case !a.lacksHeadroom() && (len(a.allocation()) > 0 || a.usage.known && share-a.cpu.shareUnder("runtime.gcDrainMarkWorkerIdle") < 0.25):
		return nil // marking on an idle processor takes nothing from the program
	}
	m := a.allocated
	if m.total() == 0 {
		m = a.assists()
	}
	c := &candidate{Finding: a.topSite(m).finding(GC), samples: m}
	c.Share = share
	c.ShareOf = shareOf
	c.Cost = share + a.usage.mallocShare
	c.Evidence, c.Advice = a.describeCollector(share, shareOf), a.gcAdvice()
	if c.Function != "" {
		c.Evidence += fmt.Sprintf(" %s allocates most.", c.Frame)
	}
	largestLive := a.topSite(a.heap.liveSamples)
	c.addRelated("allocated most of the live heap", largestLive.Frame, 0)
	// A goroutine that assists holds its locks and keeps others waiting meanwhile.
	c.explains = func(other *candidate) bool {
		return other.is(CPU) || share >= 0.3 && a.isSaturated() && other.is(LockContention)
	}
	return []*candidate{c}
}

// lacksHeadroom reports whether a large heap is collected again after only a little new allocation.
func (a *analysis) lacksHeadroom() bool {
	return a.heap.live >= 8*mebibyte && a.heap.goal > 0 && a.heap.headroom() < 0.7
}

func (a *analysis) assists() (m sampleSet) {
	if a.trace == nil {
		return a.cpu.under("runtime.gcAssistAlloc")
	}
	for _, assist := range a.trace.Assists {
		m = append(m, sample{stack: assist.Stack, amount: assist.Time.Seconds()})
	}
	return m
}

func (a *analysis) describeCollector(share float64, of string) string {
	text := fmt.Sprintf("The collector takes %s of %s", figure.Percent(share), of)
	if a.heap.cycleRate > 0 {
		text += fmt.Sprintf(", in %s cycles a second", figure.Number(a.heap.cycleRate))
	}
	assisted := ratio(a.usage.assistShare, a.usage.gcShare)
	if log := a.GC; log != nil && assisted == 0 {
		assisted = ratio(log.AssistCPUMS, log.AssistCPUMS+log.BackgroundCPUMS+log.PauseCPUMS)
	}
	if assisted >= 0.05 {
		text += fmt.Sprintf("; %s of that is assists, in which the program's goroutines mark in place of working", figure.Percent(assisted))
	}
	text += "."
	if a.heap.goal > 0 {
		text += fmt.Sprintf(" The live heap is %s and the goal %s", figure.Bytes(a.heap.live), figure.Bytes(a.heap.goal))
		if a.lacksHeadroom() {
			text += fmt.Sprintf(", as under GOGC=%d or a GOMEMLIMIT that close", max(1, a.gogc()))
		}
		text += "."
	}
	if a.GC != nil {
		text += " " + a.describePauses()
	}
	return text
}

func (a *analysis) describePauses() string {
	return fmt.Sprintf("The longest pause was %s. The longest mark phase, %s, is concurrent and not a pause: the program runs meanwhile.",
		figure.Milliseconds(a.GC.MaxPauseMS), figure.Milliseconds(a.GC.MaxMarkMS))
}

// gcAdvice suggests a GOGC. The collector's cost is inversely proportional to the gap between the live heap and the goal.
func (a *analysis) gcAdvice() string {
	h := a.heap
	if h.goal == 0 {
		return "Try GOGC=200, which halves the collector's work and lets the heap grow to three times what is live, in place of twice. " +
			"Set GOMEMLIMIT below the memory that the process may use."
	}
	const minGoal = 4 * mebibyte // at GOGC=100, and in proportion to it
	gogc := 100.0
	if !a.lacksHeadroom() {
		gogc = 400
		if h.live >= minGoal {
			gogc = 200 * max(1, math.Round(h.headroom()))
		}
	}
	goal := max(h.live*(1+gogc/100), minGoal*gogc/100, h.goal)
	gain := ratio(goal-h.live, max(h.goal-h.live, h.live/100))
	return fmt.Sprintf("Try GOGC=%.0f, with any GOMEMLIMIT at %.0fMiB or more. The collector would run about %s times less often, "+
		"and the heap would peak near %s, which is %s more memory. Allocating less helps in proportion.",
		gogc, math.Ceil(1.2*goal/mebibyte)+16, figure.Number(math.Round(gain*10)/10), figure.Bytes(goal), figure.Bytes(goal-h.goal))
}
