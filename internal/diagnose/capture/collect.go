package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	// mostLooks bounds the heap and goroutine profiles between the first and the last.
	mostLooks = 8
	// longestTrace is the most bytes that a trace may take.
	longestTrace = 64 << 20
	// lastLook is how long the closing profiles may take after Ctrl-C.
	lastLook = 3 * time.Second

	// A dump stops the world for some microseconds a goroutine. Under load of our own making that harms nobody.
	mostDumped, mostDumpedUnderLoad = 10_000, 100_000

	mutexPart, blockPart = "mutex profile", "block profile"
)

// A collector takes the profiles of one run.
//
// The CPU profile comes in slices. All else is asked for between them, and the trace after them, so that none of
// it counts in the shares of CPU time. Slices also leave something to report after Ctrl-C or a crash, and pass
// under most values of WriteTimeout.
type collector struct {
	*session
	server                   *pprofServer
	cpu, heaps, mutex, block []*evidence.Profile
	// missing has the parts that have a note already.
	missing map[string]bool
	// slice is the seconds of CPU profile that are asked for at once.
	slice int
}

func (s *session) collect(ctx context.Context, server *pprofServer) {
	c := &collector{session: s, server: server, missing: map[string]bool{}, slice: 1}
	seconds := int((s.Duration + time.Second - 1) / time.Second)
	if seconds > 5 {
		c.slice = min(max(2, seconds/10), 10)
	}
	s.sayf("profiling %s for %s, then tracing it", server, figure.Duration(time.Duration(seconds)*time.Second))
	c.lookAtGoroutines(ctx, true)
	c.lookAtLocks(ctx)
	c.lookAtHeap(ctx, "heap?gc=1")
	c.readMemStats(ctx, true)
	s.watchHost()
	for done, looks := 0, 1; done < seconds && ctx.Err() == nil; {
		done += c.takeSlice(ctx, min(c.slice, seconds-done, done+1)) // the first are short, in case they are the last
		s.readHost()
		if done < seconds && done*mostLooks >= looks*seconds && !server.budget.HalfSpent() {
			looks++
			c.lookAtHeap(ctx, "heap")
			c.lookAtGoroutines(ctx, false)
		}
	}
	closing, cancel := outlive(ctx, lastLook)
	defer cancel()
	c.readMemStats(closing, false)
	c.lookAtHeap(closing, "heap?gc=1")
	c.lookAtLocks(closing)
	c.lookAtGoroutines(ctx, true)
	c.takeTrace(ctx)
	s.found.SetProfiles(c.cpu, c.heaps, c.mutex, c.block)
	c.noteSwitchedOff()
}

// outlive returns a context that ends some time after ctx does.
func outlive(ctx context.Context, by time.Duration) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return longer, func() { stop(); cancel() }
}

// took reports whether there was no error, and notes the first error of each part.
func (c *collector) took(ctx context.Context, part string, err error) bool {
	if err == nil || ctx.Err() != nil || c.missing[part] {
		return err == nil
	}
	if isGone(err) {
		c.lose(fmt.Errorf("%s stopped answering: %w", c.server, errors.Unwrap(err)))
		return false
	}
	c.missing[part] = true
	text, fix := err.Error(), ""
	switch answer, _ := errors.AsType[*refusal](err); {
	case answer != nil && answer.status == http.StatusNotFound:
		text, fix = "the service does not serve it", "register pprof.Index, pprof.Profile and pprof.Trace under /debug/pprof/"
	case strings.Contains(text, "already"):
		text, fix = "somebody else was taking one, and Go allows one at a time", "run again when that has ended, or pause the continuous profiler"
	case strings.Contains(text, "WriteTimeout"):
		fix = "serve pprof from an http.Server with no WriteTimeout"
	}
	if part == mutexPart || part == blockPart { // the trace has what they have
		c.found.Note(part, text, fix)
	} else {
		c.found.NoteLoss(part, text, fix)
	}
	return false
}

// takeSlice returns how many seconds of the run have passed.
func (c *collector) takeSlice(ctx context.Context, seconds int) int {
	length, asked := time.Duration(seconds)*time.Second, time.Now()
	p, err := c.server.profile(ctx, fmt.Sprint("profile?seconds=", seconds), length)
	// Before Go 1.23 a profile had to fit in the server's WriteTimeout. A proxy has a timeout of its own.
	if err != nil && seconds > 1 && ctx.Err() == nil {
		c.slice = 1
		return int(time.Since(asked) / time.Second)
	}
	if c.took(ctx, "CPU profile", err) {
		c.slices = append(c.slices, p.Window)
		c.cpu = c.server.budget.Compact(append(c.cpu, p))
	} else {
		wait.For(ctx, length-time.Since(asked))
	}
	return seconds
}

func (c *collector) lookAt(ctx context.Context, part, name string, series *[]*evidence.Profile) bool {
	p, err := c.server.profile(ctx, name, 0)
	if c.took(ctx, part, err) {
		*series = append(*series, p)
	}
	return err == nil
}

func (c *collector) lookAtHeap(ctx context.Context, name string) {
	c.lookAt(ctx, "heap profile", name, &c.heaps)
}

func (c *collector) lookAtLocks(ctx context.Context) {
	c.lookAt(ctx, mutexPart, "mutex", &c.mutex)
	c.lookAt(ctx, blockPart, "block", &c.block)
}

func (c *collector) lookAtGoroutines(ctx context.Context, dump bool) {
	if !c.lookAt(ctx, "goroutine profile", "goroutine", &c.found.Goroutines) || !dump {
		return
	}
	var count int64
	for _, sample := range c.found.Goroutines[len(c.found.Goroutines)-1].Sample {
		count += sample.Value[0]
	}
	const part = "goroutine dump"
	if count > mostDumpedUnderLoad || count > mostDumped && c.Load == nil {
		c.took(ctx, part, fmt.Errorf("left out, since dumping %s goroutines would stop the service for too long", figure.Count(uint64(count))))
		return
	}
	c.took(ctx, part, c.server.get(ctx, "goroutine?debug=2", 0, func(body io.Reader) error {
		at := time.Now()
		dump, err := c.server.budget.ReadDump(io.LimitReader(body, evidence.MaxSize))
		if dump != nil {
			dump.At, c.found.Dumps = at, append(c.found.Dumps, dump)
		}
		switch {
		case err == nil && dump == nil:
			return errors.New("the answer has no goroutine's stack")
		case err == nil && dump.Truncated:
			return errors.New("it is cut short, so some goroutines are missing")
		}
		return err
	}))
}

func (c *collector) readMemStats(ctx context.Context, afterGC bool) {
	if len(c.heaps) == 0 {
		return
	}
	c.took(ctx, "memory statistics", c.server.get(ctx, "heap?debug=1", 0, func(body io.Reader) error {
		at := time.Now()
		stats, err := evidence.ReadMemStats(io.LimitReader(body, evidence.MaxSize))
		stats.At, stats.AfterGC = at, afterGC
		if err == nil {
			c.found.MemStats = append(c.found.MemStats, stats)
		}
		return err
	}))
}

// takeTrace tries a shorter trace if one is too large, since a trace that is cut off cannot be read.
func (c *collector) takeTrace(ctx context.Context) {
	var err error
	for _, length := range []time.Duration{time.Second, 100 * time.Millisecond} {
		window := evidence.Window{Start: time.Now(), Duration: length}
		err = c.server.get(ctx, fmt.Sprint("trace?seconds=", length.Seconds()), length, func(body io.Reader) error {
			data, err := io.ReadAll(io.LimitReader(body, longestTrace+1))
			switch {
			case err != nil:
				return err
			case len(data) > longestTrace:
				return errors.New("left out, since a tenth of a second took more than 64 MiB")
			case !evidence.IsTrace(data):
				return errors.New("the answer was something else")
			}
			c.found.Trace = &evidence.Trace{Data: data, Window: window}
			return nil
		})
		if err == nil || !wait.For(ctx, 200*time.Millisecond) { // for the service to end the first
			break
		}
	}
	c.took(ctx, "execution trace", err)
}

func (c *collector) noteSwitchedOff() {
	off := func(series []*evidence.Profile) bool {
		return len(series) > 0 && !slices.ContainsFunc(series, func(p *evidence.Profile) bool { return len(p.Sample) > 0 })
	}
	const text = "the program has not turned it on"
	if off(c.mutex) {
		c.found.Note(mutexPart, text, "call runtime.SetMutexProfileFraction(100) at the start")
	}
	if off(c.block) {
		c.found.Note(blockPart, text, "call runtime.SetBlockProfileRate(10000) at the start")
	}
}
