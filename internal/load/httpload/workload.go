// Package httpload sends a load run's requests over HTTP/1.1, HTTP/2 and gRPC, and judges the responses.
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
	options   Options
	requests  []*Request
	upstreams []*upstream

	// ends holds the cumulative weights. A call's number times stride, modulo their sum, picks a request. The stride
	// is coprime with the sum, so each round visits every position once, in a mixed order.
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
		server.Target = ""
		server.User = nil
		if _, found := known[server]; !found {
			known[server] = len(w.upstreams)
			w.upstreams = append(w.upstreams, newUpstream(server, options))
		}
		r.upstream = known[server]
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
	for _, u := range w.upstreams {
		if !slices.Contains(names, u.name) {
			names = append(names, u.name)
		}
	}
	return names
}

// Multiplexed reports whether every connection can carry several requests at once.
func (w *Workload) Multiplexed() bool {
	return !slices.ContainsFunc(w.upstreams, func(u *upstream) bool { return u.protocol == conn.HTTP1 })
}

// LoopBound implements generator.LoopBound.
func (*Workload) LoopBound() {}

// Attach implements generator.Protocol.
func (w *Workload) Attach(l *loop.Loop) func(*generator.Lane) generator.Client {
	shared := &loopState{Workload: w, conns: conn.NewLocal(l)}
	shared.conns.Unfold = true
	return func(lane *generator.Lane) generator.Client {
		return &client{loopState: shared, lane: lane, dialers: make([]*dialer, len(w.upstreams))}
	}
}

// A loopState is what the clients of one loop share.
type loopState struct {
	*Workload
	conns     *conn.Local
	exchanges []*exchange // by the slot of their call
	scratch   scratch
	// implemented says that some response was not gRPC's UNIMPLEMENTED.
	implemented   bool
	unimplemented int
}

// A client is one lane. Like a browser, it keeps a connection to each server that it has used.
type client struct {
	*loopState
	lane    *generator.Lane
	dialers []*dialer
}

func (c *client) dialer(upstream int) *dialer {
	if c.dialers[upstream] == nil {
		u := c.upstreams[upstream]
		c.dialers[upstream] = &dialer{client: c, upstream: u, address: c.lane.Index % max(u.preferred, 1)}
	}
	return c.dialers[upstream]
}

func (c *client) Connect() {
	d := c.dialer(c.lane.Index % len(c.upstreams))
	d.announce = true
	d.dial()
}

func (c *client) Send(call *generator.Call) {
	for call.Slot >= len(c.exchanges) {
		c.exchanges = append(c.exchanges, new(exchange))
	}
	x, request := c.exchanges[call.Slot], c.pick(call.Number)
	x.call = call
	x.request = request
	x.dialer = c.dialer(request.upstream)
	x.refusals = 0
	x.dialer.enqueue(x)
}

// noteUnimplemented halts a run whose gRPC method is mistyped. Without a schema, nothing finds that earlier.
func (c *client) noteUnimplemented() {
	const enough = 100 // more than a proxy's odd response, or one stale server among many, would give in a row
	c.unimplemented++
	oneMethodWithoutSchema := len(c.requests) == 1 && c.requests[0].encode == nil
	if c.unimplemented == enough && !c.implemented && oneMethodWithoutSchema {
		c.lane.Halt("the server does not know the method")
	}
}

func (c *client) Retire() {
	for _, d := range c.dialers {
		if d != nil && d.isOpen() {
			d.current.client.Retire()
		}
	}
}

func (c *client) Cancel(call *generator.Call) { c.exchanges[call.Slot].cancel() }
