// Package flame draws call stacks as flame graphs that can be zoomed and searched. The page holds the tree as data, and
// Script draws the part in view.
package flame

import (
	"cmp"
	"slices"

	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// The bounds of a drawn graph. What they leave out still counts in its callers.
const (
	maxFrames = 5000
	maxDepth  = 200
	maxName   = 200
)

// Origin is whose code a function is, and picks its colour.
type Origin int

// The origins.
const (
	Library Origin = iota
	Own
	Runtime
)

// Unit is what a graph's values measure.
type Unit string

// The units.
const (
	Nanoseconds Unit = "nanoseconds"
	Bytes       Unit = "bytes"
	Count       Unit = "count"
)

// Frame is a function on a stack.
type Frame struct {
	Name   string
	Origin Origin
}

// Graph is a tree of calls. Its zero value is empty.
type Graph struct {
	// Title names the graph's tab, and Note says what its widths mean.
	Title, Note string
	Unit        Unit

	nodes []node // the root first, and each caller before its callees
	index map[call]int
}

type call struct {
	caller int
	Frame
}

type node struct {
	call
	total int64
}

// Add counts a value under a stack, whose outermost caller comes first. It ignores a value that is not positive.
func (g *Graph) Add(stack []Frame, value int64) {
	if value <= 0 {
		return
	}
	if g.nodes == nil {
		g.nodes, g.index = []node{{call: call{-1, Frame{Name: "all"}}}}, map[call]int{}
	}
	if g.nodes[0].total+value < 0 {
		return // only a corrupt profile overflows
	}
	at := 0
	g.nodes[at].total += value
	for _, frame := range stack[:min(len(stack), maxDepth)] {
		next, known := g.index[call{at, frame}]
		if !known {
			next = len(g.nodes)
			g.index[call{at, frame}] = next
			g.nodes = append(g.nodes, node{call: call{at, frame}})
		}
		at = next
		g.nodes[at].total += value
	}
}

// Empty reports whether nothing was counted.
func (g *Graph) Empty() bool { return g.nodes == nil }

// Has reports whether a function of this name was counted.
func (g *Graph) Has(name string) bool {
	return slices.ContainsFunc(g.nodes, func(n node) bool { return n.Name == name })
}

// drawing is what the script reads.
type drawing struct {
	Unit  Unit     `json:"unit"`
	Names []string `json:"names"`
	// Frames are in the order of a walk from the root, each as its depth, name, origin and value.
	Frames [][4]int64 `json:"frames"`
}

func (g *Graph) draw() drawing {
	callees := g.heaviest()
	drawn, names := drawing{Unit: g.Unit}, map[string]int{}
	var walk func(at int, depth int64)
	walk = func(at int, depth int64) {
		n := g.nodes[at]
		if _, known := names[n.Name]; !known {
			names[n.Name] = len(drawn.Names)
			drawn.Names = append(drawn.Names, printable.Clip(n.Name, maxName))
		}
		drawn.Frames = append(drawn.Frames, [4]int64{depth, int64(names[n.Name]), int64(n.Origin), n.total})
		for _, callee := range callees[at] {
			walk(callee, depth+1)
		}
	}
	walk(0, 0)
	return drawn
}

// heaviest lists the callees of each node among the maxFrames heaviest, the heaviest first. No callee outweighs its
// caller, so what is kept is still a tree.
func (g *Graph) heaviest() map[int][]int {
	order := make([]int, len(g.nodes))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(g.nodes[b].total, g.nodes[a].total), a-b) })
	callees := map[int][]int{}
	for _, at := range order[1:min(len(order), maxFrames)] {
		callees[g.nodes[at].caller] = append(callees[g.nodes[at].caller], at)
	}
	return callees
}
