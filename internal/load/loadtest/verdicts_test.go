package loadtest_test

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// failingNineOfTen answers most requests with 500.
func failingNineOfTen() http.HandlerFunc {
	var turn atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		if turn.Add(1)%10 != 0 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
}

func TestAServerThatPausesPassesNoCheckOnP99(t *testing.T) {
	t.Parallel()
	var world sync.Mutex
	var turn atomic.Int64
	steady := serve(t, nil)
	pausing := serve(t, func(http.ResponseWriter, *http.Request) {
		world.Lock()
		defer world.Unlock()
		if turn.Add(1)%400 == 10 {
			time.Sleep(300 * time.Millisecond)
		}
	})
	c := decode[result.Comparison](start(t, "compare", steady.URL, pausing.URL, "-R", "500", "-n", "800", "--check", "p99<+10%", "--json").exits(1))
	if got := c.Checks[0]; got.Passed || got.Inconclusive && got.Advice == "" || c.Second.Latency.P99 < 200 {
		t.Errorf("p99 is %v ms, and the check %+v", c.Second.Latency.P99, got)
	}
}

func TestAClosedLoopComparisonProbesForStalls(t *testing.T) {
	t.Parallel()
	subject, err := new(loadtest.Request).Subject(t.Context(), serve(t, delay(4*result.ProbeInterval)).URL)
	if err != nil {
		t.Fatal(err)
	}
	limits, _ := check.ParseForComparison([]string{"p99<+10%"})
	c, err := (&loadtest.Load{Requests: 20}).Compare(t.Context(), subject, subject, limits, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if c.First.Generator.ProbeDelays.Count() == 0 || c.Second.Generator.ProbeDelays.Count() == 0 {
		t.Error("a side has no probes")
	}
}

func TestARiseInFailuresMissesEveryCheck(t *testing.T) {
	t.Parallel()
	working, failing := serve(t, nil), serve(t, failingNineOfTen())
	c := decode[result.Comparison](start(t, "compare", working.URL, failing.URL, "-R", "500", "-d", "400ms", "--json",
		"--check", "rate>-5%", "--check", "p50<+900%", "--check", "max<1m").exits(1))
	for _, got := range c.Checks[:3] {
		if got.Outcome() != result.Missed {
			t.Errorf("got %+v", got)
		}
	}
	wantText(t, c.Checks[2].Actual, "failures rose from 0% to ")
}

func TestAnInconclusiveComparisonGoesOnOnlyByTime(t *testing.T) {
	t.Parallel()
	// At 50/s no round brings enough latencies for p99.
	for bound, want := range map[string]uint64{"--duration=200ms": 30, "--requests=10": 10} {
		first, second := serve(t, nil), serve(t, nil)
		c := decode[result.Comparison](start(t, "compare", first.URL, second.URL, "-R", "50", "-c", "2", bound, "--check", "p99<+10%", "--json").exits(1))
		// A busy machine, which makes the load tester late, also ends the comparison.
		if got := second.seen.Load(); !c.Checks[0].Inconclusive || got > want || c.Checks[0].NeedsSeconds > 0 && len(c.Checks) == 1 && got < want*2/3 {
			t.Errorf("%s: %d requests, want %d, with %+v", bound, got, want, c.Checks)
		}
	}
}

func TestTooFewLatenciesAreInconclusiveInLoadAndReport(t *testing.T) {
	t.Parallel()
	s, saved := serve(t, nil), filepath.Join(t.TempDir(), "run.json")
	for _, args := range [][]string{{"load", s.URL, "-n", "20", "-o", saved}, {"report", saved}} {
		text := start(t, append(args, "--check", "p99<1m")...).exits(1).stdout.String()
		wantText(t, strings.Join(strings.Fields(text), " "), "? inconclusive", "at least 100 latencies, and there were 20; raise -n or -d")
		start(t, append(args, "--check", "max<1m")...).exits(0)
	}
}

// interruptedAt returns a subject whose server ends the context when it gets its nth request.
func interruptedAt(t *testing.T, n int64) (context.Context, *loadtest.Subject) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	var turn atomic.Int64
	s := serve(t, func(http.ResponseWriter, *http.Request) {
		if turn.Add(1) == n {
			cancel()
		}
	})
	subject, err := new(loadtest.Request).Subject(ctx, s.URL)
	testenv.Must(t, err)
	return ctx, subject
}

func TestAnInterruptionPassesNoCheck(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]loadtest.Options{
		"a run":                  {Load: loadtest.Load{Duration: time.Hour}},
		"between a sweep's runs": {Load: loadtest.Load{Connections: []int{1, 2, 3}, Requests: 20}},
		"between tries":          {Load: loadtest.Load{Duration: 200 * time.Millisecond}, FindMax: true},
	} {
		ctx, subject := interruptedAt(t, 20)
		options.Checks = []string{"failed==0"}
		var out strings.Builder
		if err := options.Execute(ctx, subject, &out, io.Discard); err == nil || !strings.Contains(out.String(), "partial") {
			t.Errorf("%s: %v, with\n%s", name, err, &out)
		}
	}

	ctx, subject := interruptedAt(t, 100) // the last of a pair of slices, or near it
	limits, err := check.ParseForComparison([]string{"failed==0"})
	testenv.Must(t, err)
	c, err := (&loadtest.Load{Requests: 200}).Compare(ctx, subject, subject, limits, io.Discard)
	if err != nil || !c.Checks[0].Inconclusive {
		t.Errorf("a comparison: %v, with %+v", err, c)
	}
}

func TestASearchDoesNotTakeSheddingForSpeed(t *testing.T) {
	t.Parallel()
	var turn atomic.Int64
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if turn.Add(1) > 8 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	p := start(t, "load", s.URL, "--find-max", "-R", "50", "-c", "1", "-d", "200ms", "--check", "max<1m", "--json")
	tries := decode[result.Sweep](p.exits(1, "no rate kept every check")).Runs
	if got := tries[0].Checks[1]; !tries[0].Checks[0].Passed || got.Expression != "failed<=1%" || got.Outcome() != result.Missed {
		t.Errorf("got %+v", tries[0].Checks)
	}
}

func TestASavedSearchIsJudgedAsASearch(t *testing.T) {
	t.Parallel()
	s, dir := serve(t, nil), t.TempDir()
	saved, page := filepath.Join(dir, "search.json"), filepath.Join(dir, "search.html")
	// A count does not depend on the machine's speed: 100/s gives 20 requests, and any higher rate more.
	start(t, "load", s.URL, "--find-max", "-d", "200ms", "-c", "2", "--check", "requests<=20", "-o", saved, "-o", page).exits(0)
	if text := testenv.ReadFile(t, page); strings.Contains(text, "checks missed") || strings.Contains(text, `class="verdict bad"`) {
		_, body, _ := strings.Cut(text, "<body>")
		t.Errorf("the page shows a failure:\n%.1000s", body)
	}
	start(t, "report", saved, "--check", "requests<=20").exits(0)
	start(t, "report", saved, "--check", "requests<1").exits(1)
}
