package cache

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"
)

// readAhead is how far a body that is not stored may get ahead of its fastest client.
const readAhead = 256 << 10

type flightState uint8

const (
	pending  flightState = iota // there is no response yet
	filling                     // the body is arriving
	complete                    // all of it has
	unshared                    // the response is for the leader alone
	failed                      // there is none, or it was cut
)

// progress is what has become of a flight.
type progress struct {
	state        flightState
	serverStatus int
	confirmed    bool // the body is that of the stale response
	fault        message.Fault
	trailers     []message.Field
	// size counts the body so far, and stored the start of it that is in the store. Once the body overflows that,
	// the bytes from tailStart on are in the flight's tail.
	size, stored, tailStart int64
	overflows               bool
}

// A flight is one response on its way to the clients of any loops. Its fetch writes to it, and its members read.
type flight struct {
	fill  *store.Fill
	shard *flightShard // nil unless it was listed
	key   string
	// users are its fetch and its members. The last closes the fill.
	users atomic.Int32
	// The fetch belongs to the loop home.
	home  *loop.Loop
	fetch *fetch

	// These are set before the state leaves pending.
	head          message.Head
	freshness     rules.Freshness
	vary, variant []byte

	mu      sync.Mutex
	latest  progress
	groups  []*group
	members int
	tail    []chunk
	paused  bool // the fetch waits for a member to catch up
}

// A chunk is a piece of the tail.
type chunk struct {
	offset int64
	data   []byte
}

// A group is the members of a flight on one loop, which one task wakes. Only that loop changes the list.
type group struct {
	loop    *loop.Loop
	members []*member
	posted  atomic.Bool
}

// A member is an exchange's place in a flight.
type member struct {
	flight   *flight
	group    *group
	index    int
	exchange *exchange // nil once it has left
	offset   int64     // in the body, of what it wants next
}

// newFlight counts the fetch as a user.
func (l *Local) newFlight(key store.Key) *flight {
	f := &flight{fill: l.store.Begin(key), home: l.loop}
	f.users.Store(1)
	return f
}

func (f *flight) release() {
	if f.users.Add(-1) == 0 {
		f.fill.Close()
	}
}

func (f *flight) join(x *exchange) *member {
	f.users.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.groups, func(g *group) bool { return g.loop == x.local.loop })
	if i < 0 {
		i = len(f.groups)
		f.groups = append(f.groups, &group{loop: x.local.loop})
	}
	g := f.groups[i]
	m := &member{flight: f, group: g, index: len(g.members), exchange: x}
	g.members = append(g.members, m)
	f.members++
	return m
}

func (m *member) leave() {
	f, g := m.flight, m.group
	m.exchange = nil
	f.mu.Lock()
	last := len(g.members) - 1
	g.members[m.index] = g.members[last]
	g.members[m.index].index = m.index
	g.members = slices.Delete(g.members, last, last+1)
	f.members--
	deserted := f.members == 0 && (f.latest.state == pending || f.latest.state == filling)
	f.mu.Unlock()
	if deserted {
		f.home.Post(func() { f.fetch.checkDeserted() })
	}
	f.release()
}

func (f *flight) isDeserted() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members == 0
}

func (f *flight) progress() progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest
}

// publish is for the fetch, which then calls wake.
func (f *flight) publish(p progress) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = p
}

// land publishes the last state, and is the fetch's last use of the flight.
func (f *flight) land(state flightState, p progress) {
	p.state = state
	f.unlist()
	f.publish(p)
	f.wake()
	f.release()
}

// wake has every member look at the flight. Those of the fetch's own loop do so before it returns.
func (f *flight) wake() {
	f.mu.Lock()
	groups := f.groups // which only grows
	f.mu.Unlock()
	var own *group
	for _, g := range groups {
		if g.loop == f.home {
			own = g
		} else if g.posted.CompareAndSwap(false, true) {
			g.loop.Post(g.wake)
		}
	}
	if own != nil {
		own.wake()
	}
}

func (g *group) wake() {
	g.posted.Store(false)
	var room [4]*member
	for _, m := range append(room[:0], g.members...) { // each may leave, or make others leave
		if m.exchange != nil {
			m.exchange.follow()
		}
	}
}

// read notes that the member wants the body from an offset on. It returns how much of that is in the store, and
// any bytes at the offset that are in the tail.
func (m *member) read(offset int64) (stored int64, tail []byte) {
	f := m.flight
	f.mu.Lock()
	m.offset = offset
	resumes := f.paused && f.latest.size-offset < readAhead/2
	if resumes {
		f.paused = false
	}
	stored = f.latest.stored
	if f.latest.overflows && offset >= f.latest.tailStart && offset < f.latest.size {
		i, exact := slices.BinarySearchFunc(f.tail, offset, func(c chunk, at int64) int { return cmp.Compare(c.offset, at) })
		if !exact {
			i--
		}
		tail = f.tail[i].data[offset-f.tail[i].offset:]
	}
	f.mu.Unlock()
	if resumes {
		f.home.Post(func() { f.fetch.resume() })
	}
	return stored, tail
}

// extendTail adds bytes that the store did not take, and brings p up to date. The tail keeps what some member still
// needs, up to a limit. The fetch goes at the pace of the fastest, and must pause if more is false.
func (f *flight) extendTail(p *progress, data []byte, limit int64) (more bool) {
	added := chunk{p.size, bytes.Clone(data)}
	p.size += int64(len(data))
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(data) > 0 {
		f.tail = append(f.tail, added)
	}
	slowest, fastest := int64(math.MaxInt64), int64(0)
	for _, g := range f.groups {
		for _, m := range g.members {
			fastest = max(fastest, m.offset)
			if wanted := max(m.offset, p.stored); wanted >= p.tailStart {
				slowest = min(slowest, wanted)
			}
		}
	}
	needed := max(slowest, min(fastest, p.size-limit))
	for len(f.tail) > 0 && f.tail[0].offset+int64(len(f.tail[0].data)) <= needed {
		p.tailStart += int64(len(f.tail[0].data))
		f.tail[0] = chunk{}
		f.tail = f.tail[1:]
	}
	f.latest = *p
	f.paused = f.paused || p.size-fastest >= readAhead
	return !f.paused
}
