package loop

import (
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const testBudget = 16 << 20

// useBudget gives a rig a budget in which only the kernel's memory is real.
func (r *rig) useBudget(heap *atomic.Int64) *memory.Budget {
	budget := memory.New(memory.Options{Log: slog.New(slog.DiscardHandler), Heap: heap.Load})
	r.t.Cleanup(budget.Close)
	budget.SetLimit(testBudget)
	r.UseBudget(budget)
	return budget
}

func TestStalledClientIsShedAndAQuietOneIsNot(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		var heap atomic.Int64
		budget, lost := r.useBudget(&heap), make(chan error, 1)
		quiet := dial(t, r.serve(nil, echo))
		expectEcho(t, quiet, "before")
		dial(t, r.serve(nil, func(s *script) {
			s.Write(noise)
			s.lost = func(err error) { lost <- err }
		}))
		testenv.Eventually(t, "the output is queued", func() bool { return r.sum(func(l *Loop) int { return l.Buffers.Lent() }) > 0 })
		heap.Store(testBudget*7/10 - budget.Stats().Used)
		budget.Check()
		if err := await(t, lost); !errors.Is(err, errShed) {
			t.Errorf("the stalled client was closed with %v", err)
		}
		expectEcho(t, quiet, "after")
	})
}

func TestClosedSocketCountsUntilItsOutputIsGone(t *testing.T) {
	const size = 600 << 10 // more than the peer's kernel takes, and less than ours
	r := newRig(t, Options{Loops: 1})
	var heap atomic.Int64
	budget := r.useBudget(&heap)
	address := r.serve(nil, func(s *script) {
		_ = syscall.SetsockoptInt(int(*s.socket.(*descriptor)), syscall.SOL_SOCKET, syscall.SO_SNDBUF, size)
		s.Write(noise[:size])
		s.Close()
	})
	orphans := func() int { return r.sum(func(l *Loop) int { return len(l.meter.orphans) }) }
	reader, sleeper := dial(t, address), dial(t, address)
	testenv.Eventually(t, "both are orphans", func() bool { return orphans() == 2 && r.Accepted() == 0 })
	if used := budget.Stats().Used; used < size {
		t.Errorf("only %d bytes count", used)
	}
	expectAll(t, reader, noise[:size])
	testenv.Eventually(t, "the one that was read is closed", func() bool { return orphans() == 1 })

	r.Each(func(l *Loop) { l.shed(1, 0) })
	if _, err := io.Copy(io.Discard, sleeper); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the other ended with %v, so its cut output could pass for whole", err)
	}
	testenv.Eventually(t, "nothing counts", func() bool { return orphans() == 0 && budget.Stats().Used <= socketCost })
}

func TestNothingIsReadWhileMemoryIsExhausted(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		var heap atomic.Int64
		client := dial(t, r.serve(nil, echo))
		expectEcho(t, client, "before")
		heap.Store(testBudget)
		budget := memory.New(memory.Options{Heap: heap.Load}) // which nobody relieves
		defer budget.Close()
		budget.SetLimit(testBudget)
		r.Each(func(l *Loop) {
			l.useBudget(budget, 1)
			l.checkBudget()
		})
		_, _ = io.WriteString(client, "held")
		_ = client.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		if n, _ := client.Read(make([]byte, 1)); n > 0 {
			t.Fatal("the input was read")
		}
		heap.Store(0)
		_ = client.SetReadDeadline(time.Now().Add(testTimeout))
		_ = client.CloseWrite()
		expectAll(t, client, []byte("held"))
	})
}

// Many connections are ready at once, and each byte of their input costs much memory.
func TestCostlyInputDoesNotOverrunTheBudget(t *testing.T) {
	t.Run("handled as it is read", func(t *testing.T) { testCostlyInput(t, false) })
	t.Run("left for the next handler", func(t *testing.T) { testCostlyInput(t, true) })
}

func testCostlyInput(t *testing.T, handsOver bool) {
	const clients, inputSize, costPerByte, limit = 4 * maxUnbatched, 32 << 10, 200, 128 << 20
	r := newRig(t, Options{Loops: 1})
	var heap atomic.Int64
	budget := memory.New(memory.Options{Heap: heap.Load}) // which nobody relieves
	defer budget.Close()
	budget.SetLimit(limit)
	var scripts []*script
	address := r.serve(nil, func(s *script) {
		scripts = append(scripts, s)
		sniffing := handsOver
		s.data = func(p []byte) int {
			if sniffing {
				sniffing = false
				s.Handle(s)
				return 0
			}
			heap.Add(int64(len(p)) * costPerByte)
			return len(p)
		}
	})
	var conns []io.Writer
	for range clients {
		conns = append(conns, dial(t, address))
	}
	testenv.Eventually(t, "all are accepted", func() bool { return r.sum(func(*Loop) int { return len(scripts) }) == clients })
	r.Each(func(l *Loop) {
		l.useBudget(budget, 1)
		l.checkBudget()
		for _, c := range conns {
			_, _ = c.Write(noise[:inputSize])
		}
	})
	testenv.Eventually(t, "memory is exhausted", func() bool { return budget.Level() == memory.Exhausted })
	r.Each(func(*Loop) {
		if used := heap.Load(); used > limit*85/100 {
			t.Errorf("reading stopped only at %d%% of the budget", 100*used/limit)
		}
		for _, s := range scripts {
			s.Abort()
		}
	})
}
