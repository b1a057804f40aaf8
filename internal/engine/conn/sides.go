package conn

import (
	"crypto/tls"
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Handler answers the requests of one listener on one loop.
type Handler interface {
	// Open begins an exchange. The server side sends the request to the returned Stream, starting
	// with its head straight away, and the response comes back through downstream.
	Open(downstream Stream, peer *Peer) Stream
	// Refused counts a request or a connection that the server side turned away before Open.
	Refused(cause message.Cause)
}

// A refusalRecorder is a Handler that also wants to know of each request that was Refused.
type refusalRecorder interface {
	// RecordRefusal gets in h the version, and the method and target if those are valid.
	RecordRefusal(h *message.Head, peer *Peer, fault message.Fault)
}

func (s *Server) refuseRequest(h *message.Head, peer *Peer, fault message.Fault) {
	s.Handler.Refused(fault.Cause)
	if recorder, ok := s.Handler.(refusalRecorder); ok {
		recorder.RecordRefusal(h, peer, fault)
	}
}

// A Peer describes the client of one connection. Its address and TLS state never change.
type Peer struct {
	Address netip.AddrPort
	TLS     *tls.ConnectionState // nil on a plain connection
	// Session is nil unless the Handler keeps something for as long as the connection lives.
	Session Session
}

// A Session is what a Handler keeps for one client connection.
type Session interface {
	Close()
}

// End closes the Session. The server side calls it when the connection ends.
func (p *Peer) End() {
	if p.Session != nil {
		p.Session.Close()
	}
}

// ServerTimeouts bound how long a client may keep a connection waiting. Once an exchange is open,
// its Handler applies its own timeouts.
type ServerTimeouts struct {
	// Head is the time for a TLS handshake, and from a head's first byte to its last.
	Head time.Duration
	// Idle is how long a connection may stay with no exchange, or without reading output that is queued for it.
	Idle time.Duration
}

// A Client is the client side of one connection to a server.
type Client interface {
	// Room is how many more exchanges can be opened now.
	Room() int
	// Active is how many exchanges are open.
	Active() int
	// Open begins an exchange, and needs Room. The caller sends the request to the returned Stream,
	// starting with its head straight away, and the response comes back through downstream.
	Open(downstream Stream) Stream
	// Retire leaves no Room, and closes the connection once its exchanges are over.
	Retire()
}

// A Meter is a Client that counts the bytes on its socket, as those from Dial do.
type Meter interface {
	Traffic() (sent, received int64)
}

// An Owner keeps Clients for reuse, as a connection pool does.
type Owner interface {
	// Vacant says that c's Room grew: it became ready, an exchange ended, or the server raised its
	// limit. It is never called from within c.Open or c.Retire.
	Vacant(c Client)
	// Gone says, once, that c will never have Room again, though exchanges may still finish on it.
	// It comes before the Resets that the same fault causes. The cause is Finished for an orderly end.
	Gone(c Client, fault message.Fault)
}
