package experiment

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
)

const (
	// minShare is the share of CPU time that a target needs. Less can matter under a lock, but is too often noise.
	minShare = 0.01
	// A function is a mere wrapper if less than minSelfShare of its time is outside the targets that it calls.
	minSelfShare = 0.3
	// Two targets that have duplicateOverlap of their samples in common are one.
	duplicateOverlap = 0.85
	// minCPU is the CPU time that a profile needs: about twenty samples.
	minCPU = 10 * time.Millisecond
)

// actionableRuntime are the runtime functions whose cost a program can reduce.
var actionableRuntime = []string{"runtime.newstack", "runtime.mallocgc", "runtime.gcBgMarkWorker", "runtime.schedule", "runtime.newproc"}

// trampolines only lead to other code.
var trampolines = []string{
	"runtime.goexit", "runtime.main", "runtime.systemstack", "runtime.mcall", "runtime.morestack",
	"runtime.mstart", "runtime.mstart0", "runtime.mstart1",
}

// sharesOf looks up targets that the user named. One that the profile missed has a share of zero.
func sharesOf(profile *overlay.Profile, targets []overlay.Target) (shares []overlay.Share) {
	for i, target := range targets {
		if slices.Index(targets, target) < i {
			continue
		}
		share := overlay.Share{}
		if at := slices.IndexFunc(profile.Shares, func(s overlay.Share) bool { return keyOf(s.Target) == keyOf(target) }); at >= 0 {
			share = profile.Shares[at]
		}
		share.Target = target
		shares = append(shares, share)
	}
	return shares
}

// A key is a function by its name, or a line by its place.
type key struct {
	name string
	line int
}

func keyOf(t overlay.Target) key {
	if t.IsLine {
		return key{t.File, t.Line}
	}
	return key{name: t.Function}
}

// A candidate is a target, and the stacks that hold it.
type candidate struct {
	overlay.Share
	stacks []int // rising
	share  float64
	// depth is the most frames that were seen outside it.
	depth int
}

type picker struct {
	weights    []float64 // of each stack
	candidates map[key]*candidate
	picked     []*candidate
}

// pick returns the most promising targets of a profile: the functions that do work and do not merely pass it on,
// and then the heavy lines of those. Where several are the same samples, the program's own code stands for them.
func pick(profile *overlay.Profile, limit int) (shares []overlay.Share) {
	if profile.CPU < minCPU {
		return nil
	}
	p := newPicker(profile)
	functions := p.matching(func(c *candidate) bool { return !c.IsLine })
	p.admit(p.withoutWrappers(slices.DeleteFunc(slices.Clone(functions), func(c *candidate) bool { return !c.Own })))
	p.admit(p.matching(func(c *candidate) bool { return !c.IsLine && slices.Contains(actionableRuntime, c.Function) }))
	p.admit(slices.DeleteFunc(p.withoutWrappers(functions), func(c *candidate) bool { return c.Own }))
	p.admit(p.matching(p.isHeavyLine))
	score := func(c *candidate) float64 {
		switch {
		case c.IsLine:
			return c.share / 4
		case c.Own:
			return c.share * 2
		}
		return c.share
	}
	slices.SortStableFunc(p.picked, func(a, b *candidate) int { return cmp.Compare(score(b), score(a)) })
	for _, c := range p.picked[:min(limit, len(p.picked))] {
		shares = append(shares, c.Share)
	}
	return shares
}

func newPicker(profile *overlay.Profile) *picker {
	p := &picker{candidates: map[key]*candidate{}}
	for _, share := range profile.Shares {
		if share.Total >= minShare {
			p.candidates[keyOf(share.Target)] = &candidate{Share: share}
		}
	}
	for i, stack := range profile.Stacks {
		p.weights = append(p.weights, stack.Share)
		frames := foldRuntimeFrames(stack.Lines)
		for at, frame := range frames {
			for _, k := range []key{{name: frame.Function}, {frame.File, frame.Line}} {
				if c := p.candidates[k]; c != nil && (len(c.stacks) == 0 || c.stacks[len(c.stacks)-1] != i) {
					c.stacks = append(c.stacks, i)
					c.share += stack.Share
					c.depth = max(c.depth, len(frames)-at)
				}
			}
		}
	}
	return p
}

// matching returns the wanted candidates, smallest first, so that a function comes before callers that hold all its samples.
func (p *picker) matching(wanted func(*candidate) bool) []*candidate {
	all := slices.DeleteFunc(slices.Collect(maps.Values(p.candidates)), func(c *candidate) bool { return c.share < minShare || !wanted(c) })
	slices.SortFunc(all, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.share, b.share), b.depth-a.depth, cmp.Compare(a.Function, b.Function), a.Line-b.Line)
	})
	return all
}

// withoutWrappers keeps the functions with enough time that no smaller one of them accounts for.
func (p *picker) withoutWrappers(functions []*candidate) (kept []*candidate) {
	unclaimed := slices.Clone(p.weights)
	for _, c := range functions {
		var rest float64
		for _, i := range c.stacks {
			rest += unclaimed[i]
		}
		if rest < max(minShare, minSelfShare*c.share) {
			continue
		}
		kept = append(kept, c)
		for _, i := range c.stacks {
			unclaimed[i] = 0
		}
	}
	return kept
}

func (p *picker) isHeavyLine(c *candidate) bool {
	function := p.candidates[key{name: c.Function}]
	return c.IsLine && slices.Contains(p.picked, function) && !isRuntimeCode(c.Function) && c.share >= max(2*minShare, function.share/5)
}

func (p *picker) admit(candidates []*candidate) {
	for _, c := range candidates {
		if !slices.ContainsFunc(p.picked, func(other *candidate) bool { return p.same(c, other) }) {
			p.picked = append(p.picked, c)
		}
	}
}

func (p *picker) same(a, b *candidate) bool {
	var common float64
	for _, i := range a.stacks {
		if _, found := slices.BinarySearch(b.stacks, i); found {
			common += p.weights[i]
		}
	}
	return common >= duplicateOverlap*(a.share+b.share-common)
}

// foldRuntimeFrames replaces the innermost frames that are in the runtime or in system call wrappers by the one that names
// the cost best. Nobody can act on the others.
func foldRuntimeFrames(frames []overlay.Target) []overlay.Target {
	frames = slices.DeleteFunc(slices.Clone(frames), func(f overlay.Target) bool {
		return slices.Contains(trampolines, f.Function) || strings.Contains(f.Function, ".gowrap")
	})
	inner := 0
	for inner < len(frames) && isRuntimeCode(frames[inner].Function) {
		inner++
	}
	for _, names := range []func(string) bool{
		func(function string) bool { return slices.Contains(actionableRuntime, function) },
		func(function string) bool { return !strings.Contains(packageOf(function), "/") },
	} {
		for _, frame := range slices.Backward(frames[:inner]) {
			if names(frame.Function) {
				return slices.Insert(frames[inner:], 0, frame)
			}
		}
	}
	return frames[inner:]
}

func isRuntimeCode(function string) bool {
	pkg := packageOf(function)
	return pkg == "runtime" || pkg == "syscall" || pkg == function || // assembly may have no package
		strings.HasPrefix(pkg, "internal/") || strings.HasPrefix(pkg, "crypto/internal/")
}

func packageOf(function string) string {
	name, _, _ := strings.Cut(function, "[") // type arguments may hold paths
	last := strings.LastIndexByte(name, '/') + 1
	base, _, _ := strings.Cut(name[last:], ".")
	return name[:last] + base
}
