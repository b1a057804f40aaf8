package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const causalPrograms = "github.com/fullbore-go/fullbore/bench/causal"

// A causalCase is one of the programs in causal/, whose predicted gains are set beside the real ones.
type causalCase struct {
	program string
	// bar is the furthest that a prediction may be from the truth. Without one, the real change does more than
	// speed the target up, and both must only show a gain.
	bar float64
	// speedup is 0.5 unless set.
	speedup float64
	// scheme and load, the flags of fullbore load, are for a server.
	scheme string
	load   []string
	// mayMark lets a mark of "underestimated" stand in for a prediction that is too low.
	mayMark bool
	// function, if set, is the only target, in place of those that fullbore picks.
	function string
}

type causalPoint struct{ Speedup, Gain, Low, High float64 }

func (p causalPoint) String() string {
	return fmt.Sprintf("%.1f%% (%.1f to %.1f)", 100*p.Gain, 100*p.Low, 100*p.High)
}

type causalTarget struct {
	Function, Kind string
	Share          float64 `json:"cpu_share"`
	Underestimated bool
	Points         []causalPoint
}

func (t causalTarget) at(speedup float64) (causalPoint, bool) {
	for _, p := range t.Points {
		if p.Speedup == speedup {
			return p, true
		}
	}
	return causalPoint{}, false
}

type realGain struct {
	Function string
	causalPoint
}

func (c causalCase) run(r *rig) error {
	c.speedup = cmp.Or(c.speedup, 0.5)
	targets, err := c.predict(r)
	if err != nil {
		return err
	}
	gains, err := c.measure(r)
	if err != nil {
		return err
	}
	for _, truth := range gains {
		c.noteTarget(r, truth, targets)
	}
	if len(gains) > 1 {
		best := slices.MaxFunc(gains, func(a, b realGain) int { return cmp.Compare(a.Gain, b.Gain) }).Function
		first := targets[0].Function
		r.book.readings = append(r.book.readings, reading{r.scenario.name, "first target", first, best, first != best})
	}
	return nil
}

func (c causalCase) noteTarget(r *rig, truth realGain, targets []causalTarget) {
	row := reading{
		scenario: r.scenario.name, what: fmt.Sprintf("gain with %s %.0f%% faster", truth.Function, 100*c.speedup),
		measured: fmt.Sprintf("not predicted, real %v", truth.causalPoint), bar: fmt.Sprintf("within %.0f points", 100*c.bar), missed: true,
	}
	for _, t := range targets {
		p, tried := t.at(c.speedup)
		if t.Function != truth.Function || t.Kind != "function" || !tried {
			continue
		}
		row.measured = fmt.Sprintf("predicted %v, real %v; %s of CPU", p, truth.causalPoint, percent(t.Share))
		marked := c.mayMark && t.Underestimated
		if marked {
			row.measured += "; marked as underestimated"
		}
		row.missed = p.Gain > truth.Gain+c.bar || p.Gain < truth.Gain-c.bar && !marked
		if c.bar == 0 {
			row.bar, row.missed = "both gain", p.Low <= 0 || truth.Low <= 0
		}
	}
	r.book.readings = append(r.book.readings, row)
}

// survey notes what fullbore finds in a program whose code is not ours to speed up.
func (c causalCase) survey(r *rig) error {
	targets, err := c.predict(r)
	for _, t := range targets {
		if p, tried := t.at(0.5); tried {
			r.note(fmt.Sprintf("gain with %s 50%% faster", t.Function), fmt.Sprintf("predicted %v; %s of CPU", p, percent(t.Share)))
		}
	}
	return err
}

func (c causalCase) predict(r *rig) ([]causalTarget, error) {
	free, err := freeAddresses(1)
	if err != nil {
		return nil, err
	}
	args := []string{r.fullbore, "causal", causalPrograms, "--json", "-d", r.causalTime.String()}
	if c.function != "" {
		args = append(args, "--func", c.function)
	}
	if c.scheme != "" {
		args = append(append(args, "--load", c.scheme+"://"+free[0]), c.load...)
	}
	var report struct {
		Targets  []causalTarget
		Warnings []string
	}
	if err := r.decodeOutput(&report, append(args, "--", c.program, "-listen", free[0])...); err != nil {
		return nil, err
	}
	for _, warning := range report.Warnings {
		r.note("warning", warning)
	}
	if len(report.Targets) == 0 {
		return nil, fmt.Errorf("fullbore causal found no target in %s", c.program)
	}
	return report.Targets, nil
}

// measure has an ordinary build apply each speed-up.
func (c causalCase) measure(r *rig) (gains []realGain, err error) {
	program := filepath.Join(r.dir, "program")
	if said, err := r.inModule(r.ctx, "go", "build", "-o", program, causalPrograms).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, said)
	}
	free, err := freeAddresses(1)
	if err != nil {
		return nil, err
	}
	if c.scheme != "" {
		ctx, stop := context.WithCancel(r.ctx)
		loaded := make(chan struct{})
		defer func() { stop(); <-loaded }()
		go func() {
			defer close(loaded)
			if (&server{address: free[0]}).awaitPort() {
				args := []string{r.fullbore, "load", c.scheme + "://" + free[0], "-d", (2 * r.causalTime).String()}
				_ = r.inModule(ctx, append(args, c.load...)...).Run() // it ends by being killed
			}
		}()
	}
	return gains, r.decodeOutput(&gains, program, c.program, "-real", "-d", (r.causalTime / 2).String(), "-speedup", fmt.Sprint(c.speedup), "-listen", free[0])
}

// inModule prepares a program that has both cores, and stays in this folder, where go finds the module.
func (r *rig) inModule(ctx context.Context, args ...string) *exec.Cmd {
	cores := fmt.Sprintf("%d,%d", r.cores.support, r.cores.subject)
	cmd := exec.CommandContext(ctx, "taskset", append([]string{"-c", cores}, args...)...)
	tieToParent(cmd)
	return cmd
}

func (r *rig) decodeOutput(into any, args ...string) error {
	r.book.noteProgram(r.fullbore)
	var said bytes.Buffer
	cmd := r.inModule(r.ctx, args...)
	cmd.Stderr = &said
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &said)
	}
	return json.Unmarshal(output, into)
}
