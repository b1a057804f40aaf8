package experiment

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// ErrNoProgress is in the error of a run whose program never passed a marker or answered a request.
var ErrNoProgress = errors.New("no progress was seen")

// A metric selects what a run measures: a marker in the program, or the requests counted outside it.
type metric struct {
	overlay.Point
	outside bool
}

func (g metric) cost(m overlay.Measurement) stats.Cost {
	tally := m.Points[g.Point]
	if g.outside {
		tally = m.Outside
	}
	if g.Kind == overlay.Throughput && (g.outside || tally.Count == 0) {
		tally.Time = m.Elapsed
	}
	return stats.Cost{Total: float64(tally.Time), Units: float64(tally.Count)}
}

// markers counts the passes of each marker so far.
type markers map[overlay.Point]uint64

func (seen markers) add(m overlay.Measurement) {
	for point, tally := range m.Points {
		if tally.Count > 0 {
			seen[point] += tally.Count
		}
	}
}

// byPreference puts a benchmark first, then progress points, then spans; and of each kind the most often passed.
func (seen markers) byPreference() []overlay.Point {
	kinds := []overlay.Kind{overlay.Iterations, overlay.Throughput, overlay.Latency}
	return slices.SortedFunc(maps.Keys(seen), func(a, b overlay.Point) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), cmp.Compare(seen[b], seen[a]), cmp.Compare(a.Name, b.Name))
	})
}

// name is what --point takes. A span that shares its name with a progress point has a prefix.
func (seen markers) name(p overlay.Point) string {
	if p.Kind == overlay.Latency && seen[overlay.Point{Name: p.Name, Kind: overlay.Throughput}] > 0 {
		return "latency:" + p.Name
	}
	return p.Name
}

func (seen markers) namesExcept(chosen metric) []string {
	names := []string{}
	for _, p := range seen.byPreference() {
		if chosen.outside || p != chosen.Point {
			names = append(names, seen.name(p))
		}
	}
	return names
}

// choose returns the metric that the plan asks for, and whether it has shown progress yet.
func (plan *Plan) choose(seen markers, latest overlay.Measurement) (metric, bool) {
	if plan.Loaded && plan.Point == "" {
		g := metric{overlay.Point{Name: "requests", Kind: overlay.Throughput}, true}
		if plan.Paced {
			g.Kind = overlay.Latency
		}
		return g, latest.Outside.Count > 0
	}
	for _, p := range seen.byPreference() {
		if plan.Point == "" || plan.Point == seen.name(p) || p.Kind == overlay.Latency && plan.Point == "latency:"+p.Name {
			return metric{Point: p}, true
		}
	}
	return metric{}, false
}

func (plan *Plan) noProgress(seen markers, waited time.Duration) error {
	names, after := seen.namesExcept(metric{outside: true}), figure.Duration(waited)
	switch {
	case plan.Point != "" && len(names) > 0:
		return exit.BadInputf("--point: no marker named %q was passed in %s, only %s%s", plan.Point, after, strings.Join(names, ", "), suggest.Hint(plan.Point, names))
	case plan.Point != "":
		return fmt.Errorf("%w in %s: --point names a marker, and the program passed none; call causal.Progress(%q) in it, or leave out --point", ErrNoProgress, after, plan.Point)
	case plan.Loaded:
		return fmt.Errorf("%w: no request succeeded in %s", ErrNoProgress, after)
	}
	return fmt.Errorf(`%w in %s; call causal.Progress("name") where the program finishes a unit of work, or give --load URL `+
		"for a server, or --bench NAME. A program that is slow to start needs a longer -d", ErrNoProgress, after)
}
