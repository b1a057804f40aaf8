package cache

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// maxTail is how far a client may fall behind another in a body that is too large to store.
const maxTail = 32 << 20

// unwanted resets a response whose body nobody needs.
var unwanted = message.Fault{Cause: message.Finished}

// fromServer is a fetch as the next backend sees it. Its events are the response.
type fromServer fetch

// note brings the fetch up to date for one event of the response.
func (s *fromServer) note(end bool) *fetch {
	f := (*fetch)(s)
	f.Lap()
	f.restartTimer()
	if end {
		f.server = nil
	}
	return f
}

func (s *fromServer) Head(h *message.Head, end bool) {
	f := s.note(end)
	if h.Interim() {
		if f.leader != nil && f.rest == nil {
			f.leader.downstream.Head(h, false)
		}
		return
	}
	f.record.Status = h.Status
	f.progress.serverStatus = h.Status
	f.restartTimer()
	switch {
	case f.rest != nil:
		f.beginRest(h, end)
	case f.stale == nil:
		f.admit(h, end)
	case h.Status == http.StatusNotModified && f.stale.validated, f.head.IsHEAD() && h.Status == http.StatusOK && rules.Confirms(&f.stale.head, h):
		f.confirm(h)
	case rules.IsError(h.Status) && (f.leader == nil || f.leader.mayServeOnError()):
		f.end(unwanted)
		f.land(failed)
	default:
		f.admit(h, end)
	}
}

// admit stores a response if it may, and otherwise leaves it to the leader.
func (f *fetch) admit(h *message.Head, end bool) {
	reason := f.judge(h)
	length := h.Length
	switch {
	case f.head.IsHEAD():
		reason = rules.Method
	case end && length > 0 && !h.Bodiless():
		reason = rules.Incomplete
	case end:
		length = 0
	}
	if reason == rules.Storable {
		response, tags := f.describeResponse(h)
		reason = f.reasonFor(f.flight.fill.Start(response, tags, length))
	}
	f.dropOutdated(h.Status, reason)
	f.releaseStale()
	f.markPass(h.Status, reason)
	if reason != rules.Storable {
		f.record.NotStored = reason
		f.relayHead(h, end)
		return
	}
	f.state = storing
	if end {
		f.commit()
		return
	}
	f.restartTimer()
	f.progress.state = filling
	f.flight.publish(f.progress)
	f.flight.wake()
}

// judge gives the flight the response's freshness, on the loop's clock.
func (f *fetch) judge(h *message.Head) rules.Reason {
	l := f.local
	received := time.Now()
	sent := received.Add(-l.loop.Now().Sub(f.record.Began))
	freshness, reason := rules.Admit(&f.asks, h, f.policy, sent, received)
	freshness.Born += l.now().UnixNano() - received.UnixNano()
	f.flight.freshness = freshness
	return reason
}

// describeResponse gives the flight its head and variant, and returns what the store keeps of them.
func (f *fetch) describeResponse(h *message.Head) (store.Response, [][]byte) {
	flight := f.flight
	if message.Named(h.Fields, "Date") == nil { // RFC 9110 §6.6.1
		h.Fields = append(h.Fields, f.local.conns.Date())
	}
	flight.head.CopyFrom(h, nil)
	flight.vary = rules.AppendVary(nil, h.Fields)
	flight.variant = rules.AppendVariant(f.context, flight.vary, f.fields)
	response := store.Response{
		Vary: flight.vary, Variant: flight.variant,
		Meta: appendFreshness(make([]byte, 0, freshnessSize), flight.freshness), Header: appendHead(make([]byte, 0, 2*h.Size()), h),
	}
	return response, slices.Collect(rules.Tags(h.Fields))
}

// reasonFor names an error of the fill, which may be nil.
func (f *fetch) reasonFor(err error) rules.Reason {
	switch {
	case errors.Is(err, store.ErrTooLarge):
		return rules.TooLarge
	case errors.Is(err, store.ErrNoMemory):
		return rules.NoMemory
	case errors.Is(err, store.ErrIncomplete):
		return rules.Incomplete
	case err != nil, f.flight.fill.Purged():
		return rules.Purged
	}
	return rules.Storable
}

// dropOutdated removes a stale response once the server has another for everyone. If that is stored, it replaces the
// stale one when it is whole.
func (f *fetch) dropOutdated(status int, reason rules.Reason) {
	forEveryone := !f.asks.Personal() && !f.asks.NoStore() && reason != rules.Status
	if f.stale != nil && reason != rules.Storable && forEveryone && !rules.IsError(status) {
		f.local.store.Remove(f.stale.object)
	}
}

// markPass notes whether the URL's next requests would gain by waiting for each other.
func (f *fetch) markPass(status int, reason rules.Reason) {
	l := f.local
	switch {
	case reason == rules.Storable && isServed(f.flight.freshness.Use(new(rules.Request), l.now())):
		l.passes.remove(f.passHash)
	case reason == rules.Method, reason == rules.RequestNoStore, reason == rules.Purged, reason == rules.Incomplete:
	case rules.IsError(status): // a server in trouble is the last that should get every request at once
	case reason == rules.Status && (status == http.StatusPartialContent || status == http.StatusNotModified):
	default:
		l.passes.add(f.passHash, l.loop.Now())
	}
}

// confirm makes the stale response fresh again, with the headers of an update (RFC 9111 §4.3.4).
func (f *fetch) confirm(update *message.Head) {
	stale, fill := f.stale, f.flight.fill
	if !rules.Confirms(&stale.head, update) {
		f.local.store.Remove(stale.object)
		f.end(unwanted)
		f.land(failed)
		return
	}
	if f.compresses { // compress gives any 304 a Vary, which must not replace the server's
		update.Fields = withoutOwnVary(update.Fields)
	}
	h := stale.head
	h.Fields = rules.AppendUpdated(nil, stale.head.Fields, update.Fields)
	reason := f.judge(&h)
	if reason == rules.Storable {
		response, tags := f.describeResponse(&h)
		reason = f.reasonFor(fill.Refresh(stale.object, response, tags))
	}
	f.dropOutdated(h.Status, reason)
	f.markPass(h.Status, reason)
	if reason == rules.Storable {
		f.progress.confirmed = true
		f.progress.size = h.Length
		f.progress.stored = h.Length
		f.commit()
		return
	}
	f.record.NotStored = reason
	f.end(unwanted)
	defer f.flight.land(stateWithout(reason), f.progress)
	f.flight = nil
	if x := f.leader; x != nil { // it still holds the stale body
		x.leaveFlight()
		x.request.Record.Cache = record.CacheRevalidated
		f.local.text = f.local.text[:0]
		f.local.addStatus(&h, status{reason: x.miss.reason, serverStatus: update.Status, detail: reason.String()})
		x.respond(&h)
	}
}

func withoutOwnVary(fields []message.Field) []message.Field {
	if string(rules.AppendVary(nil, fields)) != "accept-encoding," {
		return fields
	}
	return slices.DeleteFunc(fields, func(f message.Field) bool { return message.EqualFold(f.Name, "Vary") })
}

// stateWithout is the last state of a flight whose response is not stored. After a purge its members collapse again.
func stateWithout(reason rules.Reason) flightState {
	if reason == rules.Purged {
		return failed
	}
	return unshared
}

func (s *fromServer) Data(p []byte, end bool) bool {
	f := s.note(end)
	if f.state == relaying {
		return f.relayData(p, end)
	}
	more := f.write(p)
	switch {
	case end:
		f.commit()
	case f.progress.overflows && f.flight.isDeserted():
		f.fail(message.Fault{Cause: message.ClientGone})
	default:
		f.paused = f.paused || !more
		f.flight.wake()
	}
	return more
}

// write adds to the stored body, or to the tail once the store takes no more.
func (f *fetch) write(p []byte) (more bool) {
	l, flight := f.local, f.flight
	if !f.progress.overflows {
		err := flight.fill.Write(p)
		if err == nil {
			f.progress.size += int64(len(p))
			f.progress.stored = f.progress.size
			flight.publish(f.progress)
			return true
		}
		f.record.NotStored = f.reasonFor(err)
		f.progress.overflows = true
		f.progress.tailStart = f.progress.stored
		flight.unlist()
		l.passes.add(f.passHash, l.loop.Now())
	}
	return flight.extendTail(&f.progress, p, min(maxTail, l.loop.Headroom()/8))
}

// Trailers go to the leader alone, since they are not stored (RFC 9111 §3.1).
func (s *fromServer) Trailers(fields []message.Field) {
	f := s.note(true)
	if f.state == relaying {
		f.relayEnd(func(downstream conn.Stream) { downstream.Trailers(fields) })
		return
	}
	f.progress.trailers = message.CloneFields(fields)
	f.commit()
}

// commit ends a response that was being stored.
func (f *fetch) commit() {
	head := &f.flight.head
	if head.Length != message.UnknownLength && head.Length != f.progress.size && !head.Bodiless() {
		f.fail(message.Fault{Cause: message.ResponseIncomplete})
		return
	}
	if !f.progress.overflows {
		f.record.NotStored = f.reasonFor(f.flight.fill.Commit())
	}
	f.end(unwanted)
	f.land(complete)
}

// Resume says that the request has left, so the wait for its response begins anew.
func (s *fromServer) Resume() { s.note(false) }

func (s *fromServer) Reset(fault message.Fault) {
	if fault.Cause == message.Finished {
		fault.Cause = message.ConnectionLost
	}
	s.note(true).fail(fault)
}
