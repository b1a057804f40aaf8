package generator

import (
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fullbore-go/fullbore/internal/load/result"
)

func TestThePacerKeepsItsRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := pacer{rapid.Float64Range(0.01, 1e7).Draw(t, "rate"), time.Duration(rapid.Int64Range(0, 60).Draw(t, "ramp")) * time.Second}
		until := time.Duration(rapid.Int64Range(1, 3_600_000).Draw(t, "until")) * time.Millisecond
		want := p.rate * (until - p.ramp/2).Seconds()
		if until < p.ramp {
			want = p.rate * until.Seconds() * until.Seconds() / p.ramp.Seconds() / 2
		}
		n := p.before(until)
		if math.Abs(float64(n)-want) > 1.01 || p.at(n) < until || p.at(n-1) >= until {
			t.Fatalf("%d are due, want %v", n, want)
		}
	})
}

func TestShardsAddUpToTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plan := Plan{
			Rate: rapid.Float64Range(1, 1e5).Draw(t, "rate"), Requests: rapid.Uint64Range(0, 1e5).Draw(t, "requests"),
			Duration: 3 * time.Second, Warmup: time.Duration(rapid.Int64Range(0, 2e9).Draw(t, "warmup")),
		}
		whole, sum := plan.schedule(), uint64(0)
		plan.Shard.Count = rapid.IntRange(1, 9).Draw(t, "shards")
		for plan.Shard.Index = range plan.Shard.Count {
			s := plan.schedule()
			sum += s.end - s.first
			if plan.overall(s.first) < whole.first || plan.overall(s.end) < whole.end {
				t.Fatalf("shard %d measures %d to %d", plan.Shard.Index, s.first, s.end)
			}
		}
		if sum != whole.end-whole.first {
			t.Fatalf("the shards send %d of %d", sum, whole.end-whole.first)
		}
	})
}

func TestASaturatedCPUIsNamed(t *testing.T) {
	r, done := &run{cpuShare: 0.97}, &result.Run{DurationSeconds: 1, RateMissed: true, Generator: result.Generator{CPUShare: 0.97}}
	r.warnOfGenerator(&Report{Run: done})
	if why := r.explainMissedRate(done, &counters{served: 1}, 1000); !strings.Contains(why, "generator fell short") || !strings.Contains(r.warnings[0], "saturated (97%)") {
		t.Errorf("got %q and %q", why, r.warnings)
	}
}

func TestOnlyADeadTargetEndsARun(t *testing.T) {
	lostAfter := func(bounded bool, at func(seconds uint64) result.Snapshot) (seconds uint64) {
		var p outageDetector
		for seconds = 1; seconds < 60; seconds++ {
			s := at(seconds)
			s.Elapsed = time.Duration(seconds) * time.Second
			if p.detected(s, bounded) {
				return seconds
			}
		}
		return 0
	}
	dead := func(s uint64) result.Snapshot { return result.Snapshot{Requests: s, Failed: s} }
	died := func(s uint64) result.Snapshot { return result.Snapshot{Requests: s, Failed: s - min(s, 5)} }
	slow := func(s uint64) result.Snapshot {
		return result.Snapshot{Requests: s, Failed: s, Errors: map[string]uint64{result.CauseTimeout: s}}
	}
	if got := [...]uint64{lostAfter(true, dead), lostAfter(true, died), lostAfter(false, died), lostAfter(false, slow)}; got != [...]uint64{4, 0, 16, 0} {
		t.Errorf("gave up after %v seconds", got)
	}
}
