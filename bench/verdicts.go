package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
)

const (
	// The servers only wait, so several comparisons fit side by side.
	verdictsAtOnce = 5
	usualWait      = 20 * time.Millisecond
	usualTail      = 5 // times the usual wait
	// A burst takes the first part of each period.
	burstPeriod = 1300 * time.Millisecond
)

// The loads: a fixed rate for latency and failures, and a closed loop for the rate.
var (
	pacedTrial  = []string{"-R", "300", "-c", "48", "-d", "5s"}
	closedTrial = []string{"-c", "6", "-d", "5s"}
)

// A behaviour gives the fate of a request that comes at some place, from 0 to 1, in the period of the bursts. luck is
// random, from 0 to 1. The usual wait is multiplied by factor.
type behaviour func(phase, luck float64) (factor float64, fails bool)

func unchanged(_, _ float64) (float64, bool) { return 1, false }

// slowerFor makes the requests in the first share of each period take factor times as long.
func slowerFor(share, factor float64) behaviour {
	return func(phase, _ float64) (float64, bool) {
		if phase < share {
			return factor, false
		}
		return 1, false
	}
}

// withTail makes one request in twenty take factor times as long.
func withTail(factor float64) behaviour {
	return func(_, luck float64) (float64, bool) {
		if luck < 0.05 {
			return factor, false
		}
		return 1, false
	}
}

// withTailAndBursts keeps the usual tail, and for a twentieth of the time makes every request 20% slower than that.
func withTailAndBursts(phase, luck float64) (float64, bool) {
	if phase < 0.05 {
		return 1.2 * usualTail, false
	}
	return withTail(usualTail)(phase, luck)
}

// A trial is one kind of comparison. Without a second behaviour, one server is both sides.
type trial struct {
	name, check   string
	load          []string
	first, second behaviour
}

// regressions are each about twice their check's limit. On a noisy machine, stalls hide those in the p99 of a server
// without a long tail, and compare must then be inconclusive.
var regressions = []trial{
	{"p50, steady", "p50<+10%", pacedTrial, unchanged, slowerFor(1, 1.2)},
	{"p50, in bursts", "p50<+10%", pacedTrial, unchanged, slowerFor(0.7, 1.25)},
	{"p99, steady", "p99<+10%", pacedTrial, unchanged, withTail(1.24)},
	{"p99, in bursts", "p99<+10%", pacedTrial, unchanged, slowerFor(0.05, 1.24)},
	{"p99 of a long tail, steady", "p99<+10%", pacedTrial, withTail(usualTail), withTail(1.2 * usualTail)},
	{"p99 of a long tail, in bursts", "p99<+10%", pacedTrial, withTail(usualTail), withTailAndBursts},
	{"rate, steady", "rate>-5%", closedTrial, unchanged, slowerFor(1, 1/0.9)},
	{"rate, in bursts", "rate>-5%", closedTrial, unchanged, slowerFor(0.2, 2)},
	{"failures, steady", "failed<1%", pacedTrial, unchanged, func(_, luck float64) (float64, bool) { return 1, luck < 0.02 }},
	{"failures, in bursts", "failed<1%", pacedTrial, unchanged, func(phase, luck float64) (float64, bool) { return 1, phase < 0.1 && luck < 0.2 }},
}

var selfTrials = []trial{{"itself", "p50<+10%", pacedTrial, unchanged, nil}, {"itself", "p50<+10%", closedTrial, unchanged, nil}}

// A trialOutcome is what compare made of a trial.
type trialOutcome struct {
	name                            string
	exitedZero, worse, couldNotTell bool
}

// comparingVerdicts counts how often compare is right, in so many comparisons of each set.
func comparingVerdicts(count int) func(*rig) error {
	return func(r *rig) error {
		r.book.noteProgram(r.fullbore)
		same, err := r.runTrials(selfTrials, count)
		if err != nil {
			return err
		}
		planted, err := r.runTrials(regressions, count)
		if err != nil {
			return err
		}
		exitedZero := func(o trialOutcome) bool { return o.exitedZero }
		couldNotTell := func(o trialOutcome) bool { return o.couldNotTell }
		note := func(what string, n int, bar string, missed bool) {
			r.book.readings = append(r.book.readings, reading{r.scenario.name, what, fmt.Sprintf("%d of %d", n, count), bar, missed})
		}
		worse, passed := countOf(same, func(o trialOutcome) bool { return o.worse }), countOf(same, exitedZero)
		note("a server with itself: some figure is worse", worse, fmt.Sprintf("at most %d", count/10), worse > count/10)
		note("a server with itself: p50<+10% passes", passed, fmt.Sprintf("at least %d", count*3/4), passed < count*3/4)
		note("a server with itself: inconclusive", countOf(same, couldNotTell), "", false)
		note("a planted regression: exit 0", countOf(planted, exitedZero), "none", slices.ContainsFunc(planted, exitedZero))
		note("a planted regression: inconclusive", countOf(planted, couldNotTell), "", false)
		for _, t := range regressions {
			kind := slices.DeleteFunc(slices.Clone(planted), func(o trialOutcome) bool { return o.name != t.name })
			r.note(t.name, fmt.Sprintf("of %d: %d exit 0, %d inconclusive", len(kind), countOf(kind, exitedZero), countOf(kind, couldNotTell)))
		}
		return nil
	}
}

func countOf(outcomes []trialOutcome, counts func(trialOutcome) bool) (n int) {
	for _, outcome := range outcomes {
		if counts(outcome) {
			n++
		}
	}
	return n
}

// runTrials takes the kinds in turn until it has made count comparisons.
func (r *rig) runTrials(kinds []trial, count int) ([]trialOutcome, error) {
	outcomes, errs := make([]trialOutcome, count), make([]error, count)
	places := make(chan struct{}, verdictsAtOnce)
	var running sync.WaitGroup
	for i := range count {
		places <- struct{}{}
		running.Go(func() {
			outcomes[i], errs[i] = kinds[i%len(kinds)].run(r.ctx, r.fullbore)
			<-places
		})
	}
	running.Wait()
	return outcomes, errors.Join(errs...)
}

func (t trial) run(ctx context.Context, fullbore string) (trialOutcome, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	first, err := serveWaiting(ctx, t.first)
	second := first
	if err == nil && t.second != nil {
		second, err = serveWaiting(ctx, t.second)
	}
	if err != nil {
		return trialOutcome{}, err
	}
	cmd := exec.CommandContext(ctx, fullbore, append([]string{"compare", first, second, "--json", "--check", t.check}, t.load...)...)
	tieToParent(cmd)
	output, exitErr := cmd.Output()
	var c result.Comparison
	if err := json.Unmarshal(output, &c); err != nil {
		return trialOutcome{}, fmt.Errorf("%s: %w", t.name, errors.Join(exitErr, err))
	}
	return trialOutcome{
		name: t.name, exitedZero: exitErr == nil, couldNotTell: result.OutcomeOf(c.Checks) == result.Inconclusive,
		worse: slices.Contains([]stats.Verdict{c.Rate.Verdict, c.P50.Verdict, c.P99.Verdict, c.Failed.Verdict}, stats.Worse),
	}, nil
}

// serveWaiting runs a server until ctx ends. Its bursts keep their own time, whether or not it is being loaded.
func serveWaiting(ctx context.Context, behave behaviour) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	began := time.Now().Add(-rand.N(burstPeriod))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		factor, fails := behave(float64(time.Since(began)%burstPeriod)/float64(burstPeriod), rand.Float64())
		time.Sleep(time.Duration(float64(usualWait) * factor * (1 + 0.2*rand.Float64())))
		if fails {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})}
	go func() { _ = server.Serve(listener) }() // it ends by being closed
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + listener.Addr().String() + "/", nil
}
