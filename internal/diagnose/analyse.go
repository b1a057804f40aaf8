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

// maxFindingsPerKind is how many findings of one kind are reported at most.
const maxFindingsPerKind = 3

// An analysis is the evidence in the forms that the rules share.
type analysis struct {
	*evidence.Evidence
	program      callstack.Program
	trace        *tracedigest.Digest // nil without one
	traceDamaged bool

	// These leave out the profiler's own work.
	cpu       sampleSet          // seconds
	allocated sampleSet          // bytes
	heapDelta sampleSet          // the change in live bytes between the first heap profile and the last
	snapshots [][]goroutineGroup // oldest first
	waits     []wait
	profiled  profiledWaits // set only without a trace
	usage     usage
	heap      heap

	// idleByEntry is how many goroutines of each entry function wait for work. It is made on first use.
	idleByEntry map[string]float64

	notes []string
}

// A candidate is a finding, with the data needed to rank and annotate it.
type candidate struct {
	Finding
	// samples is what the finding was computed from. It gives each line of the source excerpt its share.
	samples sampleSet
	// explains reports whether another finding is a symptom of this one. It may be nil.
	explains func(*candidate) bool
}

// Analyse runs every rule on the evidence. Kinds that the evidence cannot decide are listed in NotJudged.
func Analyse(e *evidence.Evidence, options Options) *Diagnosis {
	digest, problem := readTrace(e.Trace)
	return prepare(e, digest, problem).conclude(options)
}

// A rule finds the candidates of one Kind, the most costly first.
type rule func() []*candidate

// rules has one rule for each Kind. A cause must come before its symptoms: see rank.
func (a *analysis) rules() []rule {
	return []rule{
		a.cpuThrottled,
		a.connectionChurn,
		a.goroutineLeak,
		a.heapGrowth,
		a.gc,
		a.allocation,
		a.stackGrowth,
		a.smallIO,
		a.lockContention,
		a.blocked,
		a.hotCode,
	}
}

func (a *analysis) conclude(options Options) *Diagnosis {
	var found []*candidate
	for _, rule := range a.rules() {
		ofKind := rule()
		found = append(found, ofKind[:min(len(ofKind), maxFindingsPerKind)]...)
	}
	gaps := a.gaps(found)
	found = rank(found)
	a.annotate(found, options)
	a.noteHost()
	a.noteEvidence()

	d := &Diagnosis{
		Format: 1, Findings: []Finding{}, Notes: append([]string{}, a.notes...),
		GC: a.gcLog(), Usage: a.summary(), PerRequest: a.perRequest(), Timeline: a.timeline(), Trace: a.trace, Program: a.program,
		RawCalls: a.usage.rawCallShare > 0, NotJudged: gaps, analysis: a,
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

// rank drops each finding that an earlier one explains, and sorts the rest by cost. A cause takes over the cost of its
// symptoms, since fixing it fixes them too.
func rank(found []*candidate) []*candidate {
	var kept []*candidate
	for _, c := range found {
		cause := slices.IndexFunc(kept, func(k *candidate) bool { return k.explains != nil && k.explains(c) })
		if cause < 0 {
			kept = append(kept, c)
			continue
		}
		kept[cause].Cost = max(kept[cause].Cost, c.Cost)
		if c.is(HeapGrowth) { // leaked goroutines may hold these bytes, but so may a cache beside them
			kept[cause].addRelated("the live heap also grows at", c.Frame, 0)
		}
	}
	slices.SortStableFunc(kept, func(x, y *candidate) int { return cmp.Compare(y.Cost, x.Cost) })
	return kept
}

func (c *candidate) is(kinds ...Kind) bool { return slices.Contains(kinds, c.Kind) }

// markTentative marks a finding as unconfirmed. text says what else it may be, and what would settle that.
func (c *candidate) markTentative(text string) {
	c.Tentative = true
	c.Evidence += " " + text
}

// addRelated adds a line to the finding, unless it is there already.
func (c *candidate) addRelated(role string, frame callstack.Frame, share float64) {
	if frame.Function != "" && frame != c.Frame && !slices.ContainsFunc(c.Related, func(s Site) bool { return s.Frame == frame }) {
		c.Related = append(c.Related, Site{Role: role, Frame: frame, Share: fraction(share)})
	}
}

func (a *analysis) note(format string, args ...any) {
	a.notes = append(a.notes, fmt.Sprintf(format, args...))
}

// ratio returns part/whole, or 0 if whole is not positive.
func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

// fraction clamps a share to the range from 0 to 1, and rounds it to four decimals.
func fraction(share float64) float64 { return math.Round(min(1, max(0, share))*1e4) / 1e4 }
