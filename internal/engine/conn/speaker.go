package conn

import "github.com/fullbore-go/fullbore/internal/engine/loop"

// A ClientProtocol brings the client side of a protocol other than HTTP to a Target.
type ClientProtocol interface {
	// Start takes a connection that has just opened. Then or later, owner hears Vacant or Gone.
	Start(sock *loop.Conn, owner Owner)
	// Equal reports whether connections that other opened can serve this ClientProtocol too.
	Equal(other ClientProtocol) bool
}

// NotHTTP is embedded in a ClientProtocol's Client, which is pooled like any other but has its own methods in place of Open.
type NotHTTP struct{}

// Open is never called: a valid configuration routes no HTTP to such a server.
func (NotHTTP) Open(Stream) Stream {
	panic("conn: an HTTP exchange on a connection that speaks no HTTP")
}
