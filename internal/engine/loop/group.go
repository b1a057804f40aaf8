package loop

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"
)

// Options configure a Group. The zero value suits loops inside another program.
type Options struct {
	// Loops defaults to GOMAXPROCS.
	Loops int
	// Driver defaults to the fastest one that the system has.
	Driver NewDriver
	Hold   Hold
	// Log defaults to slog's default.
	Log *slog.Logger
}

// A Hold is how long a busy loop may keep its processor while it waits, which is cheaper than parking.
type Hold time.Duration

const (
	// Shared loops always park, as loops inside another program must.
	Shared Hold = 0
	// Dedicated is for a process that exists for its loops. Other goroutines get a turn once a millisecond.
	Dedicated = Hold(time.Millisecond)
	// Exclusive is for a process with no other urgent work. A park delays the requests that meet it by
	// about 100 µs, so these park as seldom as they can before the runtime, at 10 ms, preempts them.
	Exclusive = Hold(8 * time.Millisecond)
)

// A Group is the loops that share a job.
type Group struct {
	Loops   []*Loop
	started bool
}

// NewGroup makes loops that are not yet running. Until Start, the caller's goroutine counts as
// being on each of them.
func NewGroup(options Options) (*Group, error) {
	if options.Driver == nil {
		options.Driver = Native
	}
	options.Log = cmp.Or(options.Log, slog.Default())
	g := &Group{}
	for i := range cmp.Or(options.Loops, runtime.GOMAXPROCS(0)) {
		driver, err := options.Driver()
		if err != nil {
			g.Stop()
			return nil, fmt.Errorf("start an event loop: %w", err)
		}
		g.Loops = append(g.Loops, newLoop(driver, i, options))
	}
	return g, nil
}

// Start gives each loop its goroutine.
func (g *Group) Start() {
	g.started = true
	for _, l := range g.Loops {
		go l.run()
	}
}

// Each runs f on every loop that has not stopped, at the same time, and waits for all. Never call it on a loop.
func (g *Group) Each(f func(*Loop)) { g.on(g.Loops, f) }

func (g *Group) on(loops []*Loop, f func(*Loop)) {
	var pending sync.WaitGroup
	for _, l := range loops {
		if !g.started {
			f(l)
			continue
		}
		pending.Add(1)
		posted := l.Post(func() {
			defer pending.Done()
			f(l)
		})
		if !posted {
			pending.Done()
		}
	}
	pending.Wait()
}

// Stop closes every socket, whose handlers see ErrStopped, and waits for the loops to end.
func (g *Group) Stop() {
	g.Each(func(l *Loop) {
		if !g.started && !l.stopped {
			l.shutDown()
		}
		l.stopped = true
	})
	for _, l := range g.Loops {
		<-l.taskQueue.closed
	}
}

// Accepted counts the accepted connections that are open, or still sending their last output.
func (g *Group) Accepted() (n int) {
	for _, l := range g.Loops {
		n += int(l.accepted.Load())
	}
	return n
}

// leastLoaded picks the loop with the fewest accepted connections, and prefers home in a tie.
func (g *Group) leastLoaded(home *Loop) *Loop {
	best, load := home, home.accepted.Load()
	for _, l := range g.Loops {
		if n := l.accepted.Load(); n < load {
			best, load = l, n
		}
	}
	return best
}
