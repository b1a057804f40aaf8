package conn

import (
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// maxUnwanted is how much of a request's body is read and dropped, after its response, to keep the connection.
	maxUnwanted = 64 << 10
	// drainGrace is how long a drain keeps an idle connection, since a request may be on its way.
	drainGrace = 500 * time.Millisecond
	// probeEvery is the interval between checks for a client that has gone; see probe.
	probeEvery = 250 * time.Millisecond
)

// An h1Server is the server side of an HTTP/1.1 connection. It serves one exchange at a time. This file
// reads the request, h1response.go writes the response, and h1close.go has the ways in which a connection ends.
type h1Server struct {
	h1Conn
	entry  listEntry
	server *Server
	peer   Peer

	state      h1ServerState
	request    h1Request
	sentWaiter SentWaiter // of the last response, or nil

	sawEOF   bool
	eofMark  int64 // how much had been written when the client's input ended
	unwanted int32 // bytes of the request's body that were discarded after its response
	probed   uint8 // bytes of h1.ResponseStart that were sent ahead; see probe
}

// An h1ServerState is where a connection is in its cycle of requests.
type h1ServerState uint8

const (
	h1New         h1ServerState = iota // no request's head has been read in full yet
	h1ReadingHead                      // a part of a later request's head has come
	h1Serving                          // the request or its response is under way
	h1Idle                             // between requests
)

func (c *h1Server) isServing() bool { return c.state == h1Serving }

// inHead reports whether the timeout for a request's head is running.
func (c *h1Server) inHead() bool { return c.state == h1New || c.state == h1ReadingHead }

// An h1Request is what the server side remembers of the present exchange.
type h1Request struct {
	isHEAD         bool
	isHTTP10       bool
	wantsTrailers  bool
	upgrades       bool
	awaitsContinue bool // it expects 100 Continue, and has neither had that nor sent any body
	saidClose      bool // it has Connection: close, so the client sends nothing after it
	closeAfter     bool // the connection closes after the response
	responding     bool // the final head was written
}

func newH1Server(server *Server, sock *loop.Conn, client netip.AddrPort) *h1Server {
	c := &h1Server{server: server, peer: Peer{Address: client}}
	c.sock = sock
	c.local = server.Local
	c.side = c
	sock.SetFlushEarly(true)
	return c
}

func (c *h1Server) OnOpen() {
	c.peer.TLS = c.sock.TLS()
	c.sock.SetTimeout(c.server.Timeouts.Head)
	if c.peer.TLS != nil && c.peer.TLS.NegotiatedProtocol == alpnH2 {
		c.becomeH2()
	}
}

// becomeH2 hands over a connection on which nothing has been read.
func (c *h1Server) becomeH2() {
	c.end()
	c.sock.SetFlushEarly(false)
	startH2Server(c.server, c.sock, c.peer)
}

func (c *h1Server) OnData(p []byte) (used int) {
	if c.state == h1New && c.server.TLS == nil && hasH2Preface(p) {
		c.becomeH2()
		return 0
	}
	for used < len(p) && !c.closed {
		var n int
		var err *h1.Error
		switch {
		case c.isServing() && c.readDone:
			c.sock.SetTimeout(probeEvery) // the pause hides OnEOF
			fallthrough
		case !c.isServing() && c.sock.Full():
			c.sock.Pause() // a pipelined request waits for the response before it to leave
		case c.isServing():
			n, err = c.readRequestBody(p[used:])
		default:
			n, err = c.readRequest(p[used:])
		}
		if err != nil {
			c.refuse(err, p[used:])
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
		if used == 0 && c.state == h1Idle { // the timeout runs from the first byte, and later bytes do not extend it
			c.state = h1ReadingHead
			c.sock.SetTimeout(c.server.Timeouts.Head)
		}
		return used, err
	}
	end := !c.decoder.InBody()
	c.request = h1Request{
		isHEAD:         h.IsHEAD(),
		isHTTP10:       h.Version == message.HTTP10,
		wantsTrailers:  h.AcceptsTrailers,
		upgrades:       len(h.Upgrade) > 0,
		awaitsContinue: !end && message.Find(h.Fields, message.Expect) != nil,
		saidClose:      h.Close,
		closeAfter:     h.Close,
	}
	c.state = h1Serving
	c.readDone = end
	c.writeDone = false
	c.unwanted = 0
	c.sock.ClearTimeout()
	c.counterpart = c.server.Handler.Open(c, &c.peer)
	c.counterpart.Head(h, end)
	return used, nil
}

func (c *h1Server) readRequestBody(p []byte) (int, *h1.Error) {
	c.request.awaitsContinue = false
	if c.counterpart != nil {
		return c.readBody(p)
	}
	used, err := c.readBody(p)
	c.unwanted += int32(used)
	if c.unwanted > maxUnwanted && c.isServing() {
		c.hangUp()
	}
	return used, err
}
