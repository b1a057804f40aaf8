package conn

import "time"

// A SharingOwner is an Owner that lends its connections to many clients, who must not harm each other.
type SharingOwner interface {
	Owner
	Traits() *Traits
}

// Traits are what connections have found out about their server, for the next ones to use. The zero
// value knows nothing.
type Traits struct {
	keepAlive time.Duration // the idle time that an HTTP/1.1 response last announced, or 0
	blocking  bool
	// lastStream is the one after which the server ends each connection, or 0. It is set when two
	// GOAWAY frames in a row name the same, as those of a restart seldom do.
	lastStream, lastGoAway uint32
}

// Blocking reports whether an unread upload may keep the server from reading its connection at all.
// HAProxy does so: it gives a window that no buffer could back, and pushes back through the socket.
func (t *Traits) Blocking() bool { return t.blocking }

// noteGoAway takes the last stream of an orderly GOAWAY that turned later ones away.
func (t *Traits) noteGoAway(last uint32) {
	if t.lastGoAway == last {
		t.lastStream = last
	}
	t.lastGoAway = last
}
