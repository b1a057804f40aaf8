package conn

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// An Admission reports whether a connection may stay open under a listener's new settings. remote is the socket's
// own peer, and state is nil unless a TLS handshake has finished.
type Admission func(remote netip.Addr, state *tls.ConnectionState) bool

// Admits applies the Admission to a socket.
func (a Admission) Admits(sock *loop.Conn) bool { return a(sock.Remote().Addr(), sock.TLS()) }

// AdmitNone is the Admission that no connection passes.
func AdmitNone(netip.Addr, *tls.ConnectionState) bool { return false }

// A serverConn is one connection of a Server.
type serverConn interface {
	socket() *loop.Conn
	// drain closes the connection without losing a request that may be on its way.
	drain()
	// dismiss takes no further request, and closes the connection once its exchanges are over.
	dismiss()
	// isTunnel reports whether the connection has been upgraded, or is asking for that.
	isTunnel() bool
	// cut closes the connection now.
	cut()
}

// Dismiss serves no further request on the open connections, not even one that has already been sent.
// Each closes once its exchanges are over.
func (s *Server) Dismiss() {
	eachOpen(slices.Clone(s.open), serverConn.dismiss)
}

// Revoke is Dismiss for the connections that may not stay, with a limit: exchanges that outlast the grace
// are cut. A tunnel is cut at once, since all that its client sends from now on is new.
func (s *Server) Revoke(stays Admission, grace time.Duration) {
	revoked := slices.DeleteFunc(slices.Clone(s.open), func(e *listEntry) bool { return stays.Admits(e.conn.socket()) })
	eachOpen(revoked, func(c serverConn) {
		if c.isTunnel() {
			c.cut()
		} else {
			c.dismiss()
		}
	})
	revoked = slices.DeleteFunc(revoked, (*listEntry).isRemoved)
	if len(revoked) == 0 {
		return
	}
	var deadline loop.Timer
	deadline.Init(s.Local.Loop, func() { eachOpen(revoked, serverConn.cut) })
	deadline.Set(grace)
}

func eachOpen(list []*listEntry, visit func(serverConn)) {
	for _, e := range list {
		if !e.isRemoved() {
			visit(e.conn)
		}
	}
}

var revokedFault = message.Fault{Cause: message.ClientGone}

func (c *h1Server) socket() *loop.Conn { return c.sock }
func (c *h1Server) isTunnel() bool     { return c.isServing() && c.request.upgrades }

func (c *h1Server) dismiss() {
	if c.isServing() {
		c.request.closeAfter = true
	} else {
		c.hangUp()
	}
}

func (c *h1Server) cut() {
	c.sock.Abort()
	c.drop(revokedFault)
}

func (c *h2Server) socket() *loop.Conn { return c.sock }
func (*h2Server) isTunnel() bool       { return false }

// dismiss skips the first GOAWAY of a drain. Streams that were on their way are refused, so the client
// knows that it may send them again (RFC 9113 §8.7).
func (c *h2Server) dismiss() {
	if c.step != h2Finishing {
		c.finishDrain()
	}
}

func (c *h2Server) cut() {
	c.sock.Abort()
	c.shut(revokedFault)
}

func (c *proxyHeaderConn) socket() *loop.Conn { return c.sock }
func (*proxyHeaderConn) isTunnel() bool       { return false }
func (c *proxyHeaderConn) dismiss()           { c.close() }
func (c *proxyHeaderConn) cut()               { c.close() }
