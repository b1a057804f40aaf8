package experiment

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
)

func named(functions ...string) func(*Plan) {
	return func(plan *Plan) {
		for _, function := range functions {
			plan.Targets = append(plan.Targets, overlay.Target{Function: function})
		}
	}
}

func TestIntervalsCoverTheTruthUnderDrift(t *testing.T) {
	for _, c := range []struct{ unit, duration time.Duration }{
		{time.Millisecond, 30 * time.Second}, {time.Millisecond, 5 * time.Second}, {30 * time.Millisecond, time.Minute},
	} {
		covered, all, bias := map[float64]float64{}, map[float64]float64{}, 0.0
		const runs = 120
		for seed := range uint64(runs) {
			f := newFake(seed)
			f.unit = c.unit
			report, err := f.profile(c.duration, named("main.busy", "main.limit", "main.minor"))
			if err != nil || f.now > c.duration*11/10 {
				t.Fatalf("%v, seed %d: %v after %v", c, seed, err, f.now)
			}
			for _, target := range report.Targets {
				for _, p := range target.Points {
					truth := f.slopes[target.Function].gain(p.Speedup)
					all[p.Speedup]++
					if p.Low <= truth && truth <= p.High {
						covered[p.Speedup]++
					}
					if p.Speedup == Headline {
						bias += (p.Gain - truth) / (3 * runs)
					}
				}
			}
		}
		for speedup, n := range all {
			if share := covered[speedup] / n; share < 0.9 || share > 0.995 {
				t.Errorf("%v: %.3f of the intervals at %v hold the truth", c, share, speedup)
			}
		}
		if all[0.25] != 3*runs || all[Headline] != 3*runs || math.Abs(bias) > 0.005 {
			t.Errorf("%v: the points are %v, with a bias of %.4f", c, all, bias)
		}
	}
}

func TestRankingIgnoresTheShareOfCPU(t *testing.T) {
	for seed := range uint64(20) {
		f := newFake(seed)
		report, err := f.profile(30*time.Second, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, target := range report.Targets {
			got = append(got, target.Function+" "+string(target.Verdict))
		}
		if want := []string{"main.limit helps", "main.minor helps", "main.busy little"}; !slices.Equal(got, want) || len(report.Targets[2].Points) != 4 {
			t.Errorf("seed %d: %v", seed, got)
		}
		best, _ := report.Targets[0].At(Headline)
		if settled, _ := report.Targets[1].At(Headline); best.Rounds <= settled.Rounds {
			t.Errorf("seed %d: the best target had %d rounds, and a settled one %d", seed, best.Rounds, settled.Rounds)
		}
	}
}

func TestNoiseIsNotAGain(t *testing.T) {
	verdicts := map[Verdict]int{}
	for seed := range uint64(100) {
		f := newFake(seed)
		f.noise = 0.5
		report, err := f.profile(4*time.Second, named("main.busy"))
		if err != nil {
			t.Fatal(err)
		}
		verdicts[report.Targets[0].Verdict]++
	}
	if verdicts[Unclear] < 85 || verdicts[Helps] > 8 {
		t.Errorf("the verdicts are %v", verdicts)
	}
}

func TestExperimentsFollowThePaceInRandomOrder(t *testing.T) {
	f := newFake(1)
	f.unit = 20 * time.Millisecond
	if _, err := f.profile(5*time.Minute, nil); err != nil {
		t.Fatal(err)
	}
	var baselineAt [slotsInRound]int
	rounds := slices.DeleteFunc(f.experiments, func(e overlay.Experiment) bool { return e.Target.Function == "" })
	for i, e := range rounds {
		if e.Speedup == 0 {
			baselineAt[i%slotsInRound]++
		}
		if e.Duration < 8*f.unit || e.Duration > 16*f.unit {
			t.Fatalf("an experiment took %v", e.Duration)
		}
	}
	if slices.Min(baselineAt[:]) < len(rounds)/slotsInRound/4 {
		t.Errorf("the baselines came in the places %v", baselineAt)
	}
}

func TestNoReportWithoutAMeasurement(t *testing.T) {
	for want, spoil := range map[string]func(*fake, *Plan){
		"no progress was seen in 10 s; call causal.Progress": func(f *fake, _ *Plan) { f.points = nil },
		"no request succeeded":                               func(f *fake, p *Plan) { f.stallAt, p.Loaded = 0, true },
		`only work; did you mean "work"?`:                    func(_ *fake, p *Plan) { p.Point = "wrok" },
		"or leave out --point": func(f *fake, p *Plan) {
			f.points = nil
			p.Loaded = true
			p.Point = "work"
		},
		"too seldom to measure in this time; give -d": func(f *fake, _ *Plan) { f.unit = 400 * time.Millisecond },
		"exit status 3":                    func(f *fake, _ *Plan) { f.exitAt = 2 * time.Second },
		"stopped making progress":          func(f *fake, _ *Plan) { f.stallAt = time.Second },
		"main.idle was never seen running": func(_ *fake, p *Plan) { named("main.idle")(p) },
		"next to no CPU":                   func(f *fake, _ *Plan) { f.slopes = nil },
		"the time is too short":            func(_ *fake, p *Plan) { p.Duration = time.Second; named("a.a", "a.b", "a.c")(p) },
	} {
		f := newFake(1)
		report, err := f.profile(10*time.Second, func(p *Plan) { spoil(f, p) })
		if report != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v and %+v", want, err, report)
		}
	}
}

func TestARunCutShortReportsWhatItHas(t *testing.T) {
	f := newFake(1)
	f.exitAt, f.otherLoad = 12*time.Second, 0.3
	report, err := f.profile(time.Minute, named("main.idle", "main.limit", "main.limit"))
	if err == nil || report == nil || !report.Partial || len(report.Targets) != 2 {
		t.Fatalf("%v, %+v", err, report)
	}
	if idle := report.Targets[1]; report.Targets[0].Verdict != Helps || idle.Verdict != NeverRan || len(idle.Points) > 0 {
		t.Errorf("the targets are %+v", report.Targets)
	}
	if len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "other programs took 30") {
		t.Errorf("the warnings are %q", report.Warnings)
	}
}

func TestTheRoundInWhichAProgramStallsIsLeftOut(t *testing.T) {
	for at := 4 * time.Second; at < 4200*time.Millisecond; at += 20 * time.Millisecond {
		f := newFake(1)
		f.stallAt, f.noise = at, 0
		report, err := f.profile(20*time.Second, named("main.limit"))
		if report == nil || err == nil {
			t.Fatalf("%v, %+v", err, report)
		}
		if p, _ := report.Targets[0].At(Headline); p.Low < 0.17 || p.High > 0.23 {
			t.Errorf("with a stall at %v, a gain of 0.2 is given as %+v", at, p)
		}
	}
}

func TestChoiceOfMeasure(t *testing.T) {
	for want, change := range map[string]func(*Plan){
		"throughput work: latency:work wait":          nil,
		"latency wait: work latency:work":             func(p *Plan) { p.Point = "wait" },
		"latency work: work wait":                     func(p *Plan) { p.Point = "latency:work" },
		"throughput requests: work latency:work wait": func(p *Plan) { p.Loaded = true },
		"latency requests: work latency:work wait":    func(p *Plan) { p.Loaded, p.Paced = true, true },
	} {
		f := newFake(1)
		f.points = append(f.points, overlay.Point{Name: "work", Kind: overlay.Latency}, overlay.Point{Name: "wait", Kind: overlay.Latency})
		report, err := f.profile(5*time.Second, change)
		if err != nil {
			t.Fatal(err)
		}
		m := report.Measure
		measure, others, _ := strings.Cut(want, ": ")
		if m.Kind+" "+m.Name != measure || !slices.Equal(slices.Sorted(slices.Values(m.Others)), slices.Sorted(strings.FieldsSeq(others))) {
			t.Errorf("want %s, got %+v", want, m)
		}
	}
}

func TestPicking(t *testing.T) {
	const serve = "runtime.goexit net/http.(*Server).Serve.gowrap3 net/http.(*conn).serve "
	profile := profileOf(map[string]float64{
		serve + "main.handle main.hash crypto/sha256.Sum256 crypto/internal/fips140/sha256.block": 0.3,
		serve + "main.handle@ main.render":                                                                       0.12,
		serve + "main.handle@ main.render@ example.com/json.Marshal example.com/json.quote":                      0.1,
		serve + "main.handle@ main.render@@ runtime.newobject runtime.mallocgc runtime.nextFree":                 0.01,
		serve + "net/http.flush net.(*conn).Write internal/poll.(*FD).Write syscall.Write syscall.RawSyscall6":   0.25,
		"runtime.goexit main.log runtime.morestack runtime.newstack runtime.copystack runtime.mallocgc":          0.015,
		"runtime.goexit net/http.write runtime.morestack runtime.newstack runtime.copystack runtime.adjustframe": 0.12,
		"runtime.goexit runtime.gcBgMarkWorker runtime.systemstack runtime.gcBgMarkWorker.func2 runtime.gcDrain": 0.08,
		"runtime.goexit main.rare": 0.005,
	})
	names := func(most int) (names []string) {
		for _, share := range pick(profile, most) {
			names = append(names, newTrial(share).target().Name())
		}
		return names
	}
	want := []string{
		"main.hash", "main.render", "syscall.Write", "runtime.newstack", "json.quote", "runtime.gcBgMarkWorker",
		"main.render.go:1", "main.log", "runtime.mallocgc",
	}
	got := names(100)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || !slices.Equal(names(3), want[:3]) {
		t.Errorf("got %q", got)
	}
}

func TestBufferedChannelsGetTimeToSettle(t *testing.T) {
	for backlog, warned := range map[time.Duration]bool{20 * time.Millisecond: false, 2 * time.Second: true} {
		f := newFake(1)
		f.backlog = backlog
		report, err := f.profile(time.Minute, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Contains(strings.Join(report.Warnings, " "), "buffered channel"); got != warned {
			t.Errorf("with a backlog of %v the warnings are %q", backlog, report.Warnings)
		}
		if last := f.experiments[len(f.experiments)-1]; !warned && last.Settle < backlogsInSlot*backlog {
			t.Errorf("an experiment settles for %v, with a backlog of %v", last.Settle, backlog)
		}
	}
}

func TestAnEventLoopOfItsOwnIsWarnedOf(t *testing.T) {
	for polls, warned := range map[uint64]bool{1: false, 500: true} {
		f := newFake(1)
		f.ownPolls = polls
		report, err := f.profile(20*time.Second, named("main.limit"))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Contains(strings.Join(report.Warnings, " "), "epoll loop"); got != warned {
			t.Errorf("with %d polls in an experiment the warnings are %q", polls, report.Warnings)
		}
	}
}
