package proxy

import (
	"github.com/fullbore-go/fullbore/internal/accesslog"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A record is what an exchange keeps only for the metrics and the access log.
type record struct {
	requestBytes, replyBytes int64
	sentAgain                int
	cause                    message.Cause
	logLine                  []byte // its first part, or nil
}

func (x *exchange) countRequest(n int) {
	x.requestBytes += int64(n)
	x.counters.RequestBytes += uint64(n)
}

func (x *exchange) countReply(n int) {
	x.replyBytes += int64(n)
	x.counters.ReplyBytes += uint64(n)
}

func (x *exchange) countReplay() {
	x.sentAgain++
	x.counters.Replays++
}

// countFault ignores what goes wrong after the reply has ended.
func (x *exchange) countFault(fault message.Fault) {
	if !x.replyEnded {
		x.counters.Errors[fault.Cause]++
		x.cause, x.grpcCode = fault.Cause, fault.GRPCCode()
	}
}

// startLogLine notes the request as the client sent it, since its head is changed and then freed.
func (x *exchange) startLogLine() {
	f := x.forwarder
	f.logScratch = accesslog.AppendRequest(f.logScratch[:0], &x.head, x.address)
	x.logLine = append(f.loop.Buffers.Get(len(f.logScratch)), f.logScratch...)
}

func (x *exchange) report() {
	f := x.forwarder
	took := f.loop.Now().Sub(x.began)
	x.counters.Observe(x.status, took)
	if x.grpc {
		x.counters.GRPC[x.grpcCode]++
	}
	if x.status >= 500 || x.cause.BlamesServer() || x.grpc && x.grpcCode.IsServerError() {
		x.counters.Failures++
	}
	if x.logLine == nil {
		return
	}
	o := accesslog.Outcome{
		Listener: x.listener, Status: x.status, Duration: took,
		RequestBytes: x.requestBytes, ReplyBytes: x.replyBytes, Replays: x.sentAgain,
	}
	if x.plan != nil {
		o.Route = x.plan.name
	}
	if x.passage != nil {
		o.RequestID = x.passage.RequestID()
	}
	if x.target != nil && x.target.upstream != nil {
		o.Upstream = x.target.upstream.Name
	}
	if x.pool != nil {
		o.Server = x.pool.Server.Name
	}
	if x.grpc {
		o.GRPCStatus = x.grpcCode.String()
	}
	if x.cause != message.Finished {
		o.Error = x.cause.String()
	}
	f.accessLog.Add(x.logLine, &o)
	f.loop.Buffers.Put(x.logLine)
}
