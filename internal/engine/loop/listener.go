package loop

import (
	"errors"
	"net/netip"
	"time"
)

const (
	acceptsPerTurn = 64
	acceptBackoff  = 50 * time.Millisecond
	acceptLogEvery = 10 * time.Second
)

// A Listener accepts on the first loop of its Group, and gives each connection to the least loaded one.
type Listener struct {
	group    *Group
	home     *Loop
	acceptor Acceptor
	serve    func(*Conn)
	slot     int32
	timer    Timer
	nextLog  Time
	knocked  bool // a connection came before Serve
}

// Listen opens a TCP port. serve is called on each connection's own loop, and must Handle it.
func (g *Group) Listen(address string, serve func(*Conn)) (*Listener, error) {
	ln, err := g.Bind(address)
	if err != nil {
		return nil, err
	}
	ln.Serve(serve)
	return ln, nil
}

// Bind is the half of Listen that takes the port, and can fail. Connections wait until Serve.
func (g *Group) Bind(address string) (*Listener, error) {
	home := g.Loops[0]
	acceptor, err := home.driver.Listen(address)
	if err != nil {
		return nil, err
	}
	ln := &Listener{group: g, home: home, acceptor: acceptor}
	ln.timer.Init(home, ln.accept)
	ln.timer.Punctual()
	err = ErrStopped
	g.on(g.Loops[:1], func(l *Loop) { ln.slot, err = l.watch(acceptor, ln) })
	if err != nil {
		acceptor.Close(false)
		return nil, err
	}
	return ln, nil
}

// Serve is the other half.
func (ln *Listener) Serve(serve func(*Conn)) {
	ln.group.on(ln.group.Loops[:1], func(*Loop) {
		ln.serve = serve
		if ln.knocked {
			ln.accept()
		}
	})
}

// Address is where the listener was bound.
func (ln *Listener) Address() netip.AddrPort { return ln.acceptor.Address() }

// Close takes in the connections that were waiting, and frees the port. Never call it on a loop.
func (ln *Listener) Close() {
	ln.group.on(ln.group.Loops[:1], func(*Loop) {
		for i := 0; ln.slot != 0 && ln.serve != nil && i < 4096 && ln.acceptOne() == nil; i++ {
			continue
		}
		ln.evict()
	})
}

func (ln *Listener) evict() {
	if ln.slot != 0 {
		ln.timer.Release()
		ln.home.vacate(ln.slot)
		ln.acceptor.Close(false)
		ln.slot = 0
	}
}

func (ln *Listener) onEvent(Readiness) {
	if ln.serve == nil {
		ln.knocked = true
	} else if !ln.timer.Pending() {
		ln.accept()
	}
}

func (ln *Listener) accept() {
	if ln.home.meter.exhausted {
		ln.timer.Set(acceptBackoff)
		return
	}
	for range acceptsPerTurn {
		switch err := ln.acceptOne(); {
		case err == nil:
		case errors.Is(err, ErrWouldBlock):
			return
		default: // out of descriptors or memory: trying again at once would spin
			if ln.home.now >= ln.nextLog {
				ln.nextLog = ln.home.now.Add(acceptLogEvery)
				ln.home.log.Warn("new connections must wait", "listener", ln.Address(), "error", err)
			}
			ln.timer.Set(acceptBackoff)
			return
		}
	}
	ln.timer.Set(time.Nanosecond) // the next turn
}

func (ln *Listener) acceptOne() error {
	socket, remote, err := ln.acceptor.Accept()
	if err != nil {
		return err
	}
	l := ln.group.leastLoaded(ln.home)
	l.accepted.Add(1)
	if l == ln.home {
		l.adopt(socket, remote, ln.serve)
	} else if !l.Post(func() { l.adopt(socket, remote, ln.serve) }) {
		socket.Close(true)
	}
	return nil
}

func (l *Loop) adopt(socket Socket, remote netip.AddrPort, serve func(*Conn)) {
	c := &Conn{loop: l, socket: socket, remote: remote, inbound: true, phase: open, writable: true}
	var err error
	c.slot, err = l.watch(socket, c)
	if err != nil {
		c.release(true)
		return
	}
	l.protect(c, serve)
}
