package proxy

import (
	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// The reasons for which an exchange itself turns a request away.
const (
	errAmbiguous   record.Reason = "a server could take the request for one of another, guarded route"
	errNoMemory    record.Reason = "the gateway is short of memory (max_memory)"
	errRouteFull   record.Reason = "the route has its max_requests in flight"
	errGuardsSlow  record.Reason = "timed out waiting for the route's guards"
	errUploadStall record.Reason = "the client stopped sending the request's body"
	errReaderStall record.Reason = "the client stopped reading the response"
)

// countRequest also counts for the route at once, since a stream may go on for days. So does countResponse.
func (x *exchange) countRequest(n int) {
	x.record.RequestBytes += int64(n)
	x.route.counters.RequestBytes += uint64(n)
}

func (x *exchange) countResponse(n int) {
	x.record.ResponseBytes += int64(n)
	x.route.counters.ResponseBytes += uint64(n)
}

// noteFault ignores what goes wrong after the response has ended.
func (x *exchange) noteFault(fault message.Fault) {
	if !x.responseFlow.ended {
		x.record.Cause = fault.Cause
		x.record.Err = fault.Err
		x.record.GRPCCode = fault.GRPCCode()
	}
}

// reportWhenSent reports a released exchange after the response's last event. If that may be queued behind a
// slow reader, the record stays open until it has left.
func (x *exchange) reportWhenSent(downstream conn.Stream, mayBeQueued bool) {
	if mayBeQueued && conn.AwaitSent(downstream, (*fromDownstream)(x)) {
		x.releaseHead()
		return
	}
	x.report()
}

// Sent ends the wait of reportWhenSent.
func (d *fromDownstream) Sent() {
	x := (*exchange)(d)
	x.charge(record.PhaseClient)
	x.report()
}

// report completes the record of a released exchange, gives it to each of its readers, and recycles the exchange.
func (x *exchange) report() {
	f, r := x.forwarder, &x.record
	r.Route = x.route.plan.name
	if r.GRPCCode != message.GRPCOK && r.GRPC && r.Cause == message.Finished && len(r.Attempts) > 0 {
		r.Attempts[len(r.Attempts)-1].GRPCCode = r.GRPCCode // only the exchange reads every call's trailers
	}
	x.route.counters.Observe(r)
	r.CountAttempts()
	f.recent.Offer(r, &x.route.counters.Bar)
	if x.logged {
		f.accessLog.Add(r)
	}
	if x.request.Trace != nil {
		x.endTrace()
	}
	x.recycle()
}
