package result

import (
	"math"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestALongRunIsCountedExactlyInABoundedTimeline(t *testing.T) {
	collector := NewCollector(Settings{})
	var loops sync.WaitGroup
	for range 4 {
		loops.Go(func() {
			recorder := collector.NewRecorder()
			for at := time.Duration(0); at < 2*time.Hour; at += time.Second {
				recorder.Succeed(at, ms, "200")
			}
			recorder.Flush()
			collector.Snapshot(time.Hour)
		})
	}
	loops.Wait()
	if recent := collector.Snapshot(2 * time.Hour).Recent; recent.Length != time.Second || recent.Rate() != 4 {
		t.Fatalf("lately %v/s for %v", recent.Rate(), recent.Length)
	}
	run := collector.Finish(time.Now(), 2*time.Hour)
	if run.Status["200"] != 4*7200 || run.Rate != 4 || run.Latency.P99 != 1 || len(run.Timeline.Intervals) > maxIntervals {
		t.Fatalf("%v at %v/s in %d intervals", run.Status, run.Rate, len(run.Timeline.Intervals))
	}
	for _, span := range run.Spans(50) {
		if math.Abs(span.Rate()-4) > 0.05 {
			t.Fatalf("%v/s at %v", span.Rate(), span.Start)
		}
	}
}

func TestRecordingDoesNotAllocate(t *testing.T) {
	recorder := NewCollector(Settings{}).NewRecorder()
	if n := testing.AllocsPerRun(1000, func() {
		recorder.Succeed(0, ms, "200")
		recorder.Fail(Failure{Latency: time.Second, Cause: CauseTimeout})
		recorder.Flush()
	}); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func mergeOf(t *testing.T, runs ...*Run) *Run {
	t.Helper()
	var sweeps []*Sweep
	for _, run := range runs {
		sweeps = append(sweeps, NewSweep(run))
	}
	merged, err := Merge(sweeps)
	if err != nil {
		t.Fatal(err)
	}
	return merged.Runs[0]
}

func TestShardsMergeToTheWhole(t *testing.T) {
	run := mergeOf(t, sample(2, 0), sample(0, 0), sample(1, 0))
	first := run.Timeline.Intervals[0]
	if run.Requests != 600 || run.Succeeded != 591 || run.Rate != 3000 || run.Status["503"] != 3 || run.Errors["reset"] != 3 ||
		run.Histogram.Count() != 597 || run.Settings.Rate != 3000 || run.Partial || len(run.Warnings) > 0 ||
		first.Requests != 150 || math.Abs(first.P50-2.4) > 0.02 || math.Abs(first.P99-3.9) > 0.03 {
		t.Fatalf("got %s", indented(t, run))
	}
}

func TestDoubtfulMergesWarn(t *testing.T) {
	elsewhere := sample(2, 0)
	elsewhere.Settings.Target = "http://other.test/"
	for want, c := range map[string]struct {
		third *Run
		rate  float64
	}{
		"did not overlap":         {sample(2, time.Hour), 1500},
		"for only 100 ms":         {sample(2, 100*ms), 2000},
		"differ in target":        {elsewhere, 3000},
		"counted once":            {sample(1, 0), 2000},
		"missing: shard 2":        {sample(1, 0), 2000},
		"shard 1 was given twice": {sample(1, 1), 3000},
	} {
		run := mergeOf(t, sample(0, 0), sample(1, 0), c.third)
		if !strings.Contains(strings.Join(run.Warnings, "\n"), want) || math.Round(run.Rate) != c.rate {
			t.Errorf("want %q: %v/s, %q", want, run.Rate, run.Warnings)
		}
	}
	if _, err := Merge([]*Sweep{NewSweep(elsewhere), NewSweep(elsewhere, elsewhere)}); err == nil {
		t.Error("a run merged with a sweep")
	}
}

func TestKnee(t *testing.T) {
	for want, goodputs := range map[int][]float64{
		1: {100, 99, 50}, 2: {50, 97, 100}, 0: {25, 50, 100},
	} {
		sweep := NewSweep()
		for i, goodput := range goodputs {
			sweep.Runs = append(sweep.Runs, &Run{Goodput: goodput, Settings: Settings{Connections: i + 1}})
		}
		if knee := sweep.Knee(); (knee == nil) != (want == 0) || knee != nil && knee.Settings.Connections != want {
			t.Errorf("%v: got %+v", goodputs, knee)
		}
	}
}

func BenchmarkSucceed(b *testing.B) {
	recorder := NewCollector(Settings{}).NewRecorder()
	for at := time.Duration(0); b.Loop(); at += 5 * time.Microsecond {
		recorder.Succeed(at, ms+at&0xfffff, "200")
	}
}
