// Package causalrun is the causal command without its flags: it builds and starts the program, keeps any load
// on it during the experiments, and ends all of that again.
package causalrun

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/causalreport"
	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

// Options say what to profile.
type Options struct {
	Source   overlay.Source
	Args     []string
	Duration time.Duration
	// Funcs name the targets, and Point the marker. Both may be empty.
	Funcs []string
	Point string
	// Traffic is sent if it has a URL.
	Traffic Traffic
	// ShowOutput passes on what the program writes, in place of the progress bar.
	ShowOutput bool
}

// Run makes a causal profile, and shows its progress on stderr. It may return both a partial report and the
// failure that cut it short. The end of ctx is no failure once there is something to report.
func (o *Options) Run(ctx context.Context, stderr io.Writer) (*experiment.Report, error) {
	report, err := o.run(ctx, stderr)
	ended, exited := errors.AsType[*overlay.ExitError](err)
	switch {
	case report == nil && ctx.Err() != nil:
		return nil, errors.New("interrupted before anything was measured")
	case report == nil || err == nil:
		return report, err
	case ctx.Err() != nil:
		return report, nil
	case exited && ended.Status == "exit status 0":
		report.Warnings = append(report.Warnings, "the program ended before the time was up; give it more work for narrower intervals")
		return report, nil
	}
	return report, err
}

func (o *Options) run(ctx context.Context, stderr io.Writer) (*experiment.Report, error) {
	load, err := o.Traffic.prepare(ctx)
	if err != nil {
		return nil, err
	}
	if err := overlay.Check(ctx, o.Source); err != nil {
		return nil, err
	}
	fmt.Fprintln(stderr, "Building the program; the first build with a Go release takes up to a minute.")
	binary, err := overlay.Build(ctx, o.Source)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	plan := experiment.Plan{
		Duration: o.Duration, Point: o.Point, Loaded: load != nil, Paced: o.Traffic.Load.Rate > 0,
		Watch: func(experiment.Status) {}, Now: time.Now, Rand: rand.New(rand.NewPCG(rand.Uint64(), 0)),
	}
	for _, name := range o.Funcs {
		target, err := binary.Resolve(name)
		if err != nil {
			return nil, exit.BadInputf("--func: %w", err)
		}
		plan.Targets = append(plan.Targets, target)
	}
	options := overlay.Options{Args: o.Args, Paced: plan.Paced}
	if o.ShowOutput {
		options.Output = stderr
	} else {
		screen := terminal.New(stderr)
		defer screen.Redraw(nil)
		plan.Watch = func(s experiment.Status) { screen.Redraw(causalreport.ProgressBar(s, o.Duration)) }
	}
	report, err := profile(ctx, binary, options, plan, load)
	if report != nil {
		report.Program, report.GoVersion = strings.TrimSpace(o.Source.Package+" "+o.Source.Benchmark), binary.GoVersion
	}
	return report, err
}

func profile(ctx context.Context, binary *overlay.Binary, options overlay.Options, plan experiment.Plan, load *load) (*experiment.Report, error) {
	if load != nil {
		options.Outside, load.portWasTaken = load.tally, load.listening(ctx)
	}
	program, err := binary.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	defer program.Stop()
	if load != nil {
		return load.runExperiments(ctx, program, plan)
	}
	return experiment.Run(ctx, program, plan)
}
