package cache

import (
	"bytes"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// maxUnattended bounds a loop's fetches that no client waits for, since no route's max_requests counts them.
const maxUnattended = 256

// maxSilence is how long a body may stall before further requests get a fetch of their own.
const maxSilence = 5 * time.Second

type fetchState uint8

const (
	asking   fetchState = iota // the response has not begun
	storing                    // it goes to the flight
	relaying                   // it goes to the leader alone
	over
)

// A fetch is a request to the next backend: an exchange of its own, which may outlast that of its leader, whose request
// it copies. It is not reused, so its state tells whether a call has ended it.
type fetch struct {
	*wrapper
	state   fetchState
	request backend.Request
	head    message.Head
	peer    conn.Peer
	record  record.Request
	share   int
	server  conn.Stream // nil once that exchange is over
	timer   loop.Timer
	paused  bool
	stalled bool // it has been silent for maxSilence

	leader *exchange // nil once it has gone
	// unattended is pending while no client may be waiting, and ends a fetch that then takes too long.
	unattended loop.Timer

	flight   *flight // nil once the fetch has nothing more for it
	progress progress
	asks     rules.Request
	policy   rules.Policy
	// fields and context are the query's.
	fields   []message.Field
	context  []byte
	passHash uint64
	// These say what the leader asked for, and the server is not told.
	dropsRange, dropsConditions bool

	stale *staleResponse // nil if none was stored
	rest  *remainder     // nil unless the leader has had the start of the body
}

// A staleResponse is the held one that a fetch may confirm or replace.
type staleResponse struct {
	object    store.Object
	head      message.Head
	validated bool // the request has its validators
}

// copyRequest returns a fetch that is not yet started.
func (x *exchange) copyRequest(q *query) *fetch {
	r := x.request
	f := &fetch{wrapper: x.wrapper, peer: *r.Peer, share: x.share}
	f.head.CopyFrom(&x.miss.head, nil)
	if q.plain {
		f.head.Fields = withoutAcceptEncoding(f.head.Fields)
	}
	f.record.Listener = r.Record.Listener
	f.request = backend.Request{
		Head: &f.head, Peer: &f.peer, Client: r.Client, Record: &f.record, Share: &f.share,
		Timeouts: &x.origins[x.share].timeouts, Stopwatch: f,
	}
	if x.identity.Handler != nil && x.identity.Files == nil { // it counts the calls that each connection abandons
		f.request.Peer = r.Peer
	}
	f.timer.Init(x.local.loop, f.expire)
	f.unattended.Init(x.local.loop, f.expireUnattended)
	return f
}

// newFetch is copyRequest for a flight. wantsWhole leaves out the client's conditions and ranges.
func (x *exchange) newFetch(q *query, to *flight, wantsWhole bool) *fetch {
	l := x.local
	f := x.copyRequest(q)
	to.fetch = f
	f.flight = to
	f.asks = x.asks
	f.policy = x.policy
	f.policy.Authenticated = f.policy.Authenticated || hasCertificate(x.request)
	f.fields = message.CloneFields(q.fields)
	f.context = bytes.Clone(q.context)
	f.passHash = l.hash(q.flightKey(nil))
	if x.found {
		l.reader.Hold(x.object)
		f.stale = &staleResponse{object: x.object}
		f.stale.head.CopyFrom(x.storedHead(l.reader.Response(x.object).Header), nil)
		f.stale.validated = rules.HasValidator(f.stale.head.Fields) && (wantsWhole || !x.asks.Range)
	}
	validates := f.stale != nil && f.stale.validated
	if wantsWhole || validates {
		f.dropsRange = x.asks.Range
		f.dropsConditions = x.asks.Conditional
		f.head.Fields = rules.WithoutConditions(f.head.Fields)
	}
	if validates {
		f.head.Fields = rules.AppendValidators(f.head.Fields, f.stale.head.Fields)
	}
	return f
}

// attach makes the fetch's attempts those of an exchange, in its record and its trace.
func (f *fetch) attach(x *exchange) {
	f.leader = x
	if x.request.Trace == nil || f.rest != nil {
		return
	}
	own, traced := message.Named(f.head.Fields, "traceparent"), message.Named(x.request.Head.Fields, "traceparent")
	if own != nil && traced != nil {
		own.Value = traced.Value // which each attempt rewrites
		f.request.Trace = x.request.Trace
	}
}

// detach says that the leader has gone. The fetch goes on if its response may serve others.
func (f *fetch) detach(fault message.Fault) {
	if f.state == relaying || f.state == asking && (f.flight == nil || f.flight.shard == nil) {
		f.abort(fault)
	}
	r := f.leader.request.Record
	f.leader = nil
	r.Upstream = f.record.Upstream
	r.NotStored = f.record.NotStored
	r.Attempts = append(r.Attempts[:0], f.record.Attempts...)
	for i := range r.Attempts {
		r.Attempts[i].Stats = nil // the fetch counts them
	}
	if own := message.Named(f.head.Fields, "traceparent"); own != nil && f.request.Trace != nil {
		own.Value = bytes.Clone(own.Value)
	}
	f.request.Trace = nil
}

func (f *fetch) start() {
	f.record.Began = f.local.loop.Now()
	f.record.Ended = f.record.Began
	f.record.NoteHead(&f.head, f.request.Client)
	if f.request.Trace != nil { // it compares the path with the one that is sent
		f.record.KeepText()
	}
	f.server = f.next.Open(&f.request, (*fromServer)(f))
	if f.stripPrefix != nil {
		f.head.Target = f.stripPrefix(f.head.Target)
	}
	f.restartTimer()
	f.server.Head(&f.head, true)
}

// Lap times the fetch for its servers' figures, and tells the leader's record of a wait for a connection.
func (f *fetch) Lap() {
	phase := record.PhaseResponse
	switch {
	case f.request.Connecting:
		phase = f.request.ConnectPhase
	case f.record.Status == 0:
		phase = record.PhaseUpstream
	case f.paused:
		phase = record.PhaseClient
	}
	now := f.local.loop.Now()
	f.record.Timing[phase] += now.Sub(f.record.Ended)
	f.record.Ended = now
	if f.leader != nil {
		r := f.leader.request
		r.Connecting = f.request.Connecting
		r.ConnectPhase = f.request.ConnectPhase
		r.Stopwatch.Lap()
		r.Connecting = false
	}
}

func (f *fetch) timeout() time.Duration {
	switch {
	case f.record.Status == 0:
		return f.request.Timeouts.Response
	case f.watchesForStall():
		return maxSilence
	}
	return f.request.Timeouts.StreamIdle
}

func (f *fetch) watchesForStall() bool {
	return f.state == storing && !f.stalled && f.request.Timeouts.StreamIdle > maxSilence
}

func (f *fetch) restartTimer() { f.timer.Set(f.timeout()) }

// expire leaves it to their own exchanges to time the clients that keep it paused.
func (f *fetch) expire() {
	f.Lap()
	if f.watchesForStall() {
		f.stalled = true
		f.flight.unlist()
		f.timer.Set(f.request.Timeouts.StreamIdle - maxSilence)
		return
	}
	f.restartTimer()
	fault := message.Fault{Cause: message.IdleTimeout}
	if f.record.Status == 0 {
		fault.Cause = message.ResponseTimeout
	}
	switch {
	case f.paused:
	case f.request.Retrier != nil:
		f.request.Retrier.TimedOut(fault)
	default:
		f.fail(fault)
	}
}

func (f *fetch) resume() {
	if f.paused && f.server != nil {
		f.Lap()
		f.paused = false
		f.restartTimer()
		f.server.Resume()
	}
}

// checkDeserted lets a response that is still to be stored arrive without a client.
func (f *fetch) checkDeserted() {
	switch {
	case f.flight == nil, !f.flight.isDeserted():
	case f.progress.overflows, !f.unattended.Pending() && f.local.unattended >= maxUnattended:
		f.fail(message.Fault{Cause: message.ClientGone})
	case !f.unattended.Pending():
		f.leaveUnattended()
	}
}

func (f *fetch) leaveUnattended() {
	f.local.unattended++
	f.unattended.Set(f.request.Timeouts.Connect + f.request.Timeouts.Response)
}

func (f *fetch) expireUnattended() {
	f.local.unattended--
	if f.flight != nil && f.flight.isDeserted() {
		f.fail(message.Fault{Cause: message.ClientGone})
	}
}

// fail ends the fetch, and tells whoever waits for it.
func (f *fetch) fail(fault message.Fault) {
	if f.state == storing && f.record.NotStored == rules.Storable {
		f.record.NotStored = rules.Incomplete
	}
	relayed := f.flight == nil
	f.abort(fault)
	if relayed && f.leader != nil {
		f.leader.fail(fault)
	}
}

// abort ends the fetch and fails its flight.
func (f *fetch) abort(fault message.Fault) {
	f.end(fault)
	f.progress.fault = fault
	f.land(failed)
}

// end is the end of the exchange with the next backend, which is reset with the fault unless it is over.
func (f *fetch) end(fault message.Fault) {
	if f.state == over {
		return
	}
	f.state = over
	f.Lap()
	if server := f.server; server != nil {
		f.server = nil
		server.Reset(fault)
	}
	if f.unattended.Pending() {
		f.local.unattended--
	}
	f.unattended.Release()
	f.timer.Release()
	f.releaseStale()
	f.record.CountAttempts()
}

func (f *fetch) releaseStale() {
	if f.stale != nil {
		f.local.reader.Release(f.stale.object)
		f.stale = nil
	}
}

// land gives the flight its last state.
func (f *fetch) land(state flightState) {
	if flight := f.flight; flight != nil {
		f.flight = nil
		flight.land(state, f.progress)
	}
}
