package proxy

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// kernelClockStep is how coarsely the kernel may say when it last sent.
const kernelClockStep = 10 * time.Millisecond

// readDeadline makes a gRPC caller's deadline the gateway's too.
func (x *exchange) readDeadline() {
	if !x.record.GRPC {
		return
	}
	if f := message.Find(x.head.Fields, message.GRPCTimeout); f != nil {
		if d, ok := message.ParseGRPCTimeout(f.Value); ok {
			x.deadline = x.record.Began.Add(d)
		}
	}
}

// timeout is how long the exchange may now go without a byte moving.
func (x *exchange) timeout() time.Duration {
	if x.awaitsResponse() {
		return x.request.Timeouts.Response
	}
	return x.request.Timeouts.StreamIdle
}

// awaitsResponse reports whether timeouts.response applies. Most gRPC servers send their headers only with
// the first message, which a long call or a watch may not have for hours. So it binds a gRPC call only
// where it was set, and not while the caller is free to send more.
func (x *exchange) awaitsResponse() bool {
	switch {
	case x.record.Status != 0:
		return false
	case x.record.GRPC:
		return config.BindsGRPC(*x.request.Timeouts) && (x.requestFlow.ended || x.requestFlow.paused)
	}
	return true
}

// awaitsUpload reports whether it is the client's turn to send.
func (x *exchange) awaitsUpload() bool {
	return x.clientMaySend() && x.record.Status == 0 && !x.record.GRPC
}

// restartTimer leaves alone the time that the guards were given.
func (x *exchange) restartTimer() {
	if x.request.Timeouts != nil {
		x.setTimer(x.timeout())
	}
}

func (x *exchange) setTimer(d time.Duration) {
	x.timer.SetAt(min(x.forwarder.loop.Now().Add(d), x.deadline))
}

func (x *exchange) expire() {
	x.lap()
	if x.forwarder.loop.Now() >= x.deadline {
		x.fail(message.Fault{Cause: message.DeadlineExceeded})
		return
	}
	if x.upstream == nil {
		x.fail(message.Fault{Cause: message.Undecided, Err: errGuardsSlow})
		return
	}
	quiet := min(conn.SinceSentBy(x.downstream), conn.SinceSentBy(x.upstream))
	if quiet < x.timeout()-kernelClockStep {
		x.setTimer(x.timeout() - quiet)
		return
	}
	fault := message.Fault{Cause: message.IdleTimeout}
	switch {
	case x.responseFlow.paused:
		fault = message.Fault{Cause: message.ClientStalled, Err: errReaderStall}
	case x.awaitsUpload():
		fault = message.Fault{Cause: message.ClientStalled, Err: errUploadStall}
	case x.awaitsResponse():
		fault.Cause = message.ResponseTimeout
	}
	if x.request.Retrier == nil {
		x.fail(fault)
		return
	}
	x.restartTimer()
	x.request.Retrier.TimedOut(fault)
}
