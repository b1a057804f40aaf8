package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// minLoadWarmup is the least time for which load runs before anything is measured, so that connections and pools exist.
const minLoadWarmup = 500 * time.Millisecond

// A Load drives the process for as long as it is watched.
type Load struct {
	URL     string
	Request loadtest.Request
	// Options has no Duration.
	Options loadtest.Options
}

// Check finds what is wrong with the load's own flags.
func (l *Load) Check() error {
	if len(l.Options.Connections) > 1 || len(l.Options.Streams) > 1 {
		return exit.BadInputf("a diagnosis is of one load, so -c and -m take one value each")
	}
	return l.Options.Check()
}

// startLoad returns once the load is steady. If the load ends by itself, it ends the run.
func (s *session) startLoad(ctx context.Context) (stop func(), err error) {
	if s.Load == nil {
		return func() {}, nil
	}
	subject, err := s.Load.Request.Subject(ctx, s.Load.URL)
	if err != nil {
		return nil, fmt.Errorf("--load: %w", err)
	}
	options := s.Load.Options
	warmup := max(minLoadWarmup, options.Warmup, options.Ramp)
	options.Duration = warmup + s.Duration + time.Hour // it is stopped long before
	loading, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	var sweep *result.Sweep
	var byItself bool
	s.progressf("loading %s", result.RedactURL(subject.About.Target))
	go func() {
		defer close(done)
		sweep, err = options.Run(loading, subject, io.Discard)
		byItself = loading.Err() == nil
		if byItself {
			s.cancel(err)
		}
	}()
	wait.For(ctx, warmup)
	return func() {
		cancel()
		<-done
		if sweep != nil && len(sweep.Runs) > 0 && sweep.Runs[0].Requests > 0 {
			s.recordLoad(sweep.Runs[0], byItself)
			if err == nil {
				err = options.Verdict(sweep, subject)
			}
		} else if err == nil && ctx.Err() == nil {
			err = errors.New("no request was answered")
		}
		if err != nil {
			s.failure = errors.Join(s.failure, fmt.Errorf("--load: %w", err))
			s.evidence.NoteLoss("load", err.Error(), "")
		} else if byItself {
			s.failure = errors.Join(s.failure, s.endedEarly())
		}
	}, nil
}

func (s *session) endedEarly() error {
	const text, fix = "its requests were all sent before the run was over", "raise -n, or leave it out"
	s.evidence.NoteLoss("load", text, fix)
	if s.evidence.Empty() {
		return errors.New("--load: " + text + "; " + fix)
	}
	return nil
}

// recordLoad stores the load's result, and sets the number of requests in each window of the evidence.
func (s *session) recordLoad(run *result.Run, byItself bool) {
	e := &s.evidence
	e.Load = run
	run.Partial = run.Partial && byItself
	run.Settings.DurationSeconds = run.DurationSeconds
	windows := []*evidence.Window{&e.Window}
	for _, p := range []*evidence.Profile{e.Allocs, e.Mutex, e.Block} {
		if p != nil {
			windows = append(windows, &p.Window)
		}
	}
	if e.Trace != nil {
		windows = append(windows, &e.Trace.Window)
	}
	if e.Host != nil {
		windows = append(windows, &e.Host.Window)
	}
	for _, window := range windows {
		window.Requests = requestsIn(run, *window)
	}
	if e.CPU != nil {
		for _, slice := range s.cpuWindows {
			e.CPU.Window.Requests += requestsIn(run, slice)
		}
	}
	if run.Succeeded > 0 && run.FailedShare() >= 0.01 {
		e.NoteLoss("load", figure.Percent(run.FailedShare())+" of the requests failed, so the profiles show the cost of failing too", "")
	}
}

// requestsIn estimates the requests in a window, assuming that they are spread evenly within each interval of the timeline.
func requestsIn(run *result.Run, window evidence.Window) (requests float64) {
	from := window.Start.Sub(run.Start).Seconds()
	to := from + window.Duration.Seconds()
	for i, interval := range run.Timeline.Intervals {
		start := float64(i) * run.Timeline.IntervalSeconds
		end := min(start+run.Timeline.IntervalSeconds, run.DurationSeconds)
		if overlap := min(end, to) - max(start, from); overlap > 0 {
			requests += float64(interval.Requests) * overlap / (end - start)
		}
	}
	return requests
}
