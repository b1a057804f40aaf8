package proxy

import (
	"github.com/fullbore-go/fullbore/internal/engine/prefetch"
	"github.com/fullbore-go/fullbore/internal/gateway/tracing"
)

// beginTrace comes after routing, which sees the client's own headers, and before the policies, which may edit ours.
func (x *exchange) beginTrace() {
	if x.trace == nil {
		x.trace = new(tracing.Trace)
	}
	f := x.forwarder
	if n := len(f.spare); n > 0 && f.spare[n-1].trace != nil { // the next request's, which has left the cache
		prefetch.Value(f.spare[n-1].trace)
	}
	x.request.Trace = x.trace
	x.sampled = f.table.Tracer.Begin(x.trace, &x.head, x.request.Peer, &x.record)
}

// endTrace uses the present Tracer, since a reload may have closed the one that began the trace.
func (x *exchange) endTrace() {
	x.request.Trace = nil
	if tracer := x.forwarder.table.Tracer; tracer != nil && (x.sampled || x.record.IsNotable()) {
		tracer.Export(x.trace, &x.record, x.route.plan.template)
	}
}
