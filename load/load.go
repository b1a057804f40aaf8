// Package load runs load tests from Go, on the schedules and with the reports of "fullbore load".
//
// [Run] loads a [Request] or a [Scenario] and returns the figures, which suits a test. [Main] makes a
// command of a Scenario.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// A Target is what a run loads: a [Request] or a [Scenario].
type Target interface {
	subject(context.Context) (*loadtest.Subject, error)
}

// Options say how hard and how long to send. Each is the flag in its comment, by which errors name
// it, and its zero value is the flag's default. In a scenario, a connection is a virtual user and a
// request is an iteration.
type Options struct {
	Connections int // -c: 10, or 64 with Rate
	Streams     int // -m: requests in flight on each connection

	// The run ends with whichever comes first, or after 10 s if neither is set.
	Duration time.Duration // -d
	Requests uint64        // -n

	// Rate is requests in a second, sent on schedule whatever the responses do. Latency then runs from
	// the planned send. Without it, each response frees the next request.
	Rate    float64       // -R
	Ramp    time.Duration // --ramp
	Warmup  time.Duration // --warmup
	Timeout time.Duration // --timeout: 30 s

	// Checks are limits such as "p99<50ms", "failed<0.1%" or, for a step, "log in:p99<200ms".
	Checks []string // --check
	// FindMax looks for the highest rate that keeps the checks. The result is the run at that rate.
	FindMax bool // --find-max

	// Shard, from 0, is this process's place among the Shards that share the load.
	Shard, Shards int       // --shard
	StartAt       time.Time // --start-at

	// Progress gets the live view, if it is a terminal.
	Progress io.Writer
}

// Run loads the target. It returns an error wherever the command would fail: for wrong input, a
// target that is down, a run in which nothing succeeded, or a check that was missed or is
// inconclusive. The result is nil only if no run began. The end of ctx ends the run, whose result is
// then partial and passes no check.
func Run(ctx context.Context, target Target, options Options) (*Result, error) {
	if target == nil {
		return nil, errors.New("load: the target is nil")
	}
	o := options.forCommand()
	if err := o.Check(); err != nil {
		return nil, err
	}
	subject, err := target.subject(ctx)
	if err != nil {
		return nil, err
	}
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	sweep, err := o.Run(ctx, subject, options.Progress)
	if sweep == nil || len(sweep.Runs) == 0 {
		return nil, cmp.Or(err, ctx.Err())
	}
	r := newResult(cmp.Or(sweep.HighestRate(), sweep.Runs[len(sweep.Runs)-1]), sweep.Document())
	r.Partial = sweep.Partial()
	switch {
	case err != nil:
	case ctx.Err() != nil && sweep.Runs[0].Requests == 0:
		err = fmt.Errorf("the run ended before any request was measured: %w", ctx.Err())
	default:
		err = o.Verdict(sweep, subject)
	}
	if errors.Is(err, exit.ErrReported) {
		err = notPassed(r.Checks)
	}
	return r, err
}

func (o Options) forCommand() *loadtest.Options {
	list := func(n int) []int {
		if n == 0 {
			return nil
		}
		return []int{n}
	}
	return &loadtest.Options{
		Load: loadtest.Load{
			Connections: list(o.Connections), Streams: list(o.Streams), Duration: o.Duration, Requests: o.Requests,
			Rate: o.Rate, Ramp: o.Ramp, Warmup: o.Warmup, Timeout: o.Timeout,
		},
		Checks: o.Checks, FindMax: o.FindMax, Shard: result.Shard{Index: o.Shard, Count: o.Shards}, StartAt: o.StartAt,
	}
}

func notPassed(limits []Limit) error {
	var missed []string
	var inconclusive []error
	for _, limit := range limits {
		text := limit.Expression + " (" + limit.Actual + ")"
		if limit.Inconclusive {
			inconclusive = append(inconclusive, fmt.Errorf("the run could not tell %s: %s", text, limit.Advice))
		} else if !limit.Passed {
			missed = append(missed, text)
		}
	}
	var err error
	if len(missed) > 0 {
		err = errors.New("the run missed " + strings.Join(missed, ", "))
	}
	return errors.Join(err, errors.Join(inconclusive...))
}
