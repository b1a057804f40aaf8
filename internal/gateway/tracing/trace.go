package tracing

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// A Trace is one request's part in a trace. It is reused, and then allocates nothing.
type Trace struct {
	spanContext
	// The request's headers point into these.
	traceparent traceparent
	tracestate  []byte
	// random is seeded by the runtime's generator, which costs nearly twice as much for each ID.
	random rand.PCG
}

// A spanContext is what spans need besides the request's record.
type spanContext struct {
	spanID, parentID uint64 // of the SERVER span; parentID is 0 if the trace began here
	flags            byte
	clientTLS        bool
	// sentPath is how many of the last bytes of the client's path the server got as its own, at most. It is 0 after any
	// other rewrite, which may have put a header's value or a secret there.
	sentPath uint16
	peer     netip.AddrPort
	// tlsAttempts has a bit for each attempt at a server under TLS.
	tlsAttempts uint64
}

// Begin continues the client's trace, or starts one, and replaces the request's Trace Context headers. Until the
// first attempt they name the SERVER span, which is what an auth service or a handler gets as its parent.
func (t *Tracer) Begin(trace *Trace, h *message.Head, peer *conn.Peer, r *record.Request) (sampled bool) {
	trace.spanContext = spanContext{}
	if trace.random == (rand.PCG{}) {
		trace.random.Seed(rand.Uint64(), rand.Uint64())
	}
	trace.spanID = trace.newID()
	trace.clientTLS = peer.TLS != nil
	trace.peer = peer.Address
	continues := trace.takeHeaders(h, &r.TraceID)
	if !continues {
		binary.BigEndian.PutUint64(r.TraceID[:8], trace.newID())
		binary.BigEndian.PutUint64(r.TraceID[8:], trace.newID())
	}
	if !continues || !t.sampler.parentBased {
		trace.flags &^= flagSampled
		if t.sampler.samples(&r.TraceID) {
			trace.flags |= flagSampled
		}
	}
	trace.traceparent.set(&r.TraceID, trace.spanID, trace.flags)
	addField(h, &traceparentField, trace.traceparent[:])
	if len(trace.tracestate) > 0 {
		addField(h, &tracestateField, trace.tracestate)
	}
	return trace.flags&flagSampled != 0
}

// newID is never zero, which stands for none.
func (t *Trace) newID() uint64 { return max(t.random.Uint64(), 1) }

// attemptID derives the ID of an attempt's CLIENT span, so that none needs storing. The step is odd, so no two
// attempts get the same.
func (c *spanContext) attemptID(index int) uint64 {
	const step = 0x9e3779b97f4a7c15
	return max(c.spanID+uint64(index+1)*step, 1)
}

func (c *spanContext) serverTLS(index int) bool { return c.tlsAttempts&(1<<(index%64)) != 0 }

// BeginAttempt makes the request's traceparent name the record's latest attempt, which is about to send h.
func (t *Trace) BeginAttempt(h *message.Head, r *record.Request, serverTLS bool) {
	index := len(r.Attempts) - 1
	t.traceparent.setParent(t.attemptID(index))
	if serverTLS {
		t.tlsAttempts |= 1 << (index % 64)
	}
	if r.Shows(h) {
		t.sentPath = record.MaxText
		return
	}
	path := h.Target
	if query := bytes.IndexByte(path, '?'); query >= 0 {
		path = path[:query]
	}
	if bytes.HasSuffix(r.Path(), path) {
		t.sentPath = uint16(len(path))
	}
}

// Export queues the spans of a finished request. route is its http.route, or empty. The trace may have begun
// under an earlier Tracer.
func (t *Tracer) Export(trace *Trace, r *record.Request, route string) {
	t.exporter.add(trace, r, route, r.IsNotable())
}

// A sampler decides at a request's start, as the SDK's samplers of the same names do.
type sampler struct {
	parentBased bool // a client's flag decides for its trace
	ratio       float64
}

func (s sampler) samples(id *record.TraceID) bool {
	return binary.BigEndian.Uint64(id[8:])>>1 < uint64(s.ratio*(1<<63))
}
