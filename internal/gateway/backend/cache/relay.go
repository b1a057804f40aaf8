package cache

import (
	"hash/maphash"
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// This file passes a response that is not stored from a fetch to its leader, as if there were no cache.

const errFellBehind record.Reason = "the client fell behind others in a response too large to store, and a second request gave another"

func (f *fetch) relayHead(h *message.Head, end bool) {
	l, x, state := f.local, f.leader, stateWithout(f.record.NotStored)
	switch {
	case x == nil:
		f.end(unwanted)
		f.land(state)
		return
	case f.dropsRange && rules.WantsRange(&x.miss.head, h) != nil: // the leader asks again, for its range
		f.end(unwanted)
		f.land(unshared)
		return
	}
	f.state = relaying
	x.releaseObject()
	x.leaveFlight()
	defer f.flight.land(state, f.progress) // last, since the others' requests may reuse the room that h is in
	f.flight = nil

	l.text = l.text[:0]
	l.addStatus(h, status{reason: x.miss.reason, serverStatus: h.Status, detail: f.record.NotStored.String()})
	if f.dropsConditions && rules.NotModified(x.miss.head.Fields, h) {
		makeNotModified(h)
		end = true
	}
	if end {
		f.relayEnd(func(downstream conn.Stream) { downstream.Head(h, true) })
	} else {
		x.downstream.Head(h, false)
	}
}

func (f *fetch) relayData(p []byte, end bool) (more bool) {
	if f.rest != nil {
		p = f.rest.skip(p)
		if f.rest.differs(end) {
			f.failRest()
			return true
		}
	}
	switch {
	case end:
		f.relayEnd(func(downstream conn.Stream) { more = downstream.Data(p, true) })
		return more
	case len(p) == 0:
		return true
	}
	more = f.leader.downstream.Data(p, false)
	f.paused = f.paused || !more
	return more
}

func (f *fetch) relayEnd(last func(downstream conn.Stream)) {
	if f.rest != nil && f.rest.differs(true) {
		f.failRest()
		return
	}
	f.end(unwanted)
	f.leader.conclude(last)
}

func (s *fromServer) SpliceTarget() *loop.Conn {
	if s.state != relaying || s.rest != nil {
		return nil
	}
	return conn.SpliceTargetOf(s.leader.downstream)
}

func (s *fromServer) Spliced(n int, end bool) (more bool) {
	f := s.note(end)
	if end {
		f.relayEnd(func(downstream conn.Stream) { more = downstream.(conn.Splicer).Spliced(n, true) })
		return more
	}
	more = f.leader.downstream.(conn.Splicer).Spliced(n, false)
	f.paused = f.paused || !more
	return more
}

func (s *fromServer) SinceSent() time.Duration {
	if s.state != relaying {
		return time.Duration(loop.Never)
	}
	return conn.SinceSentBy(s.leader.downstream)
}

// A remainder is the rest of a body for a client that fell out of its flight's tail. It comes from a second response,
// which must begin with the very bytes that the client has had.
type remainder struct {
	status   int
	length   int64 // as the client was told
	unseen   int64 // of the bytes that it has had
	expected uint64
	seen     maphash.Hash
}

// fetchRest spares the flight's other members the wait for this one.
func (x *exchange) fetchRest() {
	m := x.miss
	head := &m.member.flight.head
	if x.asks.Range && head.Status == http.StatusOK { // what it has had is not the start of the body
		x.fail(message.Fault{Cause: message.ClientStalled, Err: errFellBehind})
		return
	}
	x.leave(unwanted)
	x.releaseObject()
	f := x.copyRequest(x.describe(x.request, &m.head))
	f.head.Fields = rules.WithoutConditions(f.head.Fields)
	f.rest = &remainder{status: head.Status, length: head.Length, unseen: x.unsent[0].Offset, expected: m.sent.Sum64()}
	f.rest.seen.SetSeed(m.sent.Seed())
	m.fetch = f
	f.attach(x)
	f.start()
}

func (f *fetch) beginRest(h *message.Head, end bool) {
	f.state = relaying
	if end || h.Status != f.rest.status || f.rest.length != message.UnknownLength && h.Length != f.rest.length {
		f.failRest()
	}
}

func (f *fetch) failRest() { f.fail(message.Fault{Cause: message.ClientStalled, Err: errFellBehind}) }

// skip returns the part of p that the client has not had.
func (r *remainder) skip(p []byte) []byte {
	n := min(r.unseen, int64(len(p)))
	_, _ = r.seen.Write(p[:n]) // it cannot fail
	r.unseen -= n
	return p[n:]
}

func (r *remainder) differs(ended bool) bool {
	if r.unseen > 0 {
		return ended
	}
	return r.seen.Sum64() != r.expected
}
