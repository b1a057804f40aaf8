package result

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// A timeline whose latencies span many doublings is the worst case: its histograms are mostly empty buckets.
func TestRunsThatWereReadTakeAboutTheMemoryOfTheirText(t *testing.T) {
	collector := NewCollector(Settings{})
	recorder := collector.NewRecorder()
	for i := range time.Duration(maxIntervals) {
		recorder.Succeed(i*firstInterval, 50*time.Microsecond, "200")
		recorder.Succeed(i*firstInterval, 30*time.Second, "200")
	}
	recorder.Flush()
	log := strings.Repeat(oneLine(t, collector.Finish(time.Now(), maxIntervals*firstInterval)), 30)
	live := func() int64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	before := live()
	sweeps, err := Read("log", strings.NewReader(log))
	if held := live() - before; err != nil || held > 2*int64(len(log)) {
		t.Errorf("%d bytes of text hold %d of memory: %v", len(log), held, err)
	}
	runtime.KeepAlive(sweeps)
	runtime.KeepAlive(log)
}

func TestTooManyRunsAreRefused(t *testing.T) {
	const run = `{"format":1,"requests":0,"rate":0}`
	if _, err := Read("log", strings.NewReader(strings.Repeat(run+"\n", maxRuns))); err != nil {
		t.Error(err)
	}
	for _, text := range []string{strings.Repeat(run+"\n", maxRuns+1), `{"format":1,"runs":[` + strings.Repeat(run+",", maxRuns) + run + "]}"} {
		if _, err := Read("log", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), "limit of 10000 runs") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMergeKeepsItsOwnWarningsAmongMany(t *testing.T) {
	var runs []*Run
	for i := range 2 * maxWarnings {
		runs = append(runs, sample(0, time.Duration(i)))
		runs[i].Shard, runs[i].Warnings = Shard{i, 1000}, []string{fmt.Sprint("warning ", i)}
	}
	warnings := mergeOf(t, runs...).Warnings
	if len(warnings) != maxWarnings+1 || !strings.Contains(warnings[0], "of 1000 shards") || !strings.Contains(warnings[maxWarnings], "left out") {
		t.Errorf("got %q", warnings)
	}
}

// BenchmarkReadOneLongLine should show about the same speed at each size.
func BenchmarkReadOneLongLine(b *testing.B) {
	for _, runs := range []int{maxRuns / 10, maxRuns} {
		line := oneLine(b, NewSweep(slices.Repeat([]*Run{sample(0, 0)}, runs)...))
		b.Run(fmt.Sprint(runs), func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				if _, err := Read("sweep", strings.NewReader(line)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
