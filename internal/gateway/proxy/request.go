package proxy

import (
	"time"
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// fromDownstream is an exchange as the client's connection sees it. Its events are the request.
type fromDownstream exchange

func (d *fromDownstream) Head(h *message.Head, end bool) {
	x := (*exchange)(d)
	f := x.forwarder
	x.record.Began = f.loop.Now()
	x.record.Ended = x.record.Began
	x.record.GRPC, x.record.GRPCCode = h.IsGRPC(), message.GRPCUnknown
	x.deadline = loop.Never
	x.requestFlow.ended = end
	x.request.HasBody = !end
	x.headText = x.head.CopyFrom(h, f.loop.Buffers.Get(h.Size()+forwardingRoom(h)))
	x.head.Close = false // the client's connection is not the server's
	x.request.Text = x.request.Text[:0]

	client, named := setForwardingFields(&x.head, x.headText[len(x.headText):], x.request.Peer, f.table.trusted)
	x.request.Client = client
	x.record.NoteHead(&x.head, client)
	x.logged = f.table.logs
	if x.logged || len(x.head.Authority) == 0 { // before routing resolves the path, or a server lends its name
		x.record.KeepText()
	}

	index, cause := f.table.matcher.Match(x.record.Listener, &x.head, &f.scratch)
	x.route = f.routeAt(index)
	if f.table.Tracer != nil {
		x.beginTrace()
	}
	if f.table.KeyAuthorization != nil && x.mayBeChallenge() {
		x.answerChallenge(func() { x.dispatch(index, cause, named) })
		return
	}
	if x.mayBePurge() {
		x.purge(index, cause, named)
		return
	}
	x.dispatch(index, cause, named)
}

// dispatch acts on the result of routing.
func (x *exchange) dispatch(index int, cause message.Cause, named bool) {
	switch {
	case cause == message.BadRequest:
		x.fail(message.Fault{Cause: cause, Err: errAmbiguous})
	case index < 0:
		x.fail(message.Fault{Cause: cause})
	case looped(&x.head):
		x.fail(message.Fault{Cause: message.Loop})
	case !x.forwarder.loop.Admit():
		x.fail(message.Fault{Cause: message.Overloaded, Err: errNoMemory})
	default:
		x.awaitsContinue = !x.requestFlow.ended && message.Find(x.head.Fields, message.Expect) != nil
		x.readDeadline()
		x.runPolicies(named)
	}
}

// open gives the backend a request that its guards have let through. They may have taken a while, so
// the forwarder's table may no longer be the one that routed it.
func (x *exchange) open() {
	plan := x.route.plan
	if plan.forwards {
		if !x.countHop() {
			return
		}
		x.admitted = plan.limit.Enter()
		if !x.admitted {
			x.fail(message.Fault{Cause: message.Overloaded, Err: errRouteFull})
			return
		}
	}
	if plan.wrappers != nil || plan.stripPrefix != nil { // they may change the head
		x.record.KeepText()
	}
	if x.forwarder.table.cachePlans != nil && plan.forwards {
		x.noteChangedURL()
	}
	x.request.Timeouts = &plan.timeouts
	x.upstream = x.route.backend.Open(&x.request, (*fromUpstream)(x))
	if plan.stripPrefix != nil {
		x.head.Target = plan.stripPrefix(x.head.Target)
	}
	x.restartTimer()
	if x.early.isEmpty() {
		x.upstream.Head(&x.head, x.requestFlow.ended)
	} else {
		x.sendEarlyBody()
	}
}

func (d *fromDownstream) Data(p []byte, end bool) bool {
	x := (*exchange)(d)
	x.lapAtRequestBody()
	x.countRequest(len(p))
	if x.policies != nil && !x.admitBody(len(p), end) {
		return true
	}
	x.awaitsContinue = false
	watch := x.life.Watch()
	var more bool
	if upstream := x.toUpstream(end); upstream != nil {
		more = upstream.Data(p, end)
	} else {
		more = x.keepEarly(p)
	}
	if !more && watch.Alive() {
		x.pauseRequest()
	}
	return more
}

func (x *exchange) pauseRequest() {
	x.requestFlow.paused = true
	if x.record.GRPC {
		x.restartTimer() // the wait is now the server's
	}
}

func (d *fromDownstream) Trailers(fields []message.Field) {
	x := (*exchange)(d)
	x.lapAtRequestBody()
	fields = withoutForgedTrailers(fields)
	if x.policies != nil {
		fields = x.policies.Trailers(fields)
	}
	if upstream := x.toUpstream(true); upstream != nil {
		upstream.Trailers(fields)
	} else {
		x.early.trailers = message.CloneFields(fields)
	}
}

func (d *fromDownstream) Resume() {
	x := (*exchange)(d)
	if x.upstream != nil && x.responseFlow.paused {
		x.lap()
		x.responseFlow.paused = false
		x.restartTimer()
		x.upstream.Resume()
	}
}

func (d *fromDownstream) Reset(fault message.Fault) {
	x := (*exchange)(d)
	x.lap()
	x.noteFault(fault)
	if x.record.Status == 0 {
		x.record.Status = fault.Cause.Status()
	}
	upstream := x.upstream
	x.release()
	if upstream != nil {
		upstream.Reset(fault)
	}
	x.report() // only now, since the backend notes how its attempt ended
}

func (d *fromDownstream) SpliceTarget() *loop.Conn { return conn.SpliceTargetOf(d.upstream) }

func (d *fromDownstream) Spliced(n int, end bool) bool {
	x := (*exchange)(d)
	x.lapAtRequestBody()
	x.countRequest(n)
	watch := x.life.Watch()
	more := x.toUpstream(end).(conn.Splicer).Spliced(n, end)
	if !more && watch.Alive() {
		x.pauseRequest()
	}
	return more
}

func (d *fromDownstream) SinceSent() time.Duration { return conn.SinceSentBy(d.upstream) }

// Held counts the copy of the request, and what its backend holds.
func (d *fromDownstream) Held() int {
	fields := (cap(d.head.Fields) + len(d.early.trailers)) * int(unsafe.Sizeof(message.Field{}))
	return cap(d.headText) + fields + d.early.body.Len() + conn.HeldBy(d.upstream)
}
