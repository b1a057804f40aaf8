package conn

import (
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/wire/h1"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

const (
	// maxUnwanted is how much of a request's body is read and dropped, after its reply, to keep the connection.
	maxUnwanted = 64 << 10
	// drainGrace lets an idle client send the request that it may be about to, before a drain closes on it.
	drainGrace = 500 * time.Millisecond
	// probeEvery paces the search for a client that has gone; see probe.
	probeEvery = 250 * time.Millisecond
)

// An h1Server is the server side of an HTTP/1.1 connection. It serves one exchange at a time.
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
	awaitsContinue             bool
	saidClose                  bool // and so will send nothing after this request
	last                       bool
	replying                   bool // the final head was written
}

func newH1Server(server *Server, sock *loop.Conn, client netip.AddrPort) *h1Server {
	c := &h1Server{server: server, client: Peer{Address: client}, inHead: true}
	c.sock, c.local, c.side = sock, server.Local, c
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
		isHEAD: h.IsHEAD(), old: h.Version == message.HTTP10, wantsTrailers: h.AcceptsTrailers,
		awaitsContinue: !end && message.Find(h.Fields, message.Expect) != nil, saidClose: h.Close, last: h.Close,
	}
	c.busy, c.inHead, c.served, c.readDone, c.writeDone, c.unwanted = true, false, true, end, false, 0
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
	if c.unwanted += int32(used); c.unwanted > maxUnwanted && c.busy {
		c.hangUp()
	}
	return used, err
}

func (c *h1Server) Head(h *message.Head, end bool) {
	switch r := &c.request; {
	case h.Interim():
		r.awaitsContinue = r.awaitsContinue && h.Status != 100
		if !r.old && c.sock.Queued() < loop.HighWater { // one that cannot leave is of no use, and they could be endless
			c.writeHead(h, h.Length, unsent, h1.Persist)
		}
	case h.Status == 101:
		r.replying, r.last = true, true
		c.writeHead(h, h.Length, unsent, h1.Persist)
		c.openTunnel()
		if c.sawEOF {
			c.sock.SetTimeout(0) // its half-close is passed on from OnTimeout
		}
	default:
		f, length := c.chooseFraming(h, end)
		r.replying = true
		c.writeHead(h, length, f, c.persistence(h, f))
		c.startBody(f, length, end)
	}
}

func (c *h1Server) chooseFraming(h *message.Head, end bool) (framing, int64) {
	switch r := &c.request; {
	case r.isHEAD || h.Bodiless():
		return unsent, h.Length
	case end:
		return counted, max(h.Length, 0)
	case h.Length == message.UnknownLength && r.old:
		return unframed, h.Length
	case h.Length == message.UnknownLength, !r.old && mayHaveTrailers(h, r.wantsTrailers):
		return chunked, h.Length
	}
	return counted, h.Length
}

// mayHaveTrailers reports whether a message with a length must be chunked all the same. HTTP/2 allows
// both a length and trailers, and HTTP/1.1 does not.
func mayHaveTrailers(h *message.Head, wanted bool) bool {
	if h.Version != message.HTTP2 {
		return false
	}
	for i := range h.Fields {
		wanted = wanted || message.EqualFold(h.Fields[i].Name, "trailer")
	}
	return wanted
}

// persistence decides whether another request may follow this reply.
func (c *h1Server) persistence(h *message.Head, f framing) h1.Persistence {
	r := &c.request
	// A client that was not told to continue may or may not send its body: the next byte has two readings.
	abandoned := !c.readDone && (r.awaitsContinue || h.Close && !c.littleLeft())
	r.last = r.last || f == unframed || abandoned || c.server.draining
	switch {
	case r.last:
		return h1.Close
	case r.old:
		return h1.KeepAlive
	}
	return h1.Persist
}

func (c *h1Server) littleLeft() bool {
	return c.decoder.Verbatim() > 0 && c.decoder.Verbatim() <= maxUnwanted
}

func (c *h1Server) writeHead(h *message.Head, length int64, f framing, persistence h1.Persistence) {
	b := c.sock.Reserve(h1.HeadSize(h))
	start := len(b)
	b = h1.AppendReply(b, h, length, f == chunked, persistence)
	if c.probed > 0 {
		b, c.probed = append(b[:start], b[start+int(c.probed):]...), 0
	}
	c.sock.Commit(b)
}

// wroteEnd lets an upload go on behind its reply, unless the reply told the client that it need not.
func (c *h1Server) wroteEnd() {
	if c.request.awaitsContinue || c.request.last && !c.tunnel && (c.request.old || !c.request.saidClose) {
		c.drop(message.Fault{Cause: message.Finished})
	}
}

func (c *h1Server) exchangeOver() {
	c.busy = false
	switch {
	case c.sawEOF, c.request.saidClose && c.sock.Unread() == 0:
		c.sock.Close()
		c.end()
	case c.request.last:
		c.hangUp()
	default:
		c.request = h1Request{}
		c.sock.Resume()
		c.awaitRequest()
	}
}

func (c *h1Server) awaitRequest() {
	if c.server.draining {
		c.sock.SetTimeout(drainGrace)
	} else {
		c.sock.SetTimeout(c.server.Timeouts.Idle)
	}
}

func (c *h1Server) drain() {
	if !c.busy && !c.inHead || !c.served && c.sock.Unread() == 0 && (c.server.TLS == nil || c.client.TLS != nil) {
		c.awaitRequest()
	}
}

func (c *h1Server) Reset(message.Fault) {
	c.peer = nil
	if !c.writeDone || c.request.last {
		c.hangUp()
		return
	}
	c.sock.Resume()
	c.sock.SetTimeout(c.server.Timeouts.Head)
}

// hangUp closes so that a whole reply arrives, and a cut one cannot pass for whole.
func (c *h1Server) hangUp() Stream {
	if c.framing == unframed {
		c.sock.Abort()
	} else {
		c.sock.Linger()
	}
	return c.end()
}

func (c *h1Server) end() Stream {
	c.server.leave(&c.tenancy)
	return c.release()
}

func (c *h1Server) drop(fault message.Fault) {
	if peer := c.hangUp(); peer != nil {
		peer.Reset(fault)
	}
}

// refuse answers input that cannot be served, if no reply has begun, and closes.
func (c *h1Server) refuse(fault message.Fault, detail string) {
	if !c.busy {
		c.server.Handler.Refused(fault.Cause)
	}
	if !c.request.replying {
		h, body := c.local.FailureReply(fault.Cause, detail)
		c.writeHead(h, h.Length, counted, h1.Close)
		if !c.request.isHEAD {
			c.sock.Write(body)
		}
	}
	c.drop(fault)
}

func (c *h1Server) OnEOF() {
	c.sawEOF = true
	switch {
	case !c.busy && c.sock.Unread() > 0:
		c.refuse(message.Fault{Cause: message.BadRequest}, "the request ends inside its head")
	case !c.busy:
		c.exchangeOver()
	case c.readDone:
		c.eofMark = c.written()
		c.sock.SetTimeout(probeEvery)
	case c.decoder.EndAtClose():
		c.sender(true).Data(nil, true)
	default:
		c.drop(message.Fault{Cause: message.ClientGone})
	}
}

func (c *h1Server) written() int64 { return c.sock.Sent() + int64(c.sock.Queued()) }

// probe tells a client that has gone from one that only half-closed, which look alike until they are
// sent something: the first answers with a reset. Before the reply, that is the next byte of the
// text that every reply starts with. In the middle of a silent reply there is nothing to send, and
// a client that closes there has gone.
func (c *h1Server) probe() {
	switch {
	case !c.sawEOF && c.request.replying:
	case !c.sawEOF && !c.sock.Ending():
		c.sock.SetTimeout(probeEvery)
	case !c.request.replying && int(c.probed) < len(h1.ReplyStart):
		c.sock.Commit(append(c.sock.Reserve(1), h1.ReplyStart[c.probed]))
		c.probed++
		c.sock.SetTimeout(probeEvery)
	case c.request.replying && c.written() == c.eofMark && c.sock.Queued() == 0:
		c.drop(message.Fault{Cause: message.ClientGone})
	}
}

func (c *h1Server) OnTimeout() {
	switch idle := c.server.Timeouts.Idle; {
	case c.busy && c.tunnel:
		if c.sawEOF && c.decoder.EndAtClose() {
			c.sender(true).Data(nil, true)
		}
	case c.busy && c.peer != nil:
		c.probe()
	case !c.busy && c.inHead && c.sock.Unread() > 0:
		c.refuse(message.Fault{Cause: message.ClientStalled}, "the request's head came too slowly")
	case c.sock.Queued() > 0 && c.sock.SinceSent() < idle:
		c.sock.SetTimeout(idle)
	default:
		c.hangUp()
	}
}

func (c *h1Server) OnDrain() {
	switch {
	case c.peer != nil:
		c.peer.Resume()
	case !c.busy:
		c.sock.Resume()
	}
}

func (c *h1Server) OnClose(err error) {
	if c.server.TLS != nil && c.client.TLS == nil && c.sock.Greeted() {
		c.server.Handler.Refused(message.ClientHandshake)
	}
	if peer := c.end(); peer != nil {
		peer.Reset(message.Fault{Cause: message.ClientGone, Err: err})
	}
}
