package simulation

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A server is a backend that speaks HTTP/1.1 and HTTP/2, and does what each call's script says.
type server struct {
	*world
	address netip.AddrPort
	idle    time.Duration
	port    *loop.Listener
	current *conn.Server
}

func (s *server) listen() {
	s.renew()
	var err error
	s.port, err = s.Group.Listen(s.address.String(), func(c *loop.Conn) { s.current.Serve(c) })
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) renew() {
	s.current = &conn.Server{Local: s.local, Handler: s, Timeouts: conn.ServerTimeouts{Head: time.Hour, Idle: s.idle}}
}

// drain sends its connections away in good order, with GOAWAY in HTTP/2, and goes on taking new ones.
func (s *server) drain() {
	s.note("server %v drains", s.address)
	s.current.Drain()
	s.renew()
}

// restart resets every connection, and refuses new ones for a while.
func (s *server) restart(down time.Duration) {
	s.note("server %v crashes", s.address)
	s.port.Close()
	s.Crash(s.address)
	s.after(down, s.listen)
}

func (s *server) Open(client conn.Stream, _ *conn.Peer) conn.Stream {
	return &answer{party: party{world: s.world, other: client}}
}

func (s *server) Refused(cause message.Cause) {
	if s.Faults.Cut == 0 && cause != message.ClientStalled {
		s.failf("server %v refused what the gateway sent: %v", s.address, cause)
	}
}

// An answer is a server's end of a call.
type answer struct{ party }

func (a *answer) Head(h *message.Head, end bool) {
	id, _ := strconv.Atoi(fieldValue(h.Fields, callField))
	c := a.calls[id]
	a.checkRequest(c, string(h.Method), string(h.Authority), string(h.Target), func(name string) string { return fieldValue(h.Fields, name) })
	a.process(c)
	c.serving++
	a.init(a.world, c, &c.reply, &c.request)
	a.onEnd, a.onOver = a.replyLater, func() { c.serving-- }
	a.resetAfter(c.breakOff, message.Internal)
	if c.hints {
		a.other.Head(&message.Head{Status: 103, Length: message.UnknownLength, Fields: c.label()}, false)
	}
	if c.expects && !c.route.buffered {
		a.other.Head(&message.Head{Status: 100, Length: message.UnknownLength, Fields: c.label()}, false)
	}
	if c.early || c.tunnel {
		a.onEnd = func() {}
		a.replyLater()
	}
	if end && !c.tunnel {
		a.Data(nil, true)
	}
}

func (a *answer) replyLater() {
	if !a.call.never {
		a.after(a.call.delay, a.reply)
	}
}

func (a *answer) reply() {
	h := &message.Head{Status: 200, Fields: []message.Field{message.NewField("content-type", "text/plain")}}
	if a.call.tunnel {
		h.Status, h.Upgrade = 101, []byte("noise")
	} else if a.call.flaky && a.call.processed == 1 {
		h.Status = 503
	}
	if !a.over && a.sendHead(h) {
		a.sender.Set(a.out.pause)
	}
	if a.call.declines {
		a.after(time.Millisecond, func() {
			if a.wroteEnd {
				a.reset(message.Finished)
			}
		})
	}
}
