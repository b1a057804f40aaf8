package loop

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// portable is the driver for any system: goroutines block on package net, and report as events.
type portable struct {
	signal    chan struct{}
	timer     *time.Timer
	reserve   reserve
	waitBegan Time

	mu      sync.Mutex
	pending []Event
	taken   []Event
}

// Portable makes a driver that needs only package net.
func Portable() (Driver, error) {
	p := &portable{signal: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	p.reserve.refill()
	return p, nil
}

func (p *portable) Now() Time       { return Clock() }
func (p *portable) WaitBegan() Time { return p.waitBegan }
func (p *portable) Wake()           { trySignal(p.signal) }

func (p *portable) Close() {
	p.timer.Stop()
	p.reserve.close()
}

// trySignal sends on c, unless a signal is already waiting there.
func trySignal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (p *portable) Wait(deadline Time, _ Hold) []Event {
	p.waitBegan = Clock()
	if wait := deadline.Sub(p.waitBegan); wait > 0 {
		p.timer.Reset(wait)
		select {
		case <-p.signal:
		case <-p.timer.C:
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken, p.pending = p.pending, p.taken[:0]
	return p.taken
}

// A notifier reports the events of one source.
type notifier func(Readiness)

func (p *portable) Watch(source Source, token Token) error {
	source.(interface{ start(notifier) }).start(func(ready Readiness) {
		p.mu.Lock()
		p.pending = append(p.pending, Event{token, ready})
		p.mu.Unlock()
		p.Wake()
	})
	return nil
}

func (p *portable) Connect(to Address) (Socket, error) {
	s := newPortableSocket(nil)
	s.target, s.reserve = to, &p.reserve
	return s, nil
}

func (p *portable) Listen(address string) (Acceptor, error) {
	listener, err := listenTCP(address)
	if err != nil {
		return nil, err
	}
	return p.acceptOn(listener)
}

func (p *portable) acceptOn(listener *net.TCPListener) (Acceptor, error) {
	return &portableAcceptor{listener: listener, reserve: &p.reserve, accepted: make(chan accepted, 1)}, nil
}

// SplitNetwork reads the tcp4/ or tcp6/ that limits an address to one version of IP.
func SplitNetwork(address string) (network, hostPort string) {
	network, hostPort, _ = strings.Cut(address, "/")
	if network == "tcp4" || network == "tcp6" {
		return network, hostPort
	}
	return "tcp", address
}

func listenTCP(address string) (*net.TCPListener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // it makes each accept slower, and cannot always splice
	network, address := SplitNetwork(address)
	listener, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

func addrPort(addr net.Addr) netip.AddrPort { return canonicalAddress(addr.(*net.TCPAddr).AddrPort()) }

type portableAcceptor struct {
	listener *net.TCPListener
	reserve  *reserve
	accepted chan accepted
	started  bool
}

type accepted struct {
	conn net.Conn
	err  error
}

func (a *portableAcceptor) start(notify notifier) {
	a.started = true
	go func() {
		for {
			a.reserve.refill()
			conn, err := a.listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				break
			}
			a.accepted <- accepted{conn, err}
			notify(Readable)
		}
		close(a.accepted)
	}()
}

func (a *portableAcceptor) Address() netip.AddrPort { return addrPort(a.listener.Addr()) }

func (a *portableAcceptor) duplicate() (*net.TCPListener, error) { return Duplicate(a.listener) }

// stop closes the socket, and leaves to Accept the connections that the goroutine has already taken.
func (a *portableAcceptor) stop() {
	_ = a.listener.Close()
	var taken []accepted
	for next := range a.accepted {
		taken = append(taken, next)
	}
	a.accepted = make(chan accepted, len(taken))
	for _, next := range taken {
		a.accepted <- next
	}
	close(a.accepted)
}

func (a *portableAcceptor) Accept() (Socket, netip.AddrPort, error) {
	select {
	case next, open := <-a.accepted:
		if !open {
			return nil, netip.AddrPort{}, net.ErrClosed
		}
		if next.err != nil {
			return nil, netip.AddrPort{}, next.err
		}
		return newPortableSocket(next.conn), addrPort(next.conn.RemoteAddr()), nil
	default:
		return nil, netip.AddrPort{}, ErrWouldBlock
	}
}

func (a *portableAcceptor) Close(bool) {
	_ = a.listener.Close()
	if !a.started {
		return
	}
	go func() {
		for left := range a.accepted {
			if left.conn != nil {
				_ = left.conn.Close()
			}
		}
	}()
}
