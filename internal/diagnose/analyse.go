package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
)

// maxOfKind bounds the findings of one kind. Lesser lines appear as related sites.
const maxOfKind = 3

// An analysis is the evidence in the forms that the rules share.
type analysis struct {
	*evidence.Evidence
	program      callstack.Program
	trace        *tracedigest.Digest // nil without one
	traceDamaged bool

	// These leave out the work of being profiled. cpu is in seconds, and allocated and grown in bytes.
	cpu, allocated, grown measure
	crowds                [][]crowd // a list for each snapshot of the goroutines, oldest first
	waits                 []wait
	stalls                stalls // only without a trace
	usage                 usage
	heap                  heap

	// idleByEntry is how many goroutines of each entry function wait for work. It is made on first use.
	idleByEntry map[string]float64

	notes []string
}

// A candidate is a finding, with what it takes to rank and annotate it.
type candidate struct {
	Finding
	// measure gives the shares of the lines around it.
	measure measure
	// explains reports whether another finding is a symptom of this one. It may be nil.
	explains func(*candidate) bool
}

// Analyse judges whatever evidence there is. What it cannot judge, it lists in NotJudged.
func Analyse(e *evidence.Evidence, options Options) *Diagnosis {
	digest, problem := readTrace(e.Trace)
	return prepare(e, digest, problem).conclude(options)
}

func (a *analysis) conclude(options Options) *Diagnosis {
	var found []*candidate
	for _, rule := range []func() []*candidate{
		a.cpuThrottled, a.connectionChurn, a.goroutineLeak, a.heapGrowth, a.gc, a.allocation,
		a.stackGrowth, a.smallIO, a.lockContention, a.blocked, a.hotCode,
	} {
		ofKind := rule()
		found = append(found, ofKind[:min(len(ofKind), maxOfKind)]...)
	}
	gaps := a.gaps(found)
	found = rank(found)
	a.annotate(found, options)
	a.noteHost()
	a.noteEvidence()

	d := &Diagnosis{
		Format: 1, Findings: []Finding{}, Notes: append([]string{}, a.notes...),
		GC: a.gcLog(), Usage: a.summary(), PerRequest: a.perRequest(), Timeline: a.timeline(), Trace: a.trace, Program: a.program,
		RawCalls: a.usage.raw > 0, NotJudged: gaps, analysis: a,
	}
	d.Limit, d.Why = a.limit(found)
	for _, c := range found {
		c.Share, c.Cost = fraction(c.Share), fraction(c.Cost)
		c.Evidence += a.describeFewSamples(c)
		c.Level = a.level(c.Kind, c.Function)
		d.Findings = append(d.Findings, c.Finding)
	}
	d.Verdict = verdictOf(d)
	return d
}

// rank drops the symptoms, and puts the most costly first. A cause takes over the cost of its symptoms, since
// its fix is theirs too. The rules run from causes to symptoms, so a finding explains only later ones.
func rank(found []*candidate) []*candidate {
	var kept []*candidate
	for _, c := range found {
		cause := slices.IndexFunc(kept, func(k *candidate) bool { return k.explains != nil && k.explains(c) })
		if cause < 0 {
			kept = append(kept, c)
		} else {
			kept[cause].Cost = max(kept[cause].Cost, c.Cost)
		}
	}
	slices.SortStableFunc(kept, func(x, y *candidate) int { return cmp.Compare(y.Cost, x.Cost) })
	return kept
}

func (c *candidate) is(kinds ...Kind) bool { return slices.Contains(kinds, c.Kind) }

// doubt marks a finding as tentative, with what else it may be and what would settle that.
func (c *candidate) doubt(text string) {
	c.Tentative = true
	c.Evidence += " " + text
}

// relate adds a line to the finding, unless it is there already.
func (c *candidate) relate(role string, frame callstack.Frame, share float64) {
	if frame.Function != "" && frame != c.Frame && !slices.ContainsFunc(c.Related, func(s Site) bool { return s.Frame == frame }) {
		c.Related = append(c.Related, Site{Role: role, Frame: frame, Share: fraction(share)})
	}
}

func (a *analysis) note(format string, args ...any) {
	a.notes = append(a.notes, fmt.Sprintf(format, args...))
}

// ratio is 0 where there is no whole to divide by.
func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

func fraction(share float64) float64 { return math.Round(min(1, max(0, share))*1e4) / 1e4 }
