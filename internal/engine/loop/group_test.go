package loop

import (
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMailKeepsItsOrder(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		const tasks = 5000
		var next [4]int
		var senders sync.WaitGroup
		for sender := range next {
			senders.Go(func() {
				for i := range tasks {
					r.Loops[0].Post(func() {
						if next[sender] == i {
							next[sender]++
						}
					})
				}
			})
		}
		senders.Wait()
		r.Each(func(*Loop) {})
		if next != [4]int{tasks, tasks, tasks, tasks} {
			t.Errorf("in order: %v", next)
		}
	})
}

// Each round finds the loop on its way into a wait, where a wake-up is easiest to lose.
func TestNoWakeUpIsLost(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		l, done := r.Loops[0], make(chan struct{})
		for range 2000 {
			l.Post(func() { l.Go(runtime.Gosched, func() { done <- struct{}{} }) })
			await(t, done)
		}
	})
}

func TestConnectionsGoToTheLeastLoadedLoop(t *testing.T) {
	for _, driver := range []NewDriver{Native, Portable} {
		r, placed := newRig(t, Options{Loops: 3, Driver: driver}), make(chan int, 1)
		address := r.serve(nil, func(s *script) { placed <- s.Loop().Index() })
		var byLoop [3][]net.Conn
		for range 6 {
			c := dial(t, address)
			i := await(t, placed)
			byLoop[i] = append(byLoop[i], c)
		}
		if len(byLoop[0]) != 2 || len(byLoop[1]) != 2 {
			t.Fatalf("placed as %v", byLoop)
		}
		_ = byLoop[1][0].Close()
		testenv.Eventually(t, "one has left", func() bool { return r.Accepted() == 5 })
		dial(t, address)
		if i := await(t, placed); i != 1 {
			t.Errorf("the next went to loop %d", i)
		}
	}
}

func TestBurstOfConnectionsIsAccepted(t *testing.T) {
	r := newRig(t, Options{Loops: 1})
	address := r.serve(nil, echo)
	const burst = acceptsPerTurn + 10
	r.Each(func(*Loop) { // the loop is held up, so all arrive under one event
		for range burst {
			dial(t, address)
		}
	})
	testenv.Eventually(t, "all are in", func() bool { return r.Accepted() == burst })
}

type countingDriver struct {
	Driver
	waits *atomic.Int64
}

func (d countingDriver) Wait(deadline Time, hold Hold) []Event {
	d.waits.Add(1)
	return d.Driver.Wait(deadline, hold)
}

func TestIdleLoopDoesNotSpin(t *testing.T) {
	for _, driver := range []NewDriver{Native, Portable} {
		var waits atomic.Int64
		r := newRig(t, Options{Loops: 1, Hold: Dedicated, Driver: func() (Driver, error) { return countingDriver{must(driver()), &waits}, nil }})
		paused := r.serve(nil, func(s *script) { s.Pause(); s.SetTimeout(time.Second / 4); s.timeout = s.Abort })
		sendAndShut(dial(t, paused), []byte("unread"))
		c := dial(t, r.serve(nil, echo))
		for range 100 {
			expectEcho(t, c, "x")
		}
		before := waits.Load()
		time.Sleep(100 * time.Millisecond)
		if n := waits.Load() - before; n > 20 {
			t.Errorf("%d turns with nothing to do", n)
		}
	}
}

// Two connections of one Exclusive loop keep it busy on the only processor. A goroutine must still
// get to use Go's own poller, timers and collector.
func TestBusyLoopStarvesNobody(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r := newRig(t, Options{Loops: 1, Hold: Exclusive})
	address := r.serve(nil, echo)
	var rally *script
	r.connect(address, nil, func(s *script) { rally = s; echo(s); s.Write([]byte("ball")) })
	defer r.Each(func(*Loop) { rally.Abort() })

	c := dial(t, address)
	for range 20 {
		expectEcho(t, c, "x")
		time.Sleep(time.Microsecond)
	}
	runtime.GC()
	if r.sum(func(*Loop) int { return int(rally.Received()) }) <= len("ball") {
		t.Error("the loop was not busy")
	}
}
