package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

func encoded(p *profile.Profile) string {
	var data strings.Builder
	_ = p.WriteUncompressed(&data)
	return data.String()
}

func TestACPUProfileWithOtherColumns(t *testing.T) {
	cpuProfile := func(periodType string, types []string, values ...int64) string {
		b := newBuilder(types...)
		b.PeriodType = &profile.ValueType{Type: periodType, Unit: "nanoseconds"}
		b.Period = 1e7
		b.DurationNanos = 5e9
		b.sample(values...)
		b.frame(at("main.hash", "/a.go", 3))
		return encoded(b.Profile)
	}
	whole := cpuProfile("cpu", []string{"samples", "count", "cpu", "nanoseconds"}, 300, 3e9)
	for name, content := range map[string]string{
		"time":         cpuProfile("cpu", []string{"cpu", "nanoseconds"}, 3e9),
		"milliseconds": cpuProfile("cpu", []string{"cpu", "milliseconds"}, 3000),
		"samples":      cpuProfile("cpu", []string{"samples", "count"}, 300),
		"swapped":      cpuProfile("cpu", []string{"cpu", "nanoseconds", "samples", "count"}, 3e9, 300),
	} {
		e := must(readFiles(t, content, whole))
		if under(e.CPU, "hash", 0) != 600 || under(e.CPU, "hash", 1) != 6e9 || e.CPU.Window.Duration != 10*time.Second {
			t.Errorf("%s: %v", name, e.CPU)
		}
	}
	if _, err := readFiles(t, cpuProfile("wallclock", []string{"samples", "count"}, 300)); err == nil {
		t.Error("a profile of wall time passed for one of CPU time")
	}
}

// manyStacks has distinct stacks of 40 frames, of which three in ten end in main.f0.
func manyStacks(samples int) *profile.Profile {
	random := rand.New(rand.NewPCG(1, 2))
	b := newBuilder("samples", "count", "cpu", "nanoseconds")
	b.sample(0, 0)
	for i := range 100 {
		b.frame(at(fmt.Sprint("main.f", i), "/a.go", i))
	}
	for i := range samples {
		s := &profile.Sample{Value: []int64{1, 1e7}}
		for range 40 {
			s.Location = append(s.Location, b.Location[1+random.IntN(99)])
		}
		if i%10 < 3 {
			s.Location[0] = b.Location[0]
		}
		b.Sample = append(b.Sample, s)
	}
	return b.Profile
}

func TestThinningKeepsTheShares(t *testing.T) {
	p := &Profile{Profile: manyStacks(20_000)}
	p.Sample[7].Value[1] = 1e10
	var frames int
	var total, inFirst, heavy float64
	for s, factor := range p.Thinned(1, 40_000) {
		value := float64(s.Value[1]) * factor
		frames += len(s.Location)
		total += value
		if s.Location[0].ID == 1 {
			inFirst += value
		}
		heavy = max(heavy, value)
	}
	if frames > 40_100 || heavy != 1e10 || math.Abs(total/2.1e11-1) > 0.002 || math.Abs(inFirst/6e10-1) > 0.005 {
		t.Errorf("%d frames hold %g, of which %g in one function and %g in the heaviest", frames, total, inFirst, heavy)
	}
}

func TestTheBudgetIsTrue(t *testing.T) {
	labelled := manyStacks(5000)
	for i, s := range labelled.Sample {
		s.Location, s.Label = s.Location[:2], map[string][]string{"request": {fmt.Sprint(i)}}
	}
	var dump strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&dump, "goroutine %d [select]:\nmain.f%[1]d()\n\t/a.go:%[1]d +0x1\ncreated by main.main in goroutine 1\n\t/a.go:2 +0x1\n\n", i+2)
	}
	for name, content := range map[string]string{"deep": encoded(manyStacks(5000)), "labelled": encoded(labelled), "a dump": dump.String()} {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		r := reader{profiles: map[kind][]*Profile{}}
		err := r.read(name, strings.NewReader(content), true)
		runtime.GC()
		runtime.ReadMemStats(&after)
		if held := int64(after.HeapAlloc) - int64(before.HeapAlloc); err != nil || held > r.budget.spent || held < r.budget.spent/4 {
			t.Errorf("%s holds %d bytes, and was charged %d: %v", name, held, r.budget.spent, err)
		}
		r.budget.spent = maxMemory - r.budget.spent/2
		if err := r.read(name, strings.NewReader(content), true); !errors.Is(err, errOverBudget) {
			t.Errorf("%s, past the limit: %v", name, err)
		}
	}
}

func TestSlicesOfALongRunDoNotPileUp(t *testing.T) {
	var budget Budget
	var parts []*Profile
	slice := encoded(manyStacks(2000))
	for range 12 {
		parts = budget.Compact(append(parts, must(budget.ReadProfile(strings.NewReader(slice)))))
	}
	if whole := must(merge(parts)); total(whole) != 24_000 || budget.spent > 6<<20 {
		t.Errorf("%d samples take %d bytes", total(whole), budget.spent)
	}
}

func TestAFileOfKnownSizeIsReadWithoutACopy(t *testing.T) {
	const size = 8 << 20
	content := make([]byte, size)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	data, err := readAll(bytes.NewReader(content), size, size)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || len(data) != size || allocated > size*3/2 {
		t.Errorf("reading %d bytes allocated %d: %v", len(data), allocated, err)
	}
	for _, expected := range []int64{0, 10, size} { // a file may grow while it is read
		if _, err := readAll(bytes.NewReader(content), expected, size-1); !errors.Is(err, errTooLarge) {
			t.Errorf("with %d bytes expected: %v", expected, err)
		}
	}
}
