// Package conn binds a codec to a socket. The server side of each protocol turns bytes into the
// events of a Stream, and its client side turns those events back into bytes.
//
// Everything here belongs to one loop, and is called only on it.
package conn

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Stream is one party to an exchange, as the other party sees it. Each holds the other's Stream,
// sends its own message through it, and uses it to steer the message that comes back.
//
// A message is a Head (a reply's may follow interim ones), any Data, and then an end: the end flag
// or Trailers. A 101 reply reopens both directions as a tunnel, in which end is a half-close.
//
// The exchange is over once both messages have ended, or either party has called Reset. After that
// neither calls the other again, so both can be reused at once. A party may be called back from
// within a call that it makes, so it brings its own state up to date before each call, and after
// the call does not assume that the exchange is still on.
//
// Arguments are valid only during the call. A party that writes to a socket leaves them unchanged,
// and none changes the bytes that a head points to.
type Stream interface {
	Head(h *message.Head, end bool)
	// Data always takes all of p. It returns false when its queue is full: the caller then stops
	// its source, by not reading or by withholding credit, until its own Resume is called.
	Data(p []byte, end bool) (more bool)
	Trailers(fields []message.Field)
	// Resume says that the caller, whose Data returned false, has room again. It may come unasked.
	Resume()
	// Reset ends the exchange early. A reply that had already ended is still delivered whole.
	Reset(fault message.Fault)
}

// An Outlet is a Stream that has a socket to itself.
type Outlet interface {
	// SpliceTarget returns the socket if the body's next bytes may be put on it as they are, or nil.
	SpliceTarget() *loop.Conn
	// Spliced is Data for n bytes that were.
	Spliced(n int, end bool) (more bool)
}

// A Backlog is a Stream whose output may wait. A slow reader makes progress that Resume does not
// show, because the kernel or a stream's queue holds megabytes for it.
type Backlog interface {
	// SinceSent is how long ago waiting bytes last left for the peer.
	SinceSent() time.Duration
}

// SpliceTargetOf is the SpliceTarget of a party that is an Outlet, and otherwise nil.
func SpliceTargetOf(party Stream) *loop.Conn {
	if outlet, ok := party.(Outlet); ok {
		return outlet.SpliceTarget()
	}
	return nil
}

// SinceSentBy is the SinceSent of a party that is a Backlog, and otherwise for ever.
func SinceSentBy(party Stream) time.Duration {
	if backlog, ok := party.(Backlog); ok {
		return backlog.SinceSent()
	}
	return time.Duration(loop.Never)
}
