package loadtest_test

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestAFixedRateIsForAllConnectionsAndEven(t *testing.T) {
	t.Parallel()
	var mutex sync.Mutex
	var arrivals []time.Time
	s := serve(t, func(http.ResponseWriter, *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		arrivals = append(arrivals, time.Now())
	})
	run := load(t, 0, s.URL, "-R", "1000", "-c", "10", "-n", "1000")
	wantAll(t, run, &s.seen, 1000)
	mutex.Lock()
	defer mutex.Unlock()
	// A busy machine bunches arrivals up, but cannot make one come before its time.
	for i, at := range arrivals {
		if early := run.Start.Add(time.Duration(i) * time.Millisecond).Sub(at); early > 2*time.Millisecond {
			t.Fatalf("request %d came %v early", i, early)
		}
	}
	if run.Generator.LagHistogram.Count() != 1000 {
		t.Errorf("the lag of %d sends was recorded", run.Generator.LagHistogram.Count())
	}
}

func TestARampSendsHalfAsMany(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	wantAll(t, load(t, 0, s.URL, "-R", "400", "--ramp", "300ms", "-d", "400ms"), &s.seen, 60+40)
}

func TestAFreezeShowsInThePercentiles(t *testing.T) {
	t.Parallel()
	var world sync.Mutex
	var turn atomic.Int64
	s := serve(t, func(http.ResponseWriter, *http.Request) {
		world.Lock()
		defer world.Unlock()
		if turn.Add(1) == 50 {
			time.Sleep(400 * time.Millisecond)
		}
	})
	run := load(t, 0, s.URL, "-R", "200", "-c", "2", "-n", "400")
	wantAll(t, run, &s.seen, 400)
	// A fifth of the requests were due during the freeze, so a tenth waited for half of it.
	if l := run.Latency; l.P90 < 180 || l.P99 < 360 || run.Generator.Lag.P90 > l.P90/2 {
		t.Errorf("the latency is %+v, and the lag %+v", l, run.Generator.Lag)
	}
}

func TestAMissedRateNamesWhatFellShort(t *testing.T) {
	t.Parallel()
	slow := serve(t, delay(100*time.Millisecond))
	run := load(t, 1, slow.URL, "-R", "200", "-c", "2", "-d", "300ms", "--check", "failed==0")
	wantAll(t, run, &slow.seen, run.Requests)
	wantWarning(t, run, "not the 200/s asked for", "the connections fell short", "still waiting")
	if len(run.Checks) != 2 || !run.Checks[0].Passed || run.Checks[1].Passed || run.Rate > 25 {
		t.Errorf("the rate is %v, and the checks are %v", run.Rate, run.Checks)
	}

	var one sync.Mutex
	serial := serve(t, func(http.ResponseWriter, *http.Request) {
		one.Lock()
		defer one.Unlock()
		time.Sleep(10 * time.Millisecond)
	})
	wantWarning(t, load(t, 0, serial.URL, "-R", "500", "-c", "30", "-d", "300ms"), "the server fell short")
}

func TestAHungServerLeavesNoRequestOutOfThePicture(t *testing.T) {
	t.Parallel()
	s := serve(t, delay(time.Hour))
	run := load(t, 1, s.URL, "-R", "200", "-c", "2", "-n", "60", "--timeout", "100ms")
	if run.Errors["timeout"] != 60 || run.Latency.Min < 99 {
		t.Errorf("errors are %v, and the latency %+v", run.Errors, run.Latency)
	}
	wantWarning(t, run, "never sent")
}

func TestFindMax(t *testing.T) {
	t.Parallel()
	// One connection to this server cannot carry more than 50 requests in a second.
	s := serve(t, delay(20*time.Millisecond))
	sweep := decode[result.Sweep](start(t, "load", s.URL, "--find-max", "-R", "30", "-c", "1", "-d", "200ms", "--check", "p50<50ms", "--json").exits(0))
	var sent uint64
	for _, run := range sweep.Runs {
		sent += run.Requests
	}
	if best := sweep.HighestRate(); best.Settings.Rate > 75 || sent != s.seen.Load() || len(sweep.Runs) < 3 {
		t.Errorf("found %v/s in %d tries with %d requests, and the server saw %d", best.Settings.Rate, len(sweep.Runs), sent, s.seen.Load())
	}
}

func TestASweepRunsEveryPair(t *testing.T) {
	t.Parallel()
	var paths sync.Map
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, again := paths.LoadOrStore(r.URL.Path, true); again {
			w.WriteHeader(http.StatusConflict)
		}
	})
	sweep := decode[result.Sweep](start(t, "load", s.h2c()+"/{{counter}}", "-c", "1,3", "-m", "1,4", "-n", "50", "--json", "--check", "failed==0").exits(0))
	var loads [][2]int
	for _, run := range sweep.Runs {
		loads = append(loads, [2]int{run.Settings.Connections, run.Settings.Streams})
	}
	if !slices.Equal(loads, [][2]int{{1, 1}, {1, 4}, {3, 1}, {3, 4}}) || s.seen.Load() != 200 {
		t.Errorf("ran %v, and the server saw %d", loads, s.seen.Load())
	}
}

func TestCompareURLsAndSavedRuns(t *testing.T) {
	t.Parallel()
	quick, slow := serve(t, nil), serve(t, delay(60*time.Millisecond))
	c := decode[result.Comparison](start(t, "compare", quick.URL, slow.URL, "-n", "205", "-c", "32", "--json", "--check", "p50<+10%").exits(1))
	wantAll(t, c.First, &quick.seen, 205)
	wantAll(t, c.Second, &slow.seen, 205)
	if c.Pairs != 10 || c.P50.Verdict != "worse" {
		t.Errorf("%d pairs gave %+v", c.Pairs, c.P50)
	}

	before, after := testenv.TempFile(t, "before.json", ""), testenv.TempFile(t, "after.json", "")
	load(t, 0, slow.URL, "-n", "10", "-o", before)
	load(t, 0, quick.URL, "-n", "100", "-o", after)
	if c := decode[result.Comparison](start(t, "compare", before, after, "--json").exits(0)); c.P50.Ratio >= 1 || c.Second.Requests != 100 {
		t.Errorf("p50 is %+v", c.P50)
	}
	start(t, "compare", before, quick.URL).exits(2, "two saved runs or two URLs")
	start(t, "compare", before, "missing.json").exits(2, "missing.json")
	start(t, "compare", before, after, "-c", "4").exits(2, "--connections")
}
