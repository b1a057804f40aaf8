package stats

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func anyDuration(random *rand.Rand) time.Duration {
	return time.Duration(random.Int64() >> random.IntN(63))
}

func encoded(t testing.TB, h *Histogram) string {
	t.Helper()
	data, err := json.Marshal(h)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestQuantilesAreSamplesWithinTheStatedError(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, count := range []int{1, 2, 10, 100, 1000} {
		for range 50 {
			var h Histogram
			samples := make([]time.Duration, count)
			for i := range samples {
				samples[i] = anyDuration(random)
				h.Record(samples[i])
			}
			slices.Sort(samples)
			for _, perMille := range []int{0, 70, 500, 900, 990, 999, 1000} {
				want := samples[max((perMille*count+999)/1000, 1)-1]
				got := h.Quantile(float64(perMille) / 1000)
				if math.Abs(float64(got-want)) > relativeError*float64(want) {
					t.Fatalf("%d samples, quantile %d/1000: got %d, want %d", count, perMille, got, want)
				}
			}
			if h.Min() != samples[0] || h.Max() != samples[count-1] {
				t.Fatalf("range %v to %v, want %v to %v", h.Min(), h.Max(), samples[0], samples[count-1])
			}
		}
	}
}

func TestMergingThroughJSONLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var whole, merged Histogram
	part := NewHistogram()
	for range 30 {
		part.Reset()
		for range random.IntN(4) * random.IntN(200) {
			d := anyDuration(random)
			part.Record(d)
			whole.Record(d)
		}
		var read Histogram
		if err := json.Unmarshal([]byte(encoded(t, part)), &read); err != nil {
			t.Fatal(err)
		}
		merged.Merge(&read)
	}
	if got, want := encoded(t, &merged), encoded(t, &whole); got != want {
		t.Fatalf("merged %s\nwant %s", got, want)
	}
}

func TestMeanSurvivesASumPast64Bits(t *testing.T) {
	var h Histogram
	for range 5 {
		h.Record(math.MaxInt64)
	}
	if h.Mean() != math.MaxInt64 {
		t.Fatalf("mean %d", h.Mean())
	}
}

func TestRecordDoesNotAllocate(t *testing.T) {
	h, random := NewHistogram(), rand.New(rand.NewPCG(3, 3))
	if n := testing.AllocsPerRun(1, func() { h.Record(anyDuration(random)); h.Record(-1) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func FuzzHistogramJSON(f *testing.F) {
	f.Add(`{"count":2,"min_ns":1,"max_ns":4,"sum_ns":"5","buckets":"AQABAQ=="}`)
	f.Add(`{"count":3,"min_ns":1,"max_ns":4,"sum_ns":"5","buckets":"AQABAQ=="}`)
	f.Fuzz(func(t *testing.T, text string) {
		var h, again Histogram
		if json.Unmarshal([]byte(text), &h) != nil {
			return
		}
		if h.Mean() > h.Max() || h.Quantile(0.5) < h.Min() {
			t.Fatalf("accepted %s", text)
		}
		if err := json.Unmarshal([]byte(encoded(t, &h)), &again); err != nil || encoded(t, &again) != encoded(t, &h) {
			t.Fatalf("no round trip: %v", err)
		}
	})
}

func BenchmarkRecord(b *testing.B) {
	h := NewHistogram()
	for i := 0; b.Loop(); i++ {
		h.Record(time.Duration(100_000 + i*7919&0xfffff))
	}
}
