package httpload

import (
	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	localLimitAdvice  = "this is the generator's limit, not the server's: lower -c, keep connections alive, or raise ulimit -n and the range of local ports"
	localLimitWarning = "this machine ran out of descriptors or local ports; " + localLimitAdvice
)

// A link is a lane's way to one server. It connects whenever a request waits and it has no connection.
type link struct {
	client *client
	origin *origin

	current *connection // nil while there is none
	address int
	tried   int // addresses that have failed in a row
	// replies shows whether the server does any work between the times that it refuses a request.
	replies uint64

	first, last        *exchange // those that wait for room
	announce, flushing bool
}

// A connection is one socket of a link, which may go on finishing requests after its successor has come.
type connection struct {
	link           *link
	side           conn.Client // nil until it is open
	meter          conn.Meter
	sent, received int64 // as far as they are counted
	replied        bool
}

func (k *link) enqueue(x *exchange) {
	if k.first == nil {
		k.first = x
	} else {
		k.last.next = x
	}
	k.last = x
	k.flush()
}

func (k *link) dequeue() *exchange {
	x := k.first
	k.first, x.next = x.next, nil
	return x
}

func (k *link) remove(x *exchange) {
	var before *exchange
	place := &k.first
	for *place != x {
		before, place = *place, &(*place).next
	}
	*place, x.next = x.next, nil
	if k.last == x {
		k.last = before
	}
}

func (k *link) flush() {
	if k.flushing {
		return
	}
	k.flushing = true
	for k.first != nil && k.current != nil && k.current.side != nil && k.current.side.Room() > 0 {
		k.dequeue().begin(k.current)
	}
	k.flushing = false
	if k.first != nil && k.current == nil {
		k.dial()
	}
}

func (k *link) dial() {
	o, c := k.origin, &connection{link: k}
	k.current = c
	if o.lookupErr != nil {
		// By mail, as any dial's answer comes later: a request that fails at once is followed by another.
		k.client.conns.Loop.Post(func() { c.Gone(nil, message.Fault{Cause: message.DNSFailure, Err: o.lookupErr}) })
		return
	}
	target := conn.Target{Address: o.addresses[k.address], Protocol: o.protocol, TLS: o.tls, Streams: k.client.lane.Streams}
	k.client.conns.Dial(&target, longestConnect, c)
}

func (c *connection) Vacant(side conn.Client) {
	k := c.link
	if c.side == nil {
		c.side, c.meter, k.tried = side, side.(conn.Meter), 0
		k.connected(nil)
	}
	if lane := k.client.lane; lane.Streams > 1 {
		// With several servers a lane has one limit for all, and requests beyond a server's own wait here.
		lane.Allow(side.Room() + side.Active())
	}
	k.flush()
}

func (c *connection) Gone(_ conn.Client, fault message.Fault) {
	k := c.link
	k.current = nil
	if c.side != nil {
		k.flush()
		return
	}
	if addresses := len(k.origin.addresses); addresses > 1 && unreachable(fault.Cause) {
		k.address = (k.address + 1) % addresses
		k.tried++
		if k.tried < addresses {
			k.dial()
			return
		}
	}
	k.tried = 0
	k.fail(fault)
}

func unreachable(cause message.Cause) bool {
	return cause == message.ConnectRefused || cause == message.ConnectFailed || cause == message.ConnectTimeout
}

// fail ends the requests that waited for a connection which did not open. Those that join meanwhile get a new one.
func (k *link) fail(fault message.Fault) {
	failure := k.origin.explain(fault)
	if fault.Cause == message.LocalLimit {
		k.client.lane.Warn(localLimitWarning)
	}
	k.connected(failure)
	k.flushing = true
	for last, more := k.last, k.first != nil; more && k.first != nil; {
		x := k.dequeue()
		more = x != last
		x.finish(generator.Outcome{Failed: true, Cause: failure.Cause, Err: failure, Unsent: true})
	}
	k.flushing = false
	k.flush()
}

func (k *link) connected(failure *generator.ConnectError) {
	if k.announce {
		k.announce = false
		k.client.lane.Connected(failure)
	}
}

func (c *connection) countTraffic() {
	sent, received := c.meter.Traffic()
	c.link.client.lane.Transfer(int(sent-c.sent), int(received-c.received))
	c.sent, c.received = sent, received
}
