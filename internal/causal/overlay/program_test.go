package overlay

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const subjectFolder = "testdata/subject"

var buildSubject = sync.OnceValues(func() (*Binary, error) { return Build(context.Background(), Source{Package: subjectFolder}) })

func needSupport(t *testing.T) {
	t.Helper()
	if err := Supported(); err != nil {
		t.Skip(err)
	}
}

func subject(t *testing.T) *Binary {
	t.Helper()
	needSupport(t)
	b, err := buildSubject()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func start(t *testing.T, b *Binary, args ...string) *Program {
	t.Helper()
	p, err := b.Start(t.Context(), Options{Args: args})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

func resolve(t *testing.T, b *Binary, name string) Target {
	t.Helper()
	target, err := b.Resolve(name)
	if err != nil {
		t.Fatal(err)
	}
	return target
}

// runUntil repeats an experiment until its outcome is as wanted, however slow the machine.
func runUntil(t *testing.T, p *Program, e Experiment, what string, wanted func(Measurement) bool) {
	t.Helper()
	e.Duration = 30 * time.Millisecond
	testenv.Eventually(t, what, func() bool {
		m, err := p.Run(t.Context(), e)
		if err != nil {
			t.Fatal(err)
		}
		return wanted(m)
	})
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, and should have %q", err, part)
		}
	}
}

func busyLine(t *testing.T) string {
	t.Helper()
	source, err := os.ReadFile(subjectFolder + "/main.go")
	if err != nil {
		t.Fatal(err)
	}
	before, _, _ := strings.Cut(string(source), "the busy line")
	return "subject/main.go:" + strconv.Itoa(strings.Count(before, "\n")+1)
}

func TestOnlyARunningTargetSetsTheClockBack(t *testing.T) {
	b := subject(t)
	p := start(t, b, "work")
	runUntil(t, p, Experiment{}, "both markers are passed", func(m Measurement) bool {
		return m.Points[Point{"job", Throughput}].Time > 0 && m.Points[Point{"job", Latency}].Time > 0
	})
	runUntil(t, p, Experiment{Target: resolve(t, b, "main.call"), Speedup: 1}, "work goes on", func(m Measurement) bool { return len(m.Points) > 0 })
	if p.Delay() != 0 {
		t.Errorf("the delay is %v before any target has run", p.Delay())
	}
	for _, name := range []string{"main.inlined", busyLine(t), "main.work"} {
		runUntil(t, p, Experiment{Target: resolve(t, b, name), Speedup: 0.5}, name+" saves time", func(m Measurement) bool {
			return m.InTarget >= 4*samplePeriod && m.Delay > 0 && len(m.Points) > 0
		})
	}
}

func TestProfileSeesInlinedCode(t *testing.T) {
	b := subject(t)
	p := start(t, b, "work")
	inlined, line := resolve(t, b, "main.inlined"), resolve(t, b, busyLine(t))
	testenv.Eventually(t, "the profile has both targets", func() bool {
		profile, err := p.Profile(t.Context(), 100*time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		has := func(target Target) bool {
			return slices.ContainsFunc(profile.Shares, func(s Share) bool { return s.Target == target && s.Own && s.Total > 0.5 })
		}
		return has(inlined) && has(line)
	})
}

func TestAllocationIsCountedAgainstTheTarget(t *testing.T) {
	b := subject(t)
	p := start(t, b, "work")
	runUntil(t, p, Experiment{Target: resolve(t, b, "main.allocate"), Speedup: 0.5}, "most bytes are the target's", func(Measurement) bool {
		return atomic.LoadInt64(&p.page.allocatedInTarget) > atomic.LoadInt64(&p.page.allocated)/2
	})
}

func TestRawSystemCallsAreTimed(t *testing.T) {
	b := subject(t)
	p, fill := start(t, b, "poll"), resolve(t, b, "main.fill")
	runUntil(t, p, Experiment{Target: fill, Speedup: 0.5}, "the kernel's time is saved, and the polls are counted", func(m Measurement) bool {
		return m.InTarget >= 4*samplePeriod && m.Delay >= m.InTarget/3 && m.OwnPolls > 0
	})
	testenv.Eventually(t, "the profile has the kernel's time, and not the wait", func() bool {
		profile, err := p.Profile(t.Context(), 100*time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		return profile.CPU >= 10*samplePeriod && slices.ContainsFunc(profile.Shares, func(s Share) bool { return s.Target == fill && s.Total > 0.7 })
	})
}

func TestHeldAnswersOfAnotherProcessArrive(t *testing.T) {
	b, listener := subject(t), testenv.Listen(t)
	p := start(t, b, "call", listener.Addr().String())
	c, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	go io.Copy(c, io.MultiReader(c)) //nolint:errcheck // it ends with the connection
	var calls uint64
	runUntil(t, p, Experiment{Target: resolve(t, b, "main.inlined"), Speedup: 0.5}, "calls go on", func(m Measurement) bool {
		if m.Delay > 0 {
			calls += m.Points[Point{"call", Latency}].Count
		}
		return calls > 50
	})
}

func TestResolve(t *testing.T) {
	b := subject(t)
	for name, want := range map[string]string{
		"inlined":                       "main.inlined",
		"main.generic":                  "main.generic[...]",
		"main.generic[go.shape.uint64]": "main.generic[...]",
		"call":                          "main.call",
		"main":                          "main.main",
		"exec.(*Cmd).Start":             "os/exec.(*Cmd).Start",
		"os/exec.Cmd.Start":             "os/exec.(*Cmd).Start",
		"runtime.newstack":              "runtime.newstack",
		busyLine(t):                     "main.work",
		"main.allocate":                 "main.allocate",
	} {
		if got := resolve(t, b, name); got.Function != want || got.Line == 0 || !strings.HasSuffix(got.File, ".go") {
			t.Errorf("%s is %+v, and should be in %s", name, got, want)
		}
	}
	for name, want := range map[string]string{
		"main.inlnied": `did you mean "main.inlined"?`,
		"Close":        "may mean",
		"main.go:1":    "has no code",
		"main.go:x":    "is not a line",
		"mian.go:12":   `did you mean "main.go"?`,
	} {
		_, err := b.Resolve(name)
		wantError(t, err, want)
	}
}

func TestEarlyExitIsReported(t *testing.T) {
	p, err := subject(t).Start(t.Context(), Options{Args: []string{"fail"}})
	if err == nil {
		_, err = p.Run(t.Context(), Experiment{Duration: time.Minute})
	}
	if _, ok := errors.AsType[*ExitError](err); !ok {
		t.Fatalf("the error is %v", err)
	}
	wantError(t, err, "exit status 3", "out of luck")
}

func TestStopEndsChildrenToo(t *testing.T) {
	b, listener := subject(t), testenv.Listen(t)
	p := start(t, b, "parent", listener.Addr().String())
	lifeline, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer lifeline.Close()
	testenv.Eventually(t, "the child is started", func() bool { return len(p.read().points) > 0 })
	p.Stop()
	_ = lifeline.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadAll(lifeline); err != nil {
		t.Errorf("the child still holds its connection: %v", err)
	}
}

func TestBenchmark(t *testing.T) {
	needSupport(t)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	b, err := Build(t.Context(), Source{Package: subjectFolder, Benchmark: "Inlined"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		b.Close()
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("%v was left behind", left)
		}
	})
	runUntil(t, start(t, b), Experiment{Target: resolve(t, b, "main.inlined"), Speedup: 0.5}, "iterations are counted", func(m Measurement) bool {
		return m.Points[Point{"BenchmarkInlined/loop", Iterations}].Time > 0 && m.Delay > 0
	})

	b.benchmark = "Missing"
	p, err := b.Start(t.Context(), Options{})
	if err == nil {
		_, err = p.Run(t.Context(), Experiment{})
	}
	wantError(t, err, `no benchmark that matches "Missing"`)
}
