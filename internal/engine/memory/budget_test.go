package memory

import (
	"log/slog"
	"math"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const mebibyte = 1 << 20

// A process is a made-up heap, in MiB, under a budget of 100.
type process struct{ fixed, stalled, moving, surveys atomic.Int64 }

func (p *process) start(t *testing.T, dedicated bool, fixed, stalled, moving int64) *Budget {
	p.fixed.Store(fixed)
	p.stalled.Store(stalled)
	p.moving.Store(moving)
	heap := func() int64 { return (p.fixed.Load() + p.stalled.Load() + p.moving.Load()) * mebibyte }
	b := New(Options{Dedicated: dedicated, Log: slog.New(slog.DiscardHandler), Heap: heap})
	t.Cleanup(b.Close)
	b.SetLimit(100 * mebibyte)
	b.Watch(p)
	return b
}

func (p *process) Held() int64 {
	p.surveys.Add(1)
	return (p.stalled.Load() + p.moving.Load()) * mebibyte
}

func (p *process) Shed(share float64, stalledFor time.Duration) Freed {
	wanted := int64(math.Ceil(share * float64(p.stalled.Load()+p.moving.Load())))
	from := &p.stalled
	if stalledFor == 0 {
		from = &p.moving
	}
	n := min(wanted, from.Load())
	from.Add(-n)
	return Freed{Bytes: n * mebibyte, Cuts: int(n)}
}

func TestWhatIsShed(t *testing.T) {
	for _, c := range []struct {
		name                   string
		dedicated              bool
		fixed, stalled, moving int64
		level                  Level
		keepsMoving            bool
	}{
		{"stalled work goes first", true, 10, 50, 30, Ample, true},
		{"sound work stays while memory is short", true, 10, 0, 60, Short, true},
		{"sound work stays while requests are refused", true, 10, 0, 70, Full, true},
		{"sound work goes once memory is exhausted", true, 10, 0, 80, Short, false},
		{"a large configuration stops no traffic", true, 78, 0, 1, Ample, true},
		{"nor does the program around a gateway", false, 95, 0, 1, Ample, true},
		{"a dedicated process is never filled", true, 95, 0, 1, Full, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var p process
			b := p.start(t, c.dedicated, c.fixed, c.stalled, c.moving)
			testenv.Eventually(t, "the level settles", func() bool {
				b.Check()
				return b.Level() == c.level && (c.stalled > 0 || p.surveys.Load() > 2)
			})
			if kept := p.moving.Load() == c.moving; kept != c.keepsMoving {
				t.Errorf("%d MiB of %d are still moving", p.moving.Load(), c.moving)
			}
			if room := b.Headroom(); (room > 0) != (c.level == Ample) {
				t.Errorf("the headroom is %d", room)
			}
			if admitted := b.Admit(); admitted != (c.level < Full) || admitted != (b.Stats().Refused == 0) {
				t.Errorf("admitted: %v, with %+v", admitted, b.Stats())
			}
		})
	}
}

func TestKernelMemoryCounts(t *testing.T) {
	b := New(Options{Heap: func() int64 { return 0 }})
	defer b.Close()
	b.SetLimit(100 * mebibyte)
	b.AddKernel(20 * mebibyte)
	if !b.Tight() || b.Level() != Ample {
		t.Errorf("at a fifth, tight is %v and the level %v", b.Tight(), b.Level())
	}
	b.AddKernel(70 * mebibyte)
	if b.Level() != Exhausted {
		t.Errorf("the level is %v", b.Level())
	}
}

func TestLimitIsTheSystemsAtMost(t *testing.T) {
	b := New(Options{})
	defer b.Close()
	system := b.Stats().Limit
	b.SetLimit(system + 1)
	if stats := b.Stats(); system > 1<<50 || stats.Limit != system || stats.Used <= 0 {
		t.Errorf("the system's limit is %d, and the budget %+v", system, stats)
	}
}

func TestCollectorIsTunedOnlyInADedicatedProcessThatSetNoLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	const limit, own = 1000 * mebibyte, 900 * mebibyte
	for _, c := range []struct {
		dedicated    bool
		before, want int64
	}{{true, math.MaxInt64, limit / 100 * exhaustedPercent}, {true, own, own}, {false, math.MaxInt64, math.MaxInt64}} {
		debug.SetMemoryLimit(c.before)
		b := New(Options{Dedicated: c.dedicated})
		b.SetLimit(limit)
		during := debug.SetMemoryLimit(-1)
		b.Close()
		if after := debug.SetMemoryLimit(-1); during != c.want || after != c.before {
			t.Errorf("%+v: the runtime's limit was %d, and afterwards %d", c, during, after)
		}
	}
}
