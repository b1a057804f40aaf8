package loadtest_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
)

func TestSavedRunsOfLessLoadPassNoCheck(t *testing.T) {
	t.Parallel()
	s := serve(t, delay(100*time.Millisecond))
	save := func(args ...string) string {
		path := filepath.Join(t.TempDir(), "run.json")
		load(t, 0, append(args, s.URL, "-o", path)...)
		return path
	}
	missed := save("-R", "200", "-c", "1", "-d", "200ms")
	first, second := save("-n", "3", "--shard", "0/3"), save("-n", "3", "--shard", "1/3")
	for says, args := range map[string][]string{
		"the rate was not kept":       {"report", missed, first},
		"not kept in the second run":  {"compare", first, missed},
		"is missing or was cut short": {"report", first, second},
	} {
		start(t, args...).exits(0)
		wantText(t, start(t, append(args, "--check", "failed==0")...).exits(1).stdout.String(), says)
	}
}

// A dying target answers one request, and then halts the run.
type dying struct {
	lane     *generator.Lane
	answered bool
}

func (*dying) Attach(*loop.Loop) func(*generator.Lane) generator.Client {
	return func(lane *generator.Lane) generator.Client { return &dying{lane: lane} }
}

func (d *dying) Connect()             { d.lane.Connected(nil) }
func (*dying) Cancel(*generator.Call) {}

func (d *dying) Send(call *generator.Call) {
	if d.answered {
		d.lane.Halt("it died")
		return
	}
	d.answered = true
	call.Finish(generator.Outcome{Status: "200"})
}

func TestARunThatEndsItselfIsAFailure(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	options := loadtest.Options{Load: loadtest.Load{Connections: []int{1}, Requests: 1000}}
	if err := options.Execute(t.Context(), &loadtest.Subject{Protocol: &dying{}}, &out, io.Discard); err == nil {
		t.Error("a run that sent 2 of 1000 requests ended well")
	}
	wantText(t, out.String(), "partial", "it died")
}

func TestSlicesKeepAFixedRate(t *testing.T) {
	t.Parallel()
	first, second := serve(t, nil), serve(t, nil)
	start(t, "compare", first.URL, second.URL, "-R", "24", "-c", "4", "-d", "500ms").exits(0)
	if a, b := first.seen.Load(), second.seen.Load(); a > 12 || b > 12 {
		t.Errorf("the servers saw %d and %d requests, and 12 each were due", a, b)
	}
	began := time.Now()
	start(t, "compare", first.URL, second.URL, "-R", "4", "-n", "2").exits(0)
	if took := time.Since(began); took < 900*time.Millisecond {
		t.Errorf("4 requests at 4/s took %s", took)
	}
}

func TestSlowRepliesDoNotDrawOutAComparison(t *testing.T) {
	t.Parallel()
	quick, slow, hung := serve(t, nil), serve(t, delay(300*time.Millisecond)), serve(t, delay(time.Hour))
	draggedOut := start(t, "compare", quick.URL, slow.URL, "-c", "1", "-d", "200ms", "--json")
	silent := start(t, "compare", quick.URL, hung.URL, "-c", "1", "-d", "200ms", "--timeout", "3100ms", "--json")
	if a, b := decode[result.Comparison](draggedOut.exits(0)).Pairs, decode[result.Comparison](silent.exits(1)).Pairs; a != 4 || b != 1 {
		t.Errorf("%d pairs of slices with a slow server, and %d with a hung one; want 4 and 1", a, b)
	}
}

func TestFailingFastIsNotBetter(t *testing.T) {
	t.Parallel()
	working := serve(t, delay(20*time.Millisecond))
	failing := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	c := decode[result.Comparison](start(t, "compare", working.URL, failing.URL, "-c", "2", "-n", "40", "--json").exits(1))
	if c.Rate.Verdict == stats.Better || c.P50.Verdict == stats.Better {
		t.Errorf("the rate is %+v, and p50 is %+v", c.Rate, c.P50)
	}
}

func TestAHangThatBeganInTheWarmupIsReported(t *testing.T) {
	t.Parallel()
	hung := serve(t, delay(time.Hour))
	wantWarning(t, load(t, 1, hung.URL, "-c", "1", "--warmup", "500ms", "-d", "100ms", "--timeout", "700ms"), "warm-up timed out")
}
