package loop

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/memory"
)

// memoryUseCost stands for the state of a connection or a stream, apart from its buffers.
const memoryUseCost = 8 << 10

var errShed = errors.New("closed for lack of memory")

// A MemoryUse is the memory that shedding one thing would free: a client's connection, or one of its streams.
type MemoryUse struct {
	// Bytes wait in buffers, including those of the upstream connection that serves it alone.
	Bytes int
	// Since is when it last made progress.
	Since Time
	// Idle says that it carries no request.
	Idle bool
	// Shed closes or resets it. It does nothing if that has happened in the meantime.
	Shed func()
}

// A Holder is the Handler of an accepted connection that knows more about its memory than the loop does.
type Holder interface {
	// MemoryUses is given the loop's estimate for the connection. It reports a corrected one, and one
	// for each stream that can be shed by itself.
	MemoryUses(own MemoryUse, report func(MemoryUse))
}

func (h *MemoryUse) cost() int64 { return int64(h.Bytes) + memoryUseCost }

// stalled reports whether h has made no progress for d. It is false for a request
// that holds little, however long it waits: a long poll, or a quiet tunnel.
func (h *MemoryUse) stalled(now Time, d time.Duration) bool {
	if h.Idle {
		return now.Sub(h.Since) >= max(d, time.Second) // a new client needs a few round trips
	}
	return h.Bytes >= minBacklog && now.Sub(h.Since) >= d
}

// shedPriority ranks holdings by how much they have held for how long.
func (h *MemoryUse) shedPriority(now Time) float64 {
	return float64(h.cost()) * float64(now.Sub(h.Since)+minSweepGap)
}

// listMemoryUses reports every holding, and returns the bytes that traffic holds on the loop.
func (l *Loop) listMemoryUses(report func(MemoryUse)) (held int64) {
	l.sweep()
	count := func(h MemoryUse) {
		held += h.cost()
		report(h)
	}
	for c := range l.conns {
		if !c.inbound && c.phase != closing {
			held += int64(c.Held()) // it is shed with its clients
			continue
		}
		own := MemoryUse{Bytes: c.Held(), Since: c.usage.since, Idle: c.phase == handshaking, Shed: c.shed}
		if holder, ok := c.handler.(Holder); ok && c.phase == open {
			holder.MemoryUses(own, count)
		} else {
			count(own)
		}
	}
	for _, o := range l.meter.orphans {
		count(MemoryUse{Bytes: o.output, Since: o.since, Shed: func() { l.closeOrphan(o, true) }})
	}
	return held
}

func (c *Conn) shed() { c.fail(errShed) }

// shed closes the worst holdings, until a share of what the loop holds is freed. See memory.Consumer.
func (l *Loop) shed(share float64, stalledFor time.Duration) (freed memory.Freed) {
	var candidates []MemoryUse
	held := l.listMemoryUses(func(h MemoryUse) {
		if stalledFor == 0 || h.stalled(l.now, stalledFor) {
			candidates = append(candidates, h)
		}
	})
	slices.SortFunc(candidates, func(a, b MemoryUse) int { return cmp.Compare(b.shedPriority(l.now), a.shedPriority(l.now)) })
	for _, h := range candidates {
		if freed.Bytes >= int64(share*float64(held)) {
			break
		}
		l.callRecovering(h.Shed)
		freed.Bytes += h.cost()
		freed.Cuts++
	}
	l.Buffers.trim()
	l.reportKernelMemory()
	return freed
}

// consumer is a Group as its budget sees it.
type consumer struct{ *Group }

func (g consumer) Held() int64 {
	var held atomic.Int64
	g.Each(func(l *Loop) { held.Add(l.listMemoryUses(func(MemoryUse) {})) })
	return held.Load()
}

func (g consumer) Shed(share float64, stalledFor time.Duration) (total memory.Freed) {
	var mu sync.Mutex
	g.Each(func(l *Loop) {
		freed := l.shed(share, stalledFor)
		mu.Lock()
		defer mu.Unlock()
		total.Bytes += freed.Bytes
		total.Cuts += freed.Cuts
	})
	return total
}
