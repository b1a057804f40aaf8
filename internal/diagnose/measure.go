package diagnose

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// A sample is an amount of something at a stack, and the number of events that it came in.
type sample struct {
	stack         callstack.Stack
	amount, count float64
}

func (s sample) weighed() sample { return s }

// A measure is one quantity over all stacks.
type measure []sample

// maxFrames bounds the memory and the time that one measure takes. A larger profile is thinned.
const maxFrames = 1 << 19

// measureOf reads two columns of a profile, and leaves out the work of being profiled.
func measureOf(p *evidence.Profile, amount, count string, scale float64) (m measure) {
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

// totalWhere adds up a column over some stacks, with no thinning. It leaves out the work of being profiled.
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

// passing selects the stacks that are in or under one line.
func passing(file string, line int) func(callstack.Stack) bool {
	return func(stack callstack.Stack) bool {
		return slices.ContainsFunc(stack, func(f callstack.Frame) bool { return f.Line == line && f.File == file })
	}
}

func (m measure) total() float64 { return sum(m, func(s sample) float64 { return s.amount }) }
func (m measure) count() float64 { return sum(m, func(s sample) float64 { return s.count }) }

// under keeps the samples with a function that starts with one of the prefixes.
func (m measure) under(prefixes ...string) measure {
	return filter(m, func(s sample) bool { return s.stack.Has(prefixes...) })
}

func (m measure) inKernel() measure {
	return filter(m, func(s sample) bool { return s.stack.InKernel() })
}

func (m measure) shareUnder(prefixes ...string) float64 {
	return ratio(m.under(prefixes...).total(), m.total())
}

// through is the amount in or under one line.
func (m measure) through(file string, line int) float64 {
	passes := passing(file, line)
	return filter(m, func(s sample) bool { return passes(s.stack) }).total()
}

type weighable interface{ weighed() sample }

// A site is everything that is blamed on one line.
type site[T weighable] struct {
	callstack.Frame
	author        callstack.Author
	amount, count float64
	// items has the heaviest first, and stack is that one's.
	items []T
	stack callstack.Stack
}

// sitesOf groups items by the line to blame, the heaviest first.
func sitesOf[T weighable](program *callstack.Program, items []T) []*site[T] {
	items = slices.Clone(items)
	slices.SortStableFunc(items, func(x, y T) int { return cmp.Compare(y.weighed().amount, x.weighed().amount) })
	var sites []*site[T]
	byLine := map[callstack.Frame]*site[T]{}
	for _, item := range items {
		s := item.weighed()
		i, author := program.Blame(s.stack)
		if i < 0 {
			continue
		}
		key := lineOf(s.stack[i])
		at := byLine[key]
		if at == nil {
			at = &site[T]{Frame: s.stack[i], author: author, stack: s.stack}
			byLine[key], sites = at, append(sites, at)
		}
		at.amount = at.amount + s.amount
		at.count = at.count + s.count
		at.items = append(at.items, item)
	}
	slices.SortStableFunc(sites, func(x, y *site[T]) int { return cmp.Compare(y.amount, x.amount) })
	return sites
}

// lineOf drops the function, since one line has several names where it is generic or is inlined as a closure.
func lineOf(f callstack.Frame) callstack.Frame {
	if f.File != "" {
		f.Function = ""
	}
	return f
}

// changeable reports whether the line is outside the standard library.
func (s *site[T]) changeable() bool { return s.author >= callstack.Dependency }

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

// blame is the line to blame on a stack, or the zero frame if the stack is all the standard library's.
func (a *analysis) blame(stack callstack.Stack) callstack.Frame {
	if i, author := a.program.Blame(stack); author >= callstack.Dependency {
		return stack[i]
	}
	return callstack.Frame{}
}

// heaviest is the changeable line with the most of a measure, or an empty site.
func (a *analysis) heaviest(m measure) *site[sample] {
	sites := sitesOf(&a.program, m)
	if i := slices.IndexFunc(sites, (*site[sample]).changeable); i >= 0 {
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

func weigh[T weighable](items []T) (m measure) {
	for _, item := range items {
		m = append(m, item.weighed())
	}
	return m
}
