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
	group      *Group
	home       *Loop // the one that accepts
	acceptor   Acceptor
	serve      func(*Conn)
	slot       int32
	timer      Timer
	nextLog    Time
	hasBacklog bool // a connection arrived before Serve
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
	acceptor, err := g.Loops[0].driver.Listen(address)
	if err != nil {
		return nil, err
	}
	return g.newListener(acceptor)
}

func (g *Group) newListener(acceptor Acceptor) (*Listener, error) {
	home := g.Loops[0]
	ln := &Listener{group: g, home: home, acceptor: acceptor}
	ln.timer.Init(home, ln.accept)
	ln.timer.NotATimeout()
	err := ErrStopped
	g.on(g.Loops[:1], func(l *Loop) { ln.slot, err = l.register(acceptor, ln) })
	if err != nil {
		acceptor.Close(false)
		return nil, err
	}
	return ln, nil
}

// Serve starts accepting on a listener from Bind.
func (ln *Listener) Serve(serve func(*Conn)) {
	ln.group.on(ln.group.Loops[:1], func(*Loop) {
		ln.serve = serve
		if ln.hasBacklog {
			ln.accept()
		}
	})
}

// Address is where the listener was bound.
func (ln *Listener) Address() netip.AddrPort { return ln.acceptor.Address() }

// Close accepts the connections that were waiting, and frees the port. Never call it on a loop.
func (ln *Listener) Close() {
	ln.group.on(ln.group.Loops[:1], func(*Loop) {
		if ln.slot != 0 && ln.serve != nil {
			ln.acceptBacklog()
		}
		ln.forceClose()
	})
}

func (ln *Listener) acceptBacklog() {
	if a, ok := ln.acceptor.(*portableAcceptor); ok {
		a.stop()
	}
	const maxBacklog = 4096
	for range maxBacklog {
		if err := ln.acceptOne(); err != nil {
			return
		}
	}
}

func (ln *Listener) forceClose() {
	if ln.slot != 0 {
		ln.timer.Release()
		ln.home.freeSlot(ln.slot)
		ln.acceptor.Close(false)
		ln.slot = 0
	}
}

func (ln *Listener) onEvent(Readiness) {
	if ln.serve == nil {
		ln.hasBacklog = true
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
		err := ln.acceptOne()
		switch {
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
		return nil
	}
	posted := l.Post(func() { l.adopt(socket, remote, ln.serve) })
	if !posted {
		socket.Close(true)
	}
	return nil
}

// adopt makes an accepted socket one of the loop's connections.
func (l *Loop) adopt(socket Socket, remote netip.AddrPort, serve func(*Conn)) {
	c := &Conn{loop: l, socket: socket, remote: remote, inbound: true, phase: open, writable: true}
	var err error
	c.slot, err = l.register(socket, c)
	if err != nil {
		c.release(true)
		return
	}
	l.stepRecovering(c, serve)
}
