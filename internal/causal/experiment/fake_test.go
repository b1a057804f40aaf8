package experiment

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
)

var work = overlay.Point{Name: "work", Kind: overlay.Throughput}

// A fake is a program with known gains, on a made-up clock, on a machine whose speed drifts by a fifth.
type fake struct {
	rand *rand.Rand
	now  time.Duration
	// unit is the time between two units of progress, and owed the part of one that is done.
	unit time.Duration
	owed float64
	// noise is the spread of an experiment's speed.
	noise  float64
	slopes map[string]slope
	points []overlay.Point
	// From stallAt on there is no progress, and from exitAt on no program.
	stallAt, exitAt time.Duration
	otherLoad       float64
	ownPolls        uint64
	backlog         time.Duration
	experiments     []overlay.Experiment
}

// A slope is a target's share of CPU, and the gain for each unit of speed-up, up to a most.
type slope struct{ share, rise, most float64 }

func (s slope) gain(speedup float64) float64 { return min(s.rise*speedup, s.most) }

func newFake(seed uint64) *fake {
	return &fake{
		rand: rand.New(rand.NewPCG(seed, 1)), unit: time.Millisecond, noise: 0.04, points: []overlay.Point{work},
		stallAt: math.MaxInt64, exitAt: math.MaxInt64,
		slopes: map[string]slope{"main.busy": {0.6, 0, 0}, "main.limit": {0.25, 0.6, 0.2}, "main.minor": {0.15, 0.15, 1}},
	}
}

func (f *fake) profile(d time.Duration, change func(*Plan)) (*Report, error) {
	plan := Plan{Duration: d, Watch: func(Status) {}, Now: func() time.Time { return time.Time{}.Add(f.now) }, Rand: f.rand}
	if change != nil {
		change(&plan)
	}
	return Run(context.Background(), f, plan)
}

func (f *fake) Run(_ context.Context, e overlay.Experiment) (overlay.Measurement, error) {
	f.experiments = append(f.experiments, e)
	f.now += e.Settle + e.Duration
	if f.now >= f.exitAt {
		return overlay.Measurement{}, &overlay.ExitError{Status: "exit status 3"}
	}
	s := f.slopes[e.Target.Function]
	slowness := (1 + 0.2*math.Sin(f.now.Seconds())) * math.Exp(f.noise*f.rand.NormFloat64())
	elapsed := time.Duration(float64(e.Duration) / (1 + s.share*e.Speedup))
	if f.now < f.stallAt {
		f.owed += float64(elapsed) / (float64(f.unit) * slowness * (1 - s.gain(e.Speedup)))
	}
	units := math.Floor(f.owed)
	f.owed -= units
	m := overlay.Measurement{
		Elapsed: elapsed, Delay: e.Duration - elapsed, InTarget: time.Duration(s.share * float64(elapsed)), OtherLoad: f.otherLoad, Backlog: f.backlog,
		OwnPolls: f.ownPolls, Points: map[overlay.Point]overlay.Tally{}, Outside: overlay.Tally{Count: uint64(units), Time: 3 * elapsed},
	}
	for _, point := range f.points {
		m.Points[point] = overlay.Tally{Count: uint64(units), Time: elapsed}
	}
	return m, nil
}

func (f *fake) Profile(ctx context.Context, d time.Duration) (*overlay.Profile, error) {
	stacks := map[string]float64{}
	for function, s := range f.slopes {
		stacks["runtime.main main.main "+function] = s.share
	}
	profile := profileOf(stacks)
	var err error
	profile.Measurement, err = f.Run(ctx, overlay.Experiment{Duration: d})
	return profile, err
}

// profileOf reads stacks written from the outside in. A frame is a function, with "@" for each line after its first.
func profileOf(stacks map[string]float64) *overlay.Profile {
	profile, totals := &overlay.Profile{CPU: time.Second}, map[overlay.Target]float64{}
	for text, share := range stacks {
		var lines []overlay.Target
		for _, frame := range strings.Fields(text) {
			name := strings.TrimRight(frame, "@")
			line := overlay.Target{Function: name, File: name + ".go", Line: 1 + len(frame) - len(name), IsLine: true}
			lines = append([]overlay.Target{line}, lines...)
			totals[line] += share
			totals[overlay.Target{Function: name}] += share
		}
		profile.Stacks = append(profile.Stacks, overlay.Stack{Lines: lines, Share: share})
	}
	for target, total := range totals {
		profile.Shares = append(profile.Shares, overlay.Share{Target: target, Total: total, Own: packageOf(target.Function) == "main"})
	}
	return profile
}
