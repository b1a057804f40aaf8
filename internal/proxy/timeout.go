package proxy

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// readDeadline makes a gRPC caller's deadline the gateway's too.
func (x *exchange) readDeadline() {
	if !x.grpc {
		return
	}
	if f := message.Find(x.head.Fields, message.GRPCTimeout); f != nil {
		if d, ok := message.ParseGRPCTimeout(f.Value); ok {
			x.deadline = x.began.Add(d)
		}
	}
}

// patience is how long the exchange may now go without a byte moving.
func (x *exchange) patience() time.Duration {
	if x.awaitsReply() {
		return x.target.timeouts.Response
	}
	return x.target.timeouts.StreamIdle
}

// awaitsReply reports whether timeouts.response applies. Most gRPC servers send their headers only with
// the first message, which a long call or a watch may not have for hours. So it binds a gRPC call only
// where it was set, and not while the caller is free to send more.
func (x *exchange) awaitsReply() bool {
	if x.status != 0 {
		return false
	}
	return !x.grpc || config.BindsGRPC(x.target.timeouts) && (x.requestEnded || x.clientHeld)
}

func (x *exchange) restartTimer() {
	if x.target != nil {
		x.setTimer(x.patience())
	}
}

func (x *exchange) setTimer(d time.Duration) {
	x.timer.SetAt(min(x.forwarder.loop.Now().Add(d), x.deadline))
}

func (x *exchange) expire() {
	if x.forwarder.loop.Now() >= x.deadline {
		x.fail(message.Fault{Cause: message.DeadlineExceeded})
		return
	}
	if x.passage != nil && x.passage.Waiting() {
		x.fail(message.Fault{Cause: message.Undecided})
		return
	}
	if x.server == nil {
		(*fromServer)(x).Denied(message.Fault{Cause: message.ConnectTimeout, Unprocessed: true})
		return
	}
	if quiet := min(conn.SinceSentBy(x.client), conn.SinceSentBy(x.server)); quiet < x.patience()-kernelClockStep {
		x.setTimer(x.patience() - quiet)
		return
	}
	cause := message.IdleTimeout
	switch {
	case x.serverHeld, x.status == 0 && !x.requestEnded && !x.clientHeld && !x.awaitsContinue && !x.grpc:
		cause = message.ClientStalled
	case x.awaitsReply():
		cause = message.ReplyTimeout
	}
	fault := message.Fault{Cause: cause}
	x.dropServer(fault)
	x.serverFailed(fault)
}

// kernelClockStep is how coarsely the kernel may say when it last sent.
const kernelClockStep = 10 * time.Millisecond
