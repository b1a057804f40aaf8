package diagnose

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// stackGrowth finds the go statement whose goroutines spend their short lives copying their stacks.
func (a *analysis) stackGrowth() []*candidate {
	m := a.copyingStacks()
	share := ratio(m.total(), a.cpu.total())
	if !a.usesEnoughCPU() || m.count() < 5 || share < 0.06 {
		return nil
	}
	deep := a.topSite(m)
	start, rate := a.findGoStatement(m)
	if start.Function == "" && (deep.Function == "" || share < 0.1) {
		return nil
	}
	c := &candidate{Finding: deep.finding(StackGrowth), samples: a.cpu}
	c.Share, c.ShareOf = share, "CPU time"
	c.Cost = share + a.cpu.shareUnder("runtime.newproc", "runtime.goexit0")
	c.Evidence = fmt.Sprintf("Copying goroutine stacks to larger ones takes %s of the CPU time", figure.Percent(share))
	if deep.Function != "" {
		c.Evidence += ", most of it under " + deep.String()
	}
	c.Evidence += "."
	c.Advice = "Reuse the goroutine: make the call in place, or hand the work over a channel to workers that live on, whose stacks stay grown. " +
		"Smaller frames help too: keep large arrays off the stack."
	if start.Function != "" {
		c.Frame, c.Stack = start.Frame, start.stack
		c.addRelated("the stack grows at", deep.Frame, ratio(deep.amount, a.cpu.total()))
		c.Evidence += fmt.Sprintf(" The goroutines start at %s", start)
		if rate > 0 {
			c.Evidence += fmt.Sprintf(", %s a second", figure.Number(rate))
		}
		c.Evidence += ", each with a small stack."
	}
	c.explains = func(other *candidate) bool {
		return other.is(CPU) || share >= 0.12 && other.is(Blocked, LockContention, SmallIO) && a.usage.busy >= 0.3
	}
	return []*candidate{c}
}

// copyingStacks returns the CPU time of growing stacks. It requires both functions: newstack alone also handles
// preemption, and copystack alone also shrinks stacks.
func (a *analysis) copyingStacks() sampleSet {
	return a.cpu.under("runtime.newstack").under("runtime.copystack")
}

// findGoStatement finds the go statement behind the samples, and how often it runs in a second if a trace tells.
func (a *analysis) findGoStatement(growth sampleSet) (*site[sample], float64) {
	var named, all sampleSet
	consider := func(statement callstack.Stack, entry string, n float64) {
		// A library's go statement counts only as a helper of the program's, as sync.WaitGroup.Go is.
		if len(statement) == 0 || statement[0].In("net/http.", "net/http/internal/", "net.", "runtime.") {
			return
		}
		all = append(all, sample{statement, n, n})
		grown := filter(growth, func(s sample) bool {
			return slices.ContainsFunc(s.stack, func(f callstack.Frame) bool { return f.Function == entry })
		})
		if grown.total() >= growth.total()/4 {
			named = append(named, sample{statement, n, n})
		}
	}
	if a.trace != nil {
		for _, spawn := range a.trace.Spawns {
			consider(spawn.Stack, spawn.Entry, a.perTraceSecond(float64(spawn.Count)))
		}
	} else {
		for _, s := range a.cpu.under("runtime.newproc") {
			consider(s.stack, "", s.amount)
		}
	}
	// A deep stack loses its outer frames in a profile, and a go statement with arguments starts a wrapper that
	// profiles hide. Then the busiest statement is the one.
	if named == nil {
		named = all
	}
	s := a.topSite(named)
	switch {
	case a.trace == nil:
		return s, 0
	case s.amount < 20:
		return &site[sample]{}, 0
	}
	return s, s.amount
}
