package conn

import (
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// maxUnwanted is how much of a request's body is read and dropped, after its reply, to keep the connection.
	maxUnwanted = 64 << 10
	// drainGrace lets an idle client send the request that it may be about to, before a drain closes on it.
	drainGrace = 500 * time.Millisecond
	// probeEvery paces the search for a client that has gone; see probe.
	probeEvery = 250 * time.Millisecond
)

// An h1Server is the server side of an HTTP/1.1 connection. It serves one exchange at a time. This file
// reads the request, h1reply.go writes the reply, and h1close.go has the ways in which a connection ends.
type h1Server struct {
	h1Link
	tenancy tenancy
	server  *Server
	client  Peer

	eofMark  int64 // how much had been written when the client's input ended
	unwanted int32
	probed   uint8 // bytes of h1.ReplyStart that were sent ahead

	busy, inHead, served, sawEOF bool
	request                      h1Request
}

// An h1Request is what the server side remembers of the present exchange.
type h1Request struct {
	isHEAD, old, wantsTrailers bool
	awaitsContinue, upgrades   bool
	saidClose                  bool // and so will send nothing after this request
	last                       bool
	replying                   bool // the final head was written
}

func newH1Server(server *Server, sock *loop.Conn, client netip.AddrPort) *h1Server {
	c := &h1Server{server: server, client: Peer{Address: client}, inHead: true}
	c.sock = sock
	c.local = server.Local
	c.side = c
	sock.Unshared(true)
	return c
}

func (c *h1Server) OnOpen() {
	c.client.TLS = c.sock.TLS()
	c.sock.SetTimeout(c.server.Timeouts.Head)
	if c.client.TLS != nil && c.client.TLS.NegotiatedProtocol == alpnH2 {
		c.becomeH2()
	}
}

// becomeH2 hands over a connection on which nothing has been read.
func (c *h1Server) becomeH2() {
	c.end()
	c.sock.Unshared(false)
	startH2Server(c.server, c.sock, c.client)
}

func (c *h1Server) OnData(p []byte) (used int) {
	if !c.served && c.server.TLS == nil && hasH2Preface(p) {
		c.becomeH2()
		return 0
	}
	for used < len(p) && !c.closed {
		var n int
		var err *h1.Error
		switch {
		case c.busy && c.readDone:
			c.sock.SetTimeout(probeEvery) // the pause hides OnEOF
			fallthrough
		case !c.busy && c.sock.Full():
			c.sock.Pause() // a pipelined request waits for the reply before it to leave
		case c.busy:
			n, err = c.readRequestBody(p[used:])
		default:
			n, err = c.readRequest(p[used:])
		}
		if err != nil {
			c.refuse(message.Fault{Cause: err.Cause, Err: err}, err.Reason)
		}
		if n == 0 {
			break
		}
		used += n
	}
	return used
}

func (c *h1Server) readRequest(p []byte) (int, *h1.Error) {
	h := &c.local.decoded
	used, found, err := c.decoder.ReadRequest(p, h)
	if !found {
		if used == 0 && !c.inHead { // the time runs from the first byte, so dribbling gains nothing
			c.inHead = true
			c.sock.SetTimeout(c.server.Timeouts.Head)
		}
		return used, err
	}
	end := !c.decoder.InBody()
	c.request = h1Request{
		isHEAD: h.IsHEAD(), old: h.Version == message.HTTP10, wantsTrailers: h.AcceptsTrailers, upgrades: len(h.Upgrade) > 0,
		awaitsContinue: !end && message.Find(h.Fields, message.Expect) != nil, saidClose: h.Close, last: h.Close,
	}
	c.busy = true
	c.inHead = false
	c.served = true
	c.readDone = end
	c.writeDone = false
	c.unwanted = 0
	c.sock.ClearTimeout()
	c.peer = c.server.Handler.Open(c, &c.client)
	c.peer.Head(h, end)
	return used, nil
}

func (c *h1Server) readRequestBody(p []byte) (int, *h1.Error) {
	c.request.awaitsContinue = false
	if c.peer != nil {
		return c.readBody(p)
	}
	used, err := c.readBody(p)
	c.unwanted += int32(used)
	if c.unwanted > maxUnwanted && c.busy {
		c.hangUp()
	}
	return used, err
}
