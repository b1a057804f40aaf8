package tracing

import (
	"sync"

	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// A finished request is all that its spans are made of.
type finished struct {
	spanContext
	record     record.Request
	tracestate string
	route      string
	size       size
}

// A size measures requests by their spans, and by about the bytes that those take in an export. In the
// queue they take no more.
type size struct{ spans, bytes int }

func sizeOf(trace *Trace, r *record.Request) size {
	const bareSpan = 512
	text := len(r.Method()) + len(r.Host()) + len(r.Path()) + len(r.UserAgent()) + len(r.ID()) + len(trace.tracestate)
	spans := 1 + len(r.Attempts)
	return size{spans, spans * (bareSpan + text)}
}

func (s size) plus(other size) size    { return size{s.spans + other.spans, s.bytes + other.bytes} }
func (s size) minus(other size) size   { return size{s.spans - other.spans, s.bytes - other.bytes} }
func (s size) exceeds(limit size) bool { return s.spans > limit.spans || s.bytes > limit.bytes }

// A queue takes finished requests from the loops to the exporter.
type queue struct {
	capacity, batch size
	batchReady      chan struct{}

	mu       sync.Mutex // never held during I/O
	requests []*finished
	size     size
	spare    []*finished // exported ones, whose memory spares a loop three allocations
}

// maxSpare is about one batch.
const maxSpare = 1024

func (q *queue) takeSpare() *finished {
	last := len(q.spare) - 1
	if last < 0 {
		return new(finished)
	}
	f := q.spare[last]
	q.spare = q.spare[:last]
	return f
}

// recycle takes back a batch whose upload is over.
func (q *queue) recycle(batch []*finished) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.spare = append(q.spare, batch[:min(len(batch), maxSpare-len(q.spare))]...)
}

// add copies a request, or reports false. Ordinary requests leave a quarter of the room to the notable ones,
// which are slow or failed.
func (q *queue) add(trace *Trace, r *record.Request, route string, notable bool) (added bool) {
	limit, own := q.capacity, sizeOf(trace, r)
	if !notable {
		limit = limit.minus(size{limit.spans / 4, limit.bytes / 4})
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	grown := q.size.plus(own)
	if grown.exceeds(limit) {
		return false
	}
	f := q.takeSpare()
	f.spanContext = trace.spanContext
	f.tracestate = string(trace.tracestate)
	f.route = route
	f.size = own
	f.record.CopyFrom(r, record.MaxText)
	q.requests = append(q.requests, f)
	q.size = grown
	if grown.exceeds(q.batch) {
		select {
		case q.batchReady <- struct{}{}:
		default:
		}
	}
	return true
}

// take removes the oldest requests, up to a batch. Unless partial is set, it takes only a full one.
func (q *queue) take(partial bool) (batch []*finished, spans int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !partial && !q.size.exceeds(q.batch) {
		return nil, 0
	}
	var taken size
	for _, f := range q.requests {
		if len(batch) > 0 && taken.plus(f.size).exceeds(q.batch) {
			break
		}
		batch = append(batch, f)
		taken = taken.plus(f.size)
	}
	clear(q.requests[:len(batch)])
	q.requests = q.requests[len(batch):]
	q.size = q.size.minus(taken)
	return batch, taken.spans
}
