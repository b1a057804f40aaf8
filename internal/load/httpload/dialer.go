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

// A dialer holds a lane's connection to one server, and the requests that wait for it. It connects whenever a
// request waits and it has no connection.
type dialer struct {
	client   *client
	upstream *upstream

	current *connection // nil while there is none
	address int
	tried   int // addresses that have failed in a row
	// responses counts all responses, which shows whether the server does any work between refusals of a request.
	responses uint64

	first, last *exchange // those that wait for room
	announce    bool      // the lane waits for the result of the first dial
	flushing    bool
}

// A connection is one socket of a dialer. It may still finish requests after the dialer has replaced it.
type connection struct {
	dialer         *dialer
	client         conn.Client // nil until it is open
	meter          conn.Meter
	sent, received int64 // the bytes that have been reported to the lane
	responded      bool
}

func (d *dialer) enqueue(x *exchange) {
	if d.first == nil {
		d.first = x
	} else {
		d.last.next = x
	}
	d.last = x
	d.flush()
}

func (d *dialer) dequeue() *exchange {
	x := d.first
	d.first = x.next
	x.next = nil
	return x
}

func (d *dialer) remove(x *exchange) {
	var before *exchange
	place := &d.first
	for *place != x {
		before, place = *place, &(*place).next
	}
	*place = x.next
	x.next = nil
	if d.last == x {
		d.last = before
	}
}

func (d *dialer) isOpen() bool { return d.current != nil && d.current.client != nil }

// flush sends the waiting requests for which there is room, and dials if there is no connection.
func (d *dialer) flush() {
	if d.flushing {
		return
	}
	d.flushing = true
	for d.first != nil && d.isOpen() && d.current.client.Room() > 0 {
		d.dequeue().begin(d.current)
	}
	d.flushing = false
	if d.first != nil && d.current == nil {
		d.dial()
	}
}

func (d *dialer) dial() {
	u, c := d.upstream, &connection{dialer: d}
	d.current = c
	if u.lookupErr != nil {
		// Fail later, as a real dial would. A failed request is followed by another, so failing at once would recurse.
		d.client.conns.Loop.Post(func() { c.Gone(nil, message.Fault{Cause: message.DNSFailure, Err: u.lookupErr}) })
		return
	}
	target := conn.Target{Address: u.addresses[d.address], Protocol: u.protocol, TLS: u.tls, Streams: d.client.lane.Streams}
	d.client.conns.Dial(&target, connectTimeout, c)
}

func (c *connection) Vacant(client conn.Client) {
	d := c.dialer
	if c.client == nil {
		c.client = client
		c.meter = client.(conn.Meter)
		d.tried = 0
		d.connected(nil)
	}
	if lane := d.client.lane; lane.Streams > 1 {
		// With several servers a lane has one limit for all, and requests beyond a server's own wait here.
		lane.Allow(client.Room() + client.Active())
	}
	d.flush()
}

func (c *connection) Gone(_ conn.Client, fault message.Fault) {
	d := c.dialer
	d.current = nil
	if c.client != nil {
		d.flush()
		return
	}
	if addresses := len(d.upstream.addresses); addresses > 1 && unreachable(fault.Cause) {
		d.address = (d.address + 1) % addresses
		d.tried++
		if d.tried < addresses {
			d.dial()
			return
		}
	}
	d.tried = 0
	d.fail(fault)
}

func unreachable(cause message.Cause) bool {
	return cause == message.ConnectRefused || cause == message.ConnectFailed || cause == message.ConnectTimeout
}

// fail ends the requests that waited for a connection which did not open. Those that join meanwhile get a new one.
func (d *dialer) fail(fault message.Fault) {
	failure := d.upstream.explain(fault)
	if fault.Cause == message.LocalLimit {
		d.client.lane.Warn(localLimitWarning)
	}
	d.connected(failure)
	d.flushing = true
	last := d.last
	for more := true; more && d.first != nil; {
		x := d.dequeue()
		more = x != last
		x.finish(generator.Outcome{Failed: true, Cause: failure.Cause, Err: failure, Unsent: true})
	}
	d.flushing = false
	d.flush()
}

func (d *dialer) connected(failure *generator.ConnectError) {
	if d.announce {
		d.announce = false
		d.client.lane.Connected(failure)
	}
}

func (c *connection) countTraffic() {
	sent, received := c.meter.Traffic()
	c.dialer.client.lane.Transfer(int(sent-c.sent), int(received-c.received))
	c.sent = sent
	c.received = received
}
