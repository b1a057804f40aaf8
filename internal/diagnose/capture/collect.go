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
	// maxSnapshots limits how many heap and goroutine profiles are taken between the first and the last.
	maxSnapshots = 8
	// maxTraceSize is the size limit of a live trace.
	maxTraceSize = 64 << 20
	// closingTimeout is how long the closing profiles may take after Ctrl-C.
	closingTimeout = 3 * time.Second

	// A dump stops the world for some microseconds for each goroutine. A longer stop is acceptable under --load,
	// where no real client is waiting.
	maxDumpGoroutines, maxDumpGoroutinesUnderLoad = 10_000, 100_000

	mutexPart, blockPart = "mutex profile", "block profile"
)

// A collector takes the profiles of one run.
//
// The CPU profile is taken in short slices. The other profiles are fetched between them and the trace after them, so
// that their cost is not in the CPU profile. Slices also leave something to report after Ctrl-C or a crash, and fit
// within most servers' WriteTimeout.
type collector struct {
	*session
	server                   *pprofServer
	cpu, heaps, mutex, block []*evidence.Profile
	// noted has the parts that have a note already.
	noted map[string]bool
	// sliceSeconds is the seconds of CPU profile that are asked for at once.
	sliceSeconds int
}

func (s *session) collect(ctx context.Context, server *pprofServer) {
	c := &collector{session: s, server: server, noted: map[string]bool{}, sliceSeconds: 1}
	seconds := int((s.Duration + time.Second - 1) / time.Second)
	if seconds > 5 {
		c.sliceSeconds = min(max(2, seconds/10), 10)
	}
	s.progressf("profiling %s for %s, then tracing it", server, figure.Duration(time.Duration(seconds)*time.Second))
	c.fetchGoroutines(ctx, true)
	c.fetchLockProfiles(ctx)
	c.fetchHeap(ctx, "heap?gc=1")
	c.readMemStats(ctx, true)
	s.watchHost()
	for done, snapshots := 0, 1; done < seconds && ctx.Err() == nil; {
		done += c.fetchCPUSlice(ctx, min(c.sliceSeconds, seconds-done, done+1)) // the first are short, in case they are the last
		s.readHost()
		if done < seconds && done*maxSnapshots >= snapshots*seconds && !server.budget.HalfSpent() {
			snapshots++
			c.fetchHeap(ctx, "heap")
			c.fetchGoroutines(ctx, false)
		}
	}
	closing, cancel := withGracePeriod(ctx, closingTimeout)
	defer cancel()
	c.readMemStats(closing, false)
	c.fetchHeap(closing, "heap?gc=1")
	c.fetchLockProfiles(closing)
	c.fetchGoroutines(ctx, true)
	c.fetchTrace(ctx)
	s.evidence.SetProfiles(c.cpu, c.heaps, c.mutex, c.block)
	c.noteSwitchedOff()
}

// withGracePeriod returns a context that ends some time after ctx does.
func withGracePeriod(ctx context.Context, by time.Duration) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return longer, func() { stop(); cancel() }
}

// succeeded reports whether fetching a part succeeded. It adds a note for the first error of each part.
func (c *collector) succeeded(ctx context.Context, part string, err error) bool {
	if err == nil || ctx.Err() != nil || c.noted[part] {
		return err == nil
	}
	if isDialFailure(err) {
		c.abort(fmt.Errorf("%s stopped answering: %w", c.server, errors.Unwrap(err)))
		return false
	}
	c.noted[part] = true
	text, fix := err.Error(), ""
	response, _ := errors.AsType[*statusError](err)
	switch {
	case response != nil && response.status == http.StatusNotFound:
		text, fix = "the service does not serve it", "register pprof.Index, pprof.Profile and pprof.Trace under /debug/pprof/"
	case strings.Contains(text, "already"):
		text, fix = "somebody else was taking one, and Go allows one at a time", "run again when that has ended, or pause the continuous profiler"
	case strings.Contains(text, "WriteTimeout"):
		fix = "serve pprof from an http.Server with no WriteTimeout"
	}
	if part == mutexPart || part == blockPart { // no loss, since the trace shows the same waits
		c.evidence.Note(part, text, fix)
	} else {
		c.evidence.NoteLoss(part, text, fix)
	}
	return false
}

// fetchCPUSlice fetches one slice of the CPU profile, and returns how many seconds of the run that used up.
func (c *collector) fetchCPUSlice(ctx context.Context, seconds int) int {
	length, requested := time.Duration(seconds)*time.Second, time.Now()
	p, err := c.server.profile(ctx, fmt.Sprint("profile?seconds=", seconds), length)
	// Before Go 1.23 a profile had to fit in the server's WriteTimeout. A proxy has a timeout of its own.
	if err != nil && seconds > 1 && ctx.Err() == nil {
		c.sliceSeconds = 1
		return int(time.Since(requested) / time.Second)
	}
	if c.succeeded(ctx, "CPU profile", err) {
		c.cpuWindows = append(c.cpuWindows, p.Window)
		c.cpu = c.server.budget.Compact(append(c.cpu, p))
	} else {
		wait.For(ctx, length-time.Since(requested))
	}
	return seconds
}

func (c *collector) fetchProfile(ctx context.Context, part, name string, series *[]*evidence.Profile) bool {
	p, err := c.server.profile(ctx, name, 0)
	if c.succeeded(ctx, part, err) {
		*series = append(*series, p)
	}
	return err == nil
}

func (c *collector) fetchHeap(ctx context.Context, name string) {
	c.fetchProfile(ctx, "heap profile", name, &c.heaps)
}

func (c *collector) fetchLockProfiles(ctx context.Context) {
	c.fetchProfile(ctx, mutexPart, "mutex", &c.mutex)
	c.fetchProfile(ctx, blockPart, "block", &c.block)
}

func (c *collector) fetchGoroutines(ctx context.Context, dump bool) {
	fetched := c.fetchProfile(ctx, "goroutine profile", "goroutine", &c.evidence.Goroutines)
	if !fetched || !dump {
		return
	}
	var count int64
	for _, sample := range c.evidence.Goroutines[len(c.evidence.Goroutines)-1].Sample {
		count += sample.Value[0]
	}
	const part = "goroutine dump"
	if count > maxDumpGoroutinesUnderLoad || count > maxDumpGoroutines && c.Load == nil {
		c.succeeded(ctx, part, fmt.Errorf("left out, since dumping %s goroutines would stop the service for too long", figure.Count(uint64(count))))
		return
	}
	c.succeeded(ctx, part, c.server.get(ctx, "goroutine?debug=2", 0, func(body io.Reader) error {
		at := time.Now()
		dump, err := c.server.budget.ReadDump(io.LimitReader(body, evidence.MaxSize))
		if dump != nil {
			dump.At = at
			c.evidence.Dumps = append(c.evidence.Dumps, dump)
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
	c.succeeded(ctx, "memory statistics", c.server.get(ctx, "heap?debug=1", 0, func(body io.Reader) error {
		at := time.Now()
		stats, err := evidence.ReadMemStats(io.LimitReader(body, evidence.MaxSize))
		stats.At, stats.AfterGC = at, afterGC
		if err == nil {
			c.evidence.MemStats = append(c.evidence.MemStats, stats)
		}
		return err
	}))
}

// fetchTrace tries a shorter trace if one is too large, since a trace that is cut off cannot be read.
func (c *collector) fetchTrace(ctx context.Context) {
	var err error
	for _, length := range []time.Duration{time.Second, 100 * time.Millisecond} {
		window := evidence.Window{Start: time.Now(), Duration: length}
		err = c.server.get(ctx, fmt.Sprint("trace?seconds=", length.Seconds()), length, func(body io.Reader) error {
			data, err := io.ReadAll(io.LimitReader(body, maxTraceSize+1))
			switch {
			case err != nil:
				return err
			case len(data) > maxTraceSize:
				return errors.New("left out, since a tenth of a second took more than 64 MiB")
			case !evidence.IsTrace(data):
				return errors.New("the answer was something else")
			}
			c.evidence.Trace = &evidence.Trace{Data: data, Window: window}
			return nil
		})
		if err == nil || !wait.For(ctx, 200*time.Millisecond) { // for the service to end the first
			break
		}
	}
	c.succeeded(ctx, "execution trace", err)
}

func (c *collector) noteSwitchedOff() {
	off := func(series []*evidence.Profile) bool {
		return len(series) > 0 && !slices.ContainsFunc(series, func(p *evidence.Profile) bool { return len(p.Sample) > 0 })
	}
	const text = "the program has not turned it on"
	if off(c.mutex) {
		c.evidence.Note(mutexPart, text, "call runtime.SetMutexProfileFraction(100) at the start")
	}
	if off(c.block) {
		c.evidence.Note(blockPart, text, "call runtime.SetBlockProfileRate(10000) at the start")
	}
}
