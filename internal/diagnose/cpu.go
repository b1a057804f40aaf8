package diagnose

import (
	"fmt"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// hotCode finds the functions in which a busy service spends its CPU. A healthy service has those too, so they rank
// below a fault of the same size.
func (a *analysis) hotCode() (found []*candidate) {
	total := a.cpu.total()
	if total < minCPU || a.usage.known && a.usage.cores < 0.25 && !a.isSaturated() {
		return nil
	}
	sites := filter(sitesOf(&a.program, a.cpu), (*site[sample]).outsideStdlib)
	byFunction := map[string]float64{}
	for _, s := range sites {
		byFunction[s.Function] += s.amount
	}
	for _, s := range sites { // the first of a function's lines is its hottest
		share := byFunction[s.Function] / total
		delete(byFunction, s.Function)
		if share < 0.15 && (found != nil || share < 0.05 || !a.isSaturated()) {
			continue
		}
		c := &candidate{Finding: s.finding(CPU), samples: a.cpu}
		c.Share = share
		c.ShareOf = "CPU time"
		c.Cost = share * a.usage.busy / 4
		c.Evidence, c.Advice = describeHot(s, share, total)
		found = append(found, c)
	}
	return found
}

// describeHot words the finding for a function's hottest line. share is the whole function's part of total.
func describeHot(s *site[sample], share, total float64) (evidence, advice string) {
	evidence = fmt.Sprintf("%s and the library code that it calls take %s of the CPU time; line %d alone takes %s",
		s.Name(), figure.Percent(share), s.Line, figure.Percent(s.amount/total))
	if kernel := sampleSet(s.items).inKernel().total(); kernel >= 0.75*s.amount {
		return fmt.Sprintf("%s, and %s of that is in the kernel.", evidence, figure.Percent(kernel/s.amount)),
			"Only fewer system calls lower this: carry more in each, where there is more to carry. If each is needed, it is the service's real work: add cores."
	}
	if callee := s.callee(); callee.Function != "" {
		evidence += ", in " + callee.Name()
	}
	return evidence + ".", "Do this work less often or more cheaply: cache its result, or move it off the request's path. If it is the service's real work, add cores."
}

// explainsCPUOf returns a candidate.explains for a finding that already says why a function is hot.
func explainsCPUOf(at callstack.Frame) func(*candidate) bool {
	return func(other *candidate) bool { return other.is(CPU) && other.Function == at.Function }
}
