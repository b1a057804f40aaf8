package grpcpool

import (
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
)

// busyThreshold is how many calls at once count as saturating a connection. Fewer are
// better off together, where they share system calls.
const busyThreshold = 6

// A stateCounts counts the active members by state.
type stateCounts struct {
	ready, connecting, broken int
	limit                     int64 // the fewest streams that a ready member allows
	free                      int64 // the unused streams of the ready members
}

func (p *Pool) countStates() stateCounts {
	c := stateCounts{limit: unlimited}
	for _, m := range p.active() {
		switch m.getState() {
		case connectivity.Ready:
			c.ready++
			c.free += max(0, m.limit.Load()-m.busy.Load())
			c.limit = min(c.limit, m.limit.Load())
		case connectivity.Idle, connectivity.Connecting:
			c.connecting++
		case connectivity.TransientFailure:
			c.broken++
		}
	}
	return c
}

// mayGrow asks for more only of a server that takes most connections.
func (p *Pool) mayGrow(c stateCounts) bool {
	return c.ready > 0 && c.broken <= c.ready && len(p.active()) < p.maxSize
}

// needsMore reports whether the waiting calls need another member, and may have it.
// It asks for a quarter more, since the last free streams are slow to find.
func (p *Pool) needsMore() bool {
	c, waiting := p.countStates(), p.waiting.Load()
	return p.mayGrow(c) && c.free+int64(c.connecting)*c.limit < waiting+waiting/4
}

// growForWaiters grows the pool to fit the waiting calls. It returns false if a member
// could not be made.
func (p *Pool) growForWaiters() bool {
	if !p.needsMore() {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.needsMore() {
		grew := p.grow()
		if !grew {
			return false
		}
	}
	return true
}

// growIfBusy adds one member to a crowded pool, without making the caller wait.
func (p *Pool) growIfBusy() {
	if p.countStates().ready < len(p.active()) || !p.mu.TryLock() {
		return
	}
	defer p.mu.Unlock()
	if n := len(p.active()); n < p.maxSizeForLoad && p.countStates().ready == n {
		p.grow()
	}
}

// grow brings back a retired member or connects a new one. p.mu is held.
func (p *Pool) grow() bool {
	if p.isClosed() {
		return false
	}
	if n := len(p.retired); n > 0 {
		p.activate(p.retired[n-1])
		p.retired = slices.Delete(p.retired, n-1, n)
		p.notifyWaiters()
		return true
	}
	m, err := p.add()
	if err != nil {
		return false // the members that exist carry the calls
	}
	m.conn.Connect()
	return true
}

// add makes a new, idle member. p.mu is held, or the pool is not yet shared.
func (p *Pool) add() (*member, error) {
	m := new(member)
	m.limit.Store(unlimited)
	var err error
	m.conn, err = grpc.NewClient(p.target, append(slices.Clip(p.dialOptions), p.credentials(m))...)
	if err != nil {
		return nil, err
	}
	p.activate(m)
	p.tasks.Go(func() { m.watch(p.notifyWaiters) })
	return m, nil
}

func (p *Pool) activate(m *member) {
	m.retired.Store(false)
	p.members.Store(new(append(slices.Clip(p.active()), m)))
}

// notifyWaiters makes the waiting calls look again.
func (p *Pool) notifyWaiters() {
	close(*p.changed.Swap(new(make(chan struct{}))))
}

func (p *Pool) shrinkUntilClosed() {
	ticker := time.NewTicker(p.shrinkEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			closeAll(p.shrink())
		case <-p.closed:
			return
		}
	}
}

// shrink retires the members that the last period's load did not need, and
// returns the retired ones that have no calls left.
func (p *Pool) shrink() (drained []*member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := p.needed()
	var kept []*member
	for _, m := range p.active() {
		working := m.getState() != connectivity.TransientFailure
		if m != p.first && (wanted <= 0 || !working) {
			m.retired.Store(true)
			p.retired = append(p.retired, m)
			continue
		}
		kept = append(kept, m)
		if working {
			wanted--
		}
	}
	p.members.Store(&kept)
	p.retired = slices.DeleteFunc(p.retired, func(m *member) bool {
		if !m.busy.CompareAndSwap(0, closing) {
			return false
		}
		drained = append(drained, m)
		return true
	})
	return drained
}

// needed returns how many members the peak since the last call of it asks for.
// Half of busyThreshold is enough to keep a member, so that steady load does not make
// the pool close and open one by turns.
func (p *Pool) needed() int {
	var peak int64
	for _, m := range p.active() {
		peak += m.peak.Swap(m.busy.Load())
	}
	membersFor := func(each int64) int { return int((peak + each - 1) / each) }
	return max(1, membersFor(p.countStates().limit), min(membersFor(busyThreshold/2), p.maxSizeForLoad))
}
