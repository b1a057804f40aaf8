package diagnose

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// A sample is a quantity at one stack, such as seconds or bytes, and the number of events that make it up.
type sample struct {
	stack         callstack.Stack
	amount, count float64
}

func (s sample) asSample() sample { return s }

// A sampleSet is the samples of one quantity, such as CPU time.
type sampleSet []sample

// maxFrames bounds the memory and the time that one sampleSet takes. A larger profile is downsampled.
const maxFrames = 1 << 19

// samplesOf reads two columns of a profile, and leaves out the profiler's own work.
func samplesOf(p *evidence.Profile, amount, count string, scale float64) (m sampleSet) {
	amounts, counts := p.Column(amount), p.Column(count)
	if amounts < 0 || counts < 0 {
		return nil
	}
	for s, factor := range p.Thinned(amounts, maxFrames) {
		if stack := callstack.Of(s); !stack.Profiling() {
			m = append(m, sample{stack, float64(s.Value[amounts]) * scale * factor, float64(s.Value[counts]) * factor})
		}
	}
	return m
}

// totalWhere adds up a column over the stacks that keep selects, without downsampling or the profiler's own work.
func totalWhere(p *evidence.Profile, amount string, keep func(callstack.Stack) bool) (total float64) {
	column := p.Column(amount)
	if column < 0 {
		return 0
	}
	var stack callstack.Stack
	for _, s := range p.Sample {
		if s.Value[column] == 0 {
			continue
		}
		stack = callstack.Append(stack[:0], s)
		if keep(stack) && !stack.Profiling() {
			total += float64(s.Value[column])
		}
	}
	return total
}

func anyStack(callstack.Stack) bool { return true }

// passesThrough returns a filter for the stacks that have a frame at a source line.
func passesThrough(file string, line int) func(callstack.Stack) bool {
	return func(stack callstack.Stack) bool {
		return slices.ContainsFunc(stack, func(f callstack.Frame) bool { return f.Line == line && f.File == file })
	}
}

func (m sampleSet) total() float64 { return sum(m, func(s sample) float64 { return s.amount }) }
func (m sampleSet) count() float64 { return sum(m, func(s sample) float64 { return s.count }) }

// under keeps the samples with a function that starts with one of the prefixes.
func (m sampleSet) under(prefixes ...string) sampleSet {
	return filter(m, func(s sample) bool { return s.stack.Has(prefixes...) })
}

func (m sampleSet) inKernel() sampleSet {
	return filter(m, func(s sample) bool { return s.stack.InKernel() })
}

func (m sampleSet) shareUnder(prefixes ...string) float64 {
	return ratio(m.under(prefixes...).total(), m.total())
}

// totalAtLine returns the amount at a source line, including what the line calls.
func (m sampleSet) totalAtLine(file string, line int) float64 {
	passes := passesThrough(file, line)
	return filter(m, func(s sample) bool { return passes(s.stack) }).total()
}

// A sampled is anything that has a stack and an amount, and so can be grouped into sites.
type sampled interface{ asSample() sample }

// A site is the items that are attributed to one source line.
type site[T sampled] struct {
	callstack.Frame
	author        callstack.Author
	amount, count float64
	// items is sorted by amount, the largest first. stack is the stack of items[0].
	items []T
	stack callstack.Stack
}

// sitesOf groups items by the source line that they are attributed to, the largest site first.
func sitesOf[T sampled](program *callstack.Program, items []T) []*site[T] {
	items = slices.Clone(items)
	slices.SortStableFunc(items, func(x, y T) int { return cmp.Compare(y.asSample().amount, x.asSample().amount) })
	var sites []*site[T]
	byLine := map[callstack.Frame]*site[T]{}
	for _, item := range items {
		s := item.asSample()
		i, author := program.Blame(s.stack)
		if i < 0 {
			continue
		}
		key := lineOf(s.stack[i])
		at := byLine[key]
		if at == nil {
			at = &site[T]{Frame: s.stack[i], author: author, stack: s.stack}
			byLine[key] = at
			sites = append(sites, at)
		}
		at.amount += s.amount
		at.count += s.count
		at.items = append(at.items, item)
	}
	slices.SortStableFunc(sites, func(x, y *site[T]) int { return cmp.Compare(y.amount, x.amount) })
	return sites
}

// lineOf returns a key for a frame's source line. It drops the function's name, since a line in generic code or in an
// inlined closure appears under several names.
func lineOf(f callstack.Frame) callstack.Frame {
	if f.File != "" {
		f.Function = ""
	}
	return f
}

// outsideStdlib reports whether the line is in the program or a dependency, where a user can change it.
func (s *site[T]) outsideStdlib() bool { return s.author >= callstack.Dependency }

// callee is the library function that the line calls, or the zero frame if the cost is the line's own.
func (s *site[T]) callee() callstack.Frame {
	if i := slices.Index(s.stack, s.Frame); i > 0 {
		return s.stack[i-1]
	}
	return callstack.Frame{}
}

func (s *site[T]) finding(kind Kind) Finding {
	return Finding{Kind: kind, Frame: s.Frame, Stack: s.stack}
}

// blamedLine is the line to blame on a stack, or the zero frame if the stack is all the standard library's.
func (a *analysis) blamedLine(stack callstack.Stack) callstack.Frame {
	if i, author := a.program.Blame(stack); author >= callstack.Dependency {
		return stack[i]
	}
	return callstack.Frame{}
}

// topSite returns the largest site outside the standard library, or an empty site.
func (a *analysis) topSite(m sampleSet) *site[sample] {
	sites := sitesOf(&a.program, m)
	if i := slices.IndexFunc(sites, (*site[sample]).outsideStdlib); i >= 0 {
		return sites[i]
	}
	return &site[sample]{}
}

func filter[S ~[]T, T any](items S, keep func(T) bool) (kept S) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func sum[T any, N int | float64](items []T, of func(T) N) (total float64) {
	for _, item := range items {
		total += float64(of(item))
	}
	return total
}

func toSamples[T sampled](items []T) (m sampleSet) {
	for _, item := range items {
		m = append(m, item.asSample())
	}
	return m
}
