// Package recent keeps samples of the slowest and of the failed requests of the last minute, in bounded memory.
//
// Each period of time has room of its own, so a burst cannot push out what came before it. Within a period,
// samples are grouped by route, and a group pays more for each further one, so a flood cannot push out the rest.
package recent

import (
	"cmp"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const (
	periodLength = 15 * time.Second
	// periodCount is enough for a minute, and the period that is still filling.
	periodCount = int64(time.Minute/periodLength) + 1
	// periodSamples bounds one list's samples of one period on one loop.
	periodSamples = 64
	// maxText is where a client's text is cut in a sample.
	maxText = 256
)

// A Store holds the samples of one loop. The zero Store is ready.
type Store struct {
	slowest, failed [periodCount]period
	spare           []*record.Request
}

// A Bar is the latency that a route's request must exceed to be among the slowest. Each route has one on each loop.
type Bar struct {
	latency time.Duration
	expires loop.Time
}

// Admits reports whether a request that ends now may be among the slowest.
func (b *Bar) Admits(latency time.Duration, now loop.Time) bool {
	return latency > b.latency || now >= b.expires
}

// A period holds one list's samples of the requests that ended in one stretch of time.
type period struct {
	number int64
	size   int
	groups []group // none is empty
}

// A group holds samples that say much the same: the slowest first, or the failed in the order that they came.
type group struct {
	key     groupKey
	samples []*record.Request
}

// A groupKey has only the route for the slowest.
type groupKey struct {
	route, server string
	status        int
	cause         message.Cause
	grpcCode      message.GRPCCode
}

// routeOf lets a listener stand in as the route of its frames, TCP connections and unrouted requests.
func routeOf(r *record.Request) string { return cmp.Or(r.Route, r.Listener) }

func failureKey(r *record.Request) groupKey {
	return groupKey{routeOf(r), r.Server(), r.Status, r.Cause, r.GRPCCode}
}

func periodOf(t loop.Time) int64 { return int64(t) / int64(periodLength) }

// Offer keeps a copy of a finished request if it failed, or is among the slowest.
func (s *Store) Offer(r *record.Request, bar *Bar) {
	if bar.Admits(r.Latency(), r.Ended) {
		s.offerSlow(r, bar)
	}
	if r.Failed() {
		s.addFailed(r)
	}
}

// slowWorth is what the sample of a rank in its group, counted from 1, is worth keeping.
func slowWorth(latency time.Duration, rank int) time.Duration {
	return latency / time.Duration(rank*rank)
}

func (g *group) last() *record.Request { return g.samples[len(g.samples)-1] }

func (g *group) leastWorth() time.Duration { return slowWorth(g.last().Latency(), len(g.samples)) }

func (s *Store) offerSlow(r *record.Request, bar *Bar) {
	p := s.periodFor(&s.slowest, r.Ended)
	*bar = Bar{latency: -1, expires: loop.Time((p.number + 1) * int64(periodLength))} // while there is room, even 0 passes
	key := groupKey{route: routeOf(r)}
	if p.size == periodSamples {
		cheapest := p.cheapest()
		bar.latency = p.barFor(key, cheapest.leastWorth())
		if r.Latency() <= bar.latency {
			return
		}
		s.remove(p, cheapest, len(cheapest.samples)-1)
	}
	g := p.groupFor(key)
	at := len(g.samples)
	for at > 0 && g.samples[at-1].Latency() < r.Latency() {
		at--
	}
	s.insert(p, g, at, r)
}

func (p *period) cheapest() *group {
	cheapest := &p.groups[0]
	for i := 1; i < len(p.groups); i++ {
		if g := &p.groups[i]; g.leastWorth() < cheapest.leastWorth() {
			cheapest = g
		}
	}
	return cheapest
}

// barFor is the latency above which a request beats a sample of its own group, or is worth more than price.
func (p *period) barFor(key groupKey, price time.Duration) time.Duration {
	g := p.find(key)
	if g == nil {
		return price
	}
	rank := time.Duration(len(g.samples) + 1)
	return min(g.last().Latency(), price*rank*rank)
}

// addFailed makes room in the middle of the largest group, which keeps how a flood began and how it stands.
func (s *Store) addFailed(r *record.Request) {
	p := s.periodFor(&s.failed, r.Ended)
	if p.size == periodSamples {
		largest := &p.groups[len(p.groups)-1] // of groups of one, the latest gives way
		for i := range p.groups {
			if len(p.groups[i].samples) > len(largest.samples) {
				largest = &p.groups[i]
			}
		}
		s.remove(p, largest, len(largest.samples)/2)
	}
	g := p.groupFor(failureKey(r))
	s.insert(p, g, len(g.samples), r)
}

// periodFor empties the oldest period when a new one begins.
func (s *Store) periodFor(list *[periodCount]period, now loop.Time) *period {
	number := periodOf(now)
	p := &list[number%periodCount]
	if p.number != number {
		for _, g := range p.groups {
			s.spare = append(s.spare, g.samples...)
		}
		*p = period{number: number, groups: p.groups[:0]}
	}
	return p
}

func (p *period) find(key groupKey) *group {
	for i := range p.groups {
		if p.groups[i].key == key {
			return &p.groups[i]
		}
	}
	return nil
}

// groupFor reuses the room of a former group for a new one.
func (p *period) groupFor(key groupKey) *group {
	if g := p.find(key); g != nil {
		return g
	}
	p.groups = slices.Grow(p.groups, 1)[:len(p.groups)+1]
	g := &p.groups[len(p.groups)-1]
	*g = group{key, slices.Grow(g.samples[:0], periodSamples)}
	return g
}

func (s *Store) insert(p *period, g *group, at int, r *record.Request) {
	if len(s.spare) == 0 {
		s.spare = slices.AppendSeq(s.spare, record.NewBatch(periodSamples))
	}
	sample := s.spare[len(s.spare)-1]
	s.spare = s.spare[:len(s.spare)-1]
	sample.CopyFrom(r, maxText)
	g.samples = slices.Insert(g.samples, at, sample)
	p.size++
}

func (s *Store) remove(p *period, g *group, at int) {
	s.spare = append(s.spare, g.samples[at])
	g.samples = slices.Delete(g.samples, at, at+1)
	p.size--
	if len(g.samples) == 0 {
		last := len(p.groups) - 1
		*g, p.groups[last] = p.groups[last], *g
		p.groups = p.groups[:last]
	}
}
