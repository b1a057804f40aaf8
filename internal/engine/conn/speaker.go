package conn

import "github.com/fullbore-go/fullbore/internal/engine/loop"

// A Speaker brings the client side of a protocol other than HTTP to a Target.
type Speaker interface {
	// Start takes a connection that has just opened. Then or later, owner hears Vacant or Gone.
	Start(sock *loop.Conn, owner Owner)
	// Equal reports whether connections that other opened can serve this Speaker too.
	Equal(other Speaker) bool
}

// Foreign is embedded in a Speaker's Client, which is pooled like any other but has its own methods in place of Open.
type Foreign struct{}

// Open is never called: a valid configuration routes no HTTP to such a server.
func (Foreign) Open(Stream) Stream {
	panic("conn: an HTTP exchange on a connection that speaks no HTTP")
}
