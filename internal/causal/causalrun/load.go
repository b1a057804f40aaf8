package causalrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// Traffic is the requests that keep a server working.
type Traffic struct {
	URL     string
	Load    loadtest.Load
	Request loadtest.Request
}

// A load sends Traffic to a program, and counts the responses on the program's clock.
type load struct {
	*Traffic
	address      string
	subject      *loadtest.Subject
	portWasTaken bool
	program      *overlay.Program

	mutex     sync.Mutex
	succeeded overlay.Tally
	failed    uint64
}

// prepare validates the load's flags before the build. It returns nil if there is no load to send.
func (t *Traffic) prepare(ctx context.Context) (l *load, err error) {
	if t.URL == "" {
		return nil, nil
	}
	server, err := endpoint.ParseLenient(t.URL)
	if err != nil {
		return nil, exit.BadInputf("--load: %w", err)
	}
	l = &load{Traffic: t, address: server.Address()}
	if server.Protocol == endpoint.GRPC { // the schema may have to come from the server
		return l, t.Load.CheckSteady()
	}
	l.subject, err = t.Request.Subject(ctx, t.URL)
	if err != nil {
		return nil, err
	}
	return l, t.Load.CheckSteady(l.subject)
}

func (l *load) Delay() time.Duration { return l.program.Delay() }

func (l *load) Finished(latency time.Duration, failed bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if failed {
		l.failed++
		return
	}
	l.succeeded.Count++
	l.succeeded.Time += latency
}

func (l *load) tally() overlay.Tally {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.succeeded
}

func (l *load) listening(ctx context.Context) bool {
	c, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", l.address)
	return err == nil && c.Close() == nil
}

func (l *load) awaitServer(ctx context.Context, plan experiment.Plan) error {
	plan.Watch(experiment.Status{Doing: "waiting for the program to listen on " + l.address})
	timeout := time.After(plan.StartTimeout())
	for !l.listening(ctx) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.program.Done():
			return l.program.Err()
		case <-timeout:
			return fmt.Errorf("nothing listened on %s within %s; check the address in --load, and see what the program says with --show-output",
				l.address, figure.Duration(plan.StartTimeout()))
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// runExperiments runs the experiments under the load.
func (l *load) runExperiments(ctx context.Context, program *overlay.Program, plan experiment.Plan) (_ *experiment.Report, err error) {
	l.program = program
	if err := l.awaitServer(ctx, plan); err != nil {
		return nil, err
	}
	if l.subject == nil {
		l.subject, err = l.Request.Subject(ctx, l.URL)
		if err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(ctx)
	var sender sync.WaitGroup
	var sent *generator.Report
	var sendErr error
	sender.Go(func() {
		defer stop()
		sent, sendErr = l.Load.Sustain(ctx, l.subject, l)
	})
	report, err := experiment.Run(ctx, program, plan)
	stop()
	sender.Wait()
	if sent == nil {
		return nil, sendErr
	}
	if sendErr == nil && program.Err() == nil && sent.Succeeded > 0 {
		if err := l.checkRate(sent.Run); err != nil {
			return nil, err
		}
	}
	if report != nil {
		l.warn(report, sent.Run)
	}
	if err != nil && report == nil {
		err = withLoadFailures(err, sent)
	}
	if err != nil {
		err = cmp.Or(program.Err(), sendErr, err)
	}
	return report, err
}

// withLoadFailures adds the load's failures to the error of a run that produced no report.
func withLoadFailures(err error, sent *generator.Report) error {
	switch {
	case sent.Succeeded == 0 && (sent.Halted || errors.Is(err, experiment.ErrNoProgress)):
		return fmt.Errorf("no request succeeded (%s); try the same URL and flags with fullbore load", failures(sent.Run))
	case sent.FailedShare() > maxFailedShare:
		return fmt.Errorf("%w\n%s of the requests failed (%s)", err, figure.Percent(sent.FailedShare()), failures(sent.Run))
	}
	return err
}

// checkRate fails if the server fell behind a fixed rate. Its latency is then only the length of a growing queue.
func (l *load) checkRate(sent *result.Run) error {
	const keptUp = 0.9
	if rate := float64(l.succeeded.Count+l.failed) / (sent.DurationSeconds - l.Delay().Seconds()); rate < keptUp*l.Load.Rate {
		return fmt.Errorf("the server answered %s requests a second of the %s in -R, so their latency is only a growing queue; "+
			"lower -R, or leave it out to measure throughput", figure.Number(rate), figure.Number(l.Load.Rate))
	}
	return nil
}

// warn adds the load's warnings to a report.
func (l *load) warn(report *experiment.Report, sent *result.Run) {
	if share := sent.FailedShare(); share > maxFailedShare {
		report.Warnings = append(report.Warnings, fmt.Sprintf("%s of the requests failed (%s), and did not count as progress", figure.Percent(share), failures(sent)))
	}
	if l.portWasTaken {
		report.Warnings = append(report.Warnings, "something listened on "+l.address+" before the program began; unless that is a proxy for it, the load went elsewhere")
	}
}

const maxFailedShare = 0.01

func failures(run *result.Run) string {
	var causes []string
	var explained uint64
	for _, cause := range slices.Sorted(maps.Keys(run.Errors)) {
		causes = append(causes, cmp.Or(run.ErrorSamples[cause], cause))
		explained += run.Errors[cause]
	}
	if len(run.Status) > 0 && (run.Failed > explained || run.Succeeded == 0) {
		causes = append(causes, "replies had status "+strings.Join(slices.Sorted(maps.Keys(run.Status)), ", "))
	}
	return cmp.Or(strings.Join(causes, "; "), "no reply came")
}
