package sim

import (
	"bytes"
	"cmp"
	"io"
	"net/netip"
	"syscall"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A socket behaves as TCP does on Linux: in order, with a window, and with a reset for bytes that
// meet a closed socket.
type socket struct {
	network *Network
	peer    *socket
	address netip.AddrPort
	token   loop.Token
	missed  loop.Readiness // what happened before Watch

	input       []byte
	unread      int // bytes sent that the peer has not read
	lastArrival loop.Time
	lastSent    loop.Time

	refused     bool // nothing listened where it connected to
	ended       bool // the peer has ended its output
	broken      bool // it was reset
	blocked     bool // a write found no room, so a Writable event is owed
	writeClosed bool
	closed      bool
}

func (s *socket) notify(ready loop.Readiness) {
	if s.token.Slot == 0 {
		s.missed |= ready
	} else if ready != 0 && !s.closed {
		s.network.events = append(s.network.events, loop.Event{Token: s.token, Ready: ready})
	}
}

// transmit makes something arrive at the peer, after all that was sent before.
func (s *socket) transmit(arrive func(peer *socket)) {
	n := s.network
	s.lastArrival = max(s.lastArrival, n.now.Add(n.upTo(n.Faults.Latency)))
	n.at(s.lastArrival, func() { arrive(s.peer) })
}

func (s *socket) transmitData(p []byte) {
	p = bytes.Clone(p)
	s.unread += len(p)
	s.transmit(func(peer *socket) {
		s.lastSent = s.network.now
		switch {
		case peer.closed:
			s.network.soon(s.reset)
		case !peer.broken:
			peer.input = append(peer.input, p...)
			peer.notify(loop.Readable)
		}
	})
}

func (s *socket) reset() {
	s.broken = true
	s.notify(loop.Broken)
}

func (s *socket) Established() error {
	if s.refused {
		return syscall.ECONNREFUSED
	}
	return nil
}

func (s *socket) Read(p []byte) (int, error) {
	switch {
	case len(s.input) > 0:
		n := copy(p, s.input)
		s.input = s.input[n:]
		s.peer.unread -= n
		s.peer.unblockSoon()
		return n, nil
	case s.ended:
		return 0, io.EOF
	case s.broken:
		return 0, syscall.ECONNRESET
	}
	return 0, loop.ErrWouldBlock
}

func (s *socket) unblockSoon() {
	if s.blocked {
		s.blocked = false
		s.network.soon(func() { s.notify(loop.Writable) })
	}
}

func (s *socket) Write(p []byte, _ bool) (int, error) {
	n, faults := s.network, s.network.Faults
	if s.broken || s.writeClosed {
		return 0, syscall.EPIPE
	}
	taken := min(len(p), cmp.Or(faults.Window, 64<<10)-s.unread)
	s.blocked = taken < len(p)
	if taken <= 0 {
		return 0, loop.ErrWouldBlock
	}
	if n.chance(faults.ShortWrite) {
		taken = 1 + n.Rand.IntN(taken)
		s.blocked = true
		s.unblockSoon()
	}
	if n.chance(faults.Stall) {
		s.lastArrival = max(s.lastArrival, n.now.Add(n.upTo(faults.StallTime)))
	}
	first := 1 + n.Rand.IntN(taken)
	switch {
	case n.chance(faults.Reset):
		s.transmitData(p[:first])
		s.transmit((*socket).reset)
		s.reset()
	case n.chance(faults.Cut):
		s.transmitData(p[:first])
		s.CloseWrite()
		s.reset()
	case first < taken && n.chance(faults.Split):
		s.transmitData(p[:first])
		s.transmitData(p[first:taken])
	default:
		s.transmitData(p[:taken])
	}
	return taken, nil
}

func (s *socket) CloseWrite() {
	if s.writeClosed || s.broken {
		return
	}
	s.writeClosed = true
	s.transmit(func(peer *socket) {
		peer.ended = !peer.broken
		peer.notify(loop.Ending)
	})
}

func (s *socket) Close(reset bool) {
	switch {
	case s.peer == nil:
	case reset || len(s.input) > 0:
		s.transmit((*socket).reset)
	default:
		s.CloseWrite()
	}
	s.closed = true
}

func (s *socket) SinceSent() time.Duration { return s.network.now.Sub(s.lastSent) }
