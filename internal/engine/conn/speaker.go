package conn

import "github.com/fullbore-go/fullbore/internal/engine/loop"

// A Speaker brings the client side of a protocol other than HTTP to a Target.
type Speaker interface {
	// Start takes a connection that has just opened. Then or later, owner hears Vacant or Gone.
	Start(sock *loop.Conn, owner Owner)
	// Equal reports whether the other's connections would do as well.
	Equal(other Speaker) bool
}

// Foreign is a part of a Speaker's Client. It is pooled like any other, but used by methods of its own.
type Foreign struct{}

// Open is never called: a valid configuration routes no HTTP to such a server.
func (Foreign) Open(Stream) Stream {
	panic("conn: an HTTP exchange on a connection that speaks no HTTP")
}
