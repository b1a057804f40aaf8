// Package sim is a loop driver with a made-up network and clock. From a seed it splits, delays,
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

	now       loop.Time
	waitBegan loop.Time
	agenda    agenda
	sequence  int
	events    []loop.Event
	taken     []loop.Event
	woken     atomic.Bool
	listeners map[netip.AddrPort]*listener
	nextPort  uint16
	accepted  map[netip.AddrPort][]*socket
	silent    map[netip.AddrPort]bool
}

// New makes a network whose loop the caller drives with Run. The loop logs to log.
func New(seed uint64, log *slog.Logger) *Network {
	n := &Network{Rand: rand.New(rand.NewPCG(seed, 0)), now: 1, listeners: map[netip.AddrPort]*listener{}}
	n.accepted, n.silent = map[netip.AddrPort][]*socket{}, map[netip.AddrPort]bool{}
	driver := func() (loop.Driver, error) { return driver{n}, nil }
	n.Group, _ = loop.NewGroup(loop.Options{Loops: 1, Driver: driver, Log: log}) // only a driver can fail
	n.Loop = n.Group.Loops[0]
	return n
}

// Run turns the loop until d has passed on the made-up clock.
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
			s.transmit((*socket).breakOff)
			s.breakOff()
		}
	}
	delete(n.accepted, address)
}

// Blackhole leaves every attempt to connect to an address unanswered.
func (n *Network) Blackhole(address netip.AddrPort) { n.silent[address] = true }

// LiftBlackholes undoes every Blackhole.
func (n *Network) LiftBlackholes() { clear(n.silent) }

func (n *Network) chance(p float64) bool { return p > 0 && n.Rand.Float64() < p }

func (n *Network) upTo(d time.Duration) time.Duration {
	return time.Duration(n.Rand.Int64N(int64(d) + 1))
}

func (n *Network) at(due loop.Time, happen func()) {
	n.sequence++
	heap.Push(&n.agenda, happening{due, n.sequence, happen})
}

func (n *Network) soon(happen func()) { n.at(n.now.Add(n.upTo(n.Faults.Latency)), happen) }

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
		for len(d.agenda) > 0 && d.agenda[0].due <= d.now {
			heap.Pop(&d.agenda).(happening).happen()
		}
		if len(d.events) > 0 || d.woken.Load() || d.now >= deadline {
			break
		}
		d.now = deadline
		if len(d.agenda) > 0 {
			d.now = min(deadline, d.agenda[0].due)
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
		switch l := d.listeners[to.TCP]; {
		case s.closed, d.silent[to.TCP]:
		case l == nil:
			s.refused = true
			s.notify(loop.Broken)
		default:
			s.peer = &socket{network: d.Network, peer: s}
			l.backlog, d.accepted[to.TCP] = append(l.backlog, s.peer), append(d.accepted[to.TCP], s.peer)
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

// An agenda is a heap of what will happen, in order of time and then of planning.
type agenda []happening

type happening struct {
	due      loop.Time
	sequence int
	happen   func()
}

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(happening)) }

func (a agenda) Less(i, j int) bool {
	return a[i].due < a[j].due || a[i].due == a[j].due && a[i].sequence < a[j].sequence
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
