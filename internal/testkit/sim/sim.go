// Package sim is a loop driver with a simulated network and clock. From a seed it splits, delays,
// stalls and resets connections, so the real engine can be run through hours of trouble in
// milliseconds, and the same way again.
package sim

import (
	"container/heap"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// Faults say how badly the network behaves. The zero value is a perfect network. Chances are from
// 0 to 1, for each write.
type Faults struct {
	Latency    time.Duration // the longest delay of a segment
	Window     int           // bytes under way or unread in each direction; 64 KiB unless set
	Split      float64       // the bytes arrive in two segments
	ShortWrite float64       // only some of the bytes are taken
	Stall      float64       // the direction stops for up to StallTime
	StallTime  time.Duration
	Reset      float64       // both ends see a reset
	Cut        float64       // some bytes arrive and then an orderly end, as when a process dies
	WorkTime   time.Duration // the longest that the work of one Loop.Go takes
}

// A Network is one loop and everything that it can connect to.
type Network struct {
	Group *loop.Group
	Loop  *loop.Loop
	// Faults may be changed at any time.
	Faults Faults
	// Rand is the seeded source behind every fault, and tests may draw on it too.
	Rand *rand.Rand
	// OnSettle, if set, is called before the loop waits and before it runs posted functions. A test that
	// has goroutines of its own waits there until they are blocked.
	OnSettle func()

	now        loop.Time
	waitBegan  loop.Time
	schedule   schedule
	sequence   int
	events     []loop.Event
	taken      []loop.Event
	woken      atomic.Bool
	listeners  map[netip.AddrPort]*listener
	nextPort   uint16
	accepted   map[netip.AddrPort][]*socket
	blackholes map[netip.AddrPort]bool
}

// New makes a network whose loop the caller drives with Run. The loop logs to log.
func New(seed uint64, log *slog.Logger) *Network {
	n := &Network{
		Rand:       rand.New(rand.NewPCG(seed, 0)),
		now:        1,
		listeners:  map[netip.AddrPort]*listener{},
		accepted:   map[netip.AddrPort][]*socket{},
		blackholes: map[netip.AddrPort]bool{},
	}
	driver := func() (loop.Driver, error) { return driver{n}, nil }
	n.Group, _ = loop.NewGroup(loop.Options{Loops: 1, Driver: driver, Log: log}) // only a driver can fail
	n.Loop = n.Group.Loops[0]
	return n
}

// Run turns the loop until d has passed on the simulated clock.
func (n *Network) Run(d time.Duration) {
	for end := n.now.Add(d); n.now < end; {
		n.Loop.Turn(end)
	}
}

// After runs f between two turns of the loop, once d has passed on the simulated clock.
func (n *Network) After(d time.Duration, f func()) { n.at(n.now.Add(d), f) }

// Crash resets every connection that was made to an address.
func (n *Network) Crash(address netip.AddrPort) {
	for _, s := range n.accepted[address] {
		if !s.closed {
			s.transmit((*socket).reset)
			s.reset()
		}
	}
	delete(n.accepted, address)
}

// Blackhole leaves every attempt to connect to an address unanswered.
func (n *Network) Blackhole(address netip.AddrPort) { n.blackholes[address] = true }

// LiftBlackholes undoes every Blackhole.
func (n *Network) LiftBlackholes() { clear(n.blackholes) }

func (n *Network) chance(p float64) bool { return p > 0 && n.Rand.Float64() < p }

func (n *Network) upTo(d time.Duration) time.Duration {
	return time.Duration(n.Rand.Int64N(int64(d) + 1))
}

func (n *Network) at(due loop.Time, run func()) {
	n.sequence++
	heap.Push(&n.schedule, action{due, n.sequence, run})
}

func (n *Network) soon(run func()) { n.at(n.now.Add(n.upTo(n.Faults.Latency)), run) }

type driver struct{ *Network }

func (d driver) Now() loop.Time       { return d.now }
func (d driver) WaitBegan() loop.Time { return d.waitBegan }
func (d driver) Wake()                { d.woken.Store(true) }
func (d driver) Close()               {}

// Go runs work on the loop's own goroutine, after a random delay. So work must not wait for anything.
func (d driver) Go(work func()) { d.After(d.upTo(d.Faults.WorkTime), work) }

func (d driver) Settle() {
	if d.OnSettle != nil {
		d.OnSettle()
	}
}

// Wait jumps the clock to the next thing that happens. Each turn takes a microsecond.
func (d driver) Wait(deadline loop.Time, _ loop.Hold) []loop.Event {
	d.Settle()
	d.waitBegan = d.now
	d.now = d.now.Add(time.Microsecond)
	for {
		for len(d.schedule) > 0 && d.schedule[0].due <= d.now {
			heap.Pop(&d.schedule).(action).run()
		}
		if len(d.events) > 0 || d.woken.Load() || d.now >= deadline {
			break
		}
		d.now = deadline
		if len(d.schedule) > 0 {
			d.now = min(deadline, d.schedule[0].due)
		}
	}
	d.woken.Store(false)
	d.taken, d.events = d.events, d.taken[:0]
	return d.taken
}

func (d driver) Watch(source loop.Source, token loop.Token) error {
	switch s := source.(type) {
	case *socket:
		s.token = token
		s.notify(s.missed)
	case *listener:
		s.token = token
	}
	return nil
}

func (d driver) Listen(address string) (loop.Acceptor, error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	if at.Port() == 0 {
		at = d.newPort(at.Addr())
	}
	if d.listeners[at] != nil {
		return nil, syscall.EADDRINUSE
	}
	d.listeners[at] = &listener{network: d.Network, address: at}
	return d.listeners[at], nil
}

func (n *Network) newPort(host netip.Addr) netip.AddrPort {
	n.nextPort++
	return netip.AddrPortFrom(host, 32768|n.nextPort)
}

func (d driver) Connect(to loop.Address) (loop.Socket, error) {
	s := &socket{network: d.Network, address: d.newPort(netip.AddrFrom4([4]byte{127, 0, 0, 1}))}
	d.soon(func() {
		l := d.listeners[to.TCP]
		switch {
		case s.closed, d.blackholes[to.TCP]:
		case l == nil:
			s.refused = true
			s.notify(loop.Broken)
		default:
			s.peer = &socket{network: d.Network, peer: s}
			l.backlog = append(l.backlog, s.peer)
			d.accepted[to.TCP] = append(d.accepted[to.TCP], s.peer)
			d.events = append(d.events, loop.Event{Token: l.token, Ready: loop.Readable})
			s.notify(loop.Writable)
		}
	})
	return s, nil
}

type listener struct {
	network *Network
	address netip.AddrPort
	token   loop.Token
	backlog []*socket
}

func (l *listener) Address() netip.AddrPort { return l.address }

func (l *listener) Accept() (loop.Socket, netip.AddrPort, error) {
	if len(l.backlog) == 0 {
		return nil, netip.AddrPort{}, loop.ErrWouldBlock
	}
	s := l.backlog[0]
	l.backlog = l.backlog[1:]
	return s, s.peer.address, nil
}

func (l *listener) Close(bool) {
	delete(l.network.listeners, l.address)
	for _, s := range l.backlog {
		s.Close(true)
	}
}

// A schedule is a heap of future actions, ordered by time and then by when they were added.
type schedule []action

type action struct {
	due      loop.Time
	sequence int
	run      func()
}

func (a schedule) Len() int      { return len(a) }
func (a schedule) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *schedule) Push(x any)   { *a = append(*a, x.(action)) }

func (a schedule) Less(i, j int) bool {
	return a[i].due < a[j].due || a[i].due == a[j].due && a[i].sequence < a[j].sequence
}

func (a *schedule) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
