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

// A Stream is one end of an exchange (a request and its response), as the other end sees it. Each end
// holds the other's Stream, its counterpart. It sends its own message through that, and uses it to pause
// or cancel the message that comes back.
//
// A message is a Head (a response's may follow interim ones), any Data, and then an end: the end flag
// or Trailers. A 101 response reopens both directions as a tunnel, in which end is a half-close.
//
// The exchange is over once both messages have ended, or either end has called Reset. After that
// neither calls the other again, so both can be reused at once.
//
// Any call on a Stream may call back, end the exchange, and even reuse the caller for the next one. So
// callers follow the rule of [loop.Lifetime]: they bring their state up to date before the call, and go
// on afterwards only while a Watch that they took before it is Alive. An HTTP/1.1 connection needs no
// Watch: it begins no exchange during a read, so it only checks that it still has a counterpart.
//
// Arguments are valid only during the call. A Stream that writes to a socket leaves them unchanged,
// and none changes the bytes that a Head points to.
type Stream interface {
	Head(h *message.Head, end bool)
	// Data always takes all of p. It returns false when its queue is full: the caller then stops
	// its source, by not reading or by withholding credit, until its own Resume is called.
	Data(p []byte, end bool) (more bool)
	Trailers(fields []message.Field)
	// Resume says that the caller, whose Data returned false, has room again. It may come unasked.
	Resume()
	// Reset ends the exchange early. A response that had already ended is still delivered whole.
	Reset(fault message.Fault)
}

// A Splicer is a Stream that has a socket to itself.
type Splicer interface {
	// SpliceTarget returns the socket if the body's next bytes may be put on it as they are, or nil.
	SpliceTarget() *loop.Conn
	// Spliced takes the place of Data for n bytes that were spliced to that socket.
	Spliced(n int, end bool) (more bool)
}

// A Backlog is a Stream whose output may be queued. A slow reader makes progress that Resume does not
// show, because the kernel or a stream's queue holds megabytes for it.
type Backlog interface {
	// SinceSent is how long ago waiting bytes last left for the peer.
	SinceSent() time.Duration
}

// SpliceTargetOf is the SpliceTarget of a Stream that is a Splicer, and otherwise nil.
func SpliceTargetOf(s Stream) *loop.Conn {
	if outlet, ok := s.(Splicer); ok {
		return outlet.SpliceTarget()
	}
	return nil
}

// SinceSentBy is the SinceSent of a Stream that is a Backlog, and otherwise the longest duration.
func SinceSentBy(s Stream) time.Duration {
	if backlog, ok := s.(Backlog); ok {
		return backlog.SinceSent()
	}
	return time.Duration(loop.Never)
}
