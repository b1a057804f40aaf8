// Package httpload sends a load run's requests over HTTP/1.1, HTTP/2 and gRPC, and judges the replies.
package httpload

import (
	"crypto/tls"
	"math/bits"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

// Options hold for every request of a Workload.
type Options struct {
	TLS *tls.Config
	// HTTP2 asks for HTTP/2 under TLS.
	HTTP2  bool
	Expect Expectation
}

// A Workload is a mix of requests, and a generator.Protocol.
type Workload struct {
	options  Options
	requests []*Request
	origins  []*origin

	// A request's number picks a place among the weights, laid end to end. Stepping by a stride that
	// shares no factor with their sum visits each place once in a round, and mixes the requests.
	ends   []uint64
	stride uint64
}

// New makes the workload of at least one request. Resolve must follow.
func New(requests []*Request, options Options) *Workload {
	w := &Workload{options: options, requests: requests, stride: 1}
	known := map[endpoint.Endpoint]int{}
	var unit, sum uint64
	for _, r := range requests {
		unit = gcd(unit, r.weight)
	}
	for _, r := range requests {
		server := r.Endpoint
		server.Target, server.User = "", nil
		if _, found := known[server]; !found {
			known[server] = len(w.origins)
			w.origins = append(w.origins, newOrigin(server, options))
		}
		r.origin = known[server]
		sum += r.weight / unit
		w.ends = append(w.ends, sum)
	}
	if sum > uint64(len(requests)) {
		const goldenSection = 0.618
		for w.stride = uint64(goldenSection * float64(sum)); gcd(w.stride, sum) != 1; {
			w.stride++
		}
	}
	return w
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func (w *Workload) pick(number uint64) *Request {
	if len(w.requests) == 1 {
		return w.requests[0]
	}
	high, low := bits.Mul64(number, w.stride)
	i, _ := slices.BinarySearch(w.ends, bits.Rem64(high, low, w.ends[len(w.ends)-1])+1)
	return w.requests[i]
}

// Protocols names those that the workload speaks, for people.
func (w *Workload) Protocols() (names []string) {
	for _, o := range w.origins {
		if !slices.Contains(names, o.name) {
			names = append(names, o.name)
		}
	}
	return names
}

// Multiplexed reports whether every connection can carry several requests at once.
func (w *Workload) Multiplexed() bool {
	return !slices.ContainsFunc(w.origins, func(o *origin) bool { return o.protocol == conn.HTTP1 })
}

// LoopBound is for the generator.
func (*Workload) LoopBound() {}

// Attach is for the generator.
func (w *Workload) Attach(l *loop.Loop) func(*generator.Lane) generator.Client {
	shared := &local{Workload: w, conns: conn.NewLocal(l)}
	shared.conns.Unfold = true
	return func(lane *generator.Lane) generator.Client {
		return &client{local: shared, lane: lane, links: make([]*link, len(w.origins))}
	}
}

// A local is what the clients of one loop share.
type local struct {
	*Workload
	conns     *conn.Local
	exchanges []*exchange // by the slot of their call
	scratch   scratch
	// implemented says that some reply was not gRPC's UNIMPLEMENTED.
	implemented   bool
	unimplemented int
}

// A client is one lane. Like a browser, it keeps a connection to each server that it has used.
type client struct {
	*local
	lane  *generator.Lane
	links []*link
}

func (c *client) link(origin int) *link {
	if c.links[origin] == nil {
		o := c.origins[origin]
		c.links[origin] = &link{client: c, origin: o, address: c.lane.Index % max(o.preferred, 1)}
	}
	return c.links[origin]
}

func (c *client) Connect() {
	k := c.link(c.lane.Index % len(c.origins))
	k.announce = true
	k.dial()
}

func (c *client) Send(call *generator.Call) {
	for call.Slot >= len(c.exchanges) {
		c.exchanges = append(c.exchanges, new(exchange))
	}
	x, request := c.exchanges[call.Slot], c.pick(call.Number)
	x.call, x.request, x.link, x.refusals = call, request, c.link(request.origin), 0
	x.link.enqueue(x)
}

// noteUnimplemented halts a run of a mistyped method, which no schema was there to catch.
func (c *client) noteUnimplemented() {
	const enough = 100 // more than a proxy's odd reply, or one stale server among many, would give in a row
	c.unimplemented++
	if c.unimplemented == enough && !c.implemented && len(c.requests) == 1 && c.requests[0].encode == nil {
		c.lane.Halt("the server does not know the method")
	}
}

func (c *client) Retire() {
	for _, k := range c.links {
		if k != nil && k.current != nil && k.current.side != nil {
			k.current.side.Retire()
		}
	}
}

func (c *client) Cancel(call *generator.Call) { c.exchanges[call.Slot].cancel() }
