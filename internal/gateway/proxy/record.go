package proxy

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/accesslog"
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
		x.record.Cause, x.record.GRPCCode = fault.Cause, fault.GRPCCode()
	}
}

// startLogLine notes the request as the client sent it, since its head is changed and then freed.
func (x *exchange) startLogLine() {
	f := x.forwarder
	f.logScratch = accesslog.AppendRequest(f.logScratch[:0], &x.head, x.request.Client)
	x.logLine = append(f.loop.Buffers.Get(len(f.logScratch)), f.logScratch...)
}

// report completes the record, and gives it to each of its readers.
func (x *exchange) report() {
	f, r := x.forwarder, &x.record
	r.Ended = f.loop.Now()
	r.Route = x.route.plan.name
	if x.policies != nil {
		r.ID = x.policies.RequestID()
	}
	x.route.counters.Observe(r)
	if x.logLine != nil {
		f.accessLog.Add(x.logLine, r)
		f.loop.Buffers.Put(x.logLine)
	}
}
