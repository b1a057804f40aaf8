package recent

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// A gateway is one loop's Store with the bars of its routes.
type gateway struct {
	Store
	bars    map[string]*Bar
	now     loop.Time
	request record.Request
}

func newGateway() *gateway { return &gateway{bars: map[string]*Bar{}, now: loop.Time(time.Hour)} }

func (g *gateway) serve(route string, status int, took time.Duration) {
	if g.bars[route] == nil {
		g.bars[route] = new(Bar)
	}
	g.now = g.now.Add(time.Microsecond)
	g.request = record.Request{Route: route, Status: status, Began: g.now.Add(-took), Ended: g.now}
	g.Offer(&g.request, g.bars[route])
}

func (g *gateway) samples() *Samples {
	var s Samples
	s.Add(&g.Store, g.now)
	return &s
}

func hasRoute(samples []Sample, route string) bool {
	return slices.ContainsFunc(samples, func(s Sample) bool { return s.Route == route })
}

func TestSamplesLastAMinuteUnderAFloodAndThenLeave(t *testing.T) {
	for offset := range 15 {
		g := newGateway()
		g.now = g.now.Add(time.Duration(offset) * time.Second)
		g.serve("rare", 502, 50*time.Millisecond)
		for range 59 {
			g.now = g.now.Add(time.Second)
			for i := range 200 {
				g.serve("flood", 503, time.Second+time.Duration(i))
			}
		}
		s := g.samples()
		if !hasRoute(s.Slowest(Filter{}, 100), "rare") || !hasRoute(s.Failed(Filter{}, 100), "rare") {
			t.Errorf("offset %d: the rare route's samples are gone", offset)
		}
		g.now = g.now.Add(76 * time.Second)
		g.serve("flood", 200, time.Millisecond)
		s = g.samples()
		if slowest, failed := s.Slowest(Filter{}, 100), s.Failed(Filter{}, 100); len(slowest) != 1 || len(failed) != 0 {
			t.Errorf("offset %d: later there are %d slowest and %d failed", offset, len(slowest), len(failed))
		}
	}
}

func TestSlowestAreKeptInBoundedRoom(t *testing.T) {
	for _, routes := range []int{1, 3, 5000} {
		random := rand.New(rand.NewPCG(1, uint64(routes)))
		g := newGateway()
		var all []time.Duration
		for range 50000 {
			took := time.Duration(random.ExpFloat64() * float64(time.Millisecond))
			all = append(all, took)
			g.serve(fmt.Sprint(random.IntN(routes)), 500, took)
		}
		slices.Sort(all)
		slices.Reverse(all)
		s := g.samples()
		for i, sample := range s.Slowest(Filter{}, 100)[:10] {
			if sample.Latency() != all[i] {
				t.Errorf("%d routes: number %d took %v, want %v", routes, i+1, sample.Latency(), all[i])
			}
		}
		if len(s.slowest) != periodSamples || len(s.failed) != periodSamples || len(g.spare) > periodSamples {
			t.Errorf("%d routes: %d slowest, %d failed and %d spare", routes, len(s.slowest), len(s.failed), len(g.spare))
		}
	}
}

func TestAFullStoreAllocatesNothing(t *testing.T) {
	g := newGateway()
	var took time.Duration
	minutes := func() {
		for range 2000 {
			g.now = g.now.Add(100 * time.Millisecond)
			took += time.Microsecond
			g.serve("a", 500, took)
		}
	}
	if n := testing.AllocsPerRun(3, minutes); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
