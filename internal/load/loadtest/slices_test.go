package loadtest

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/generator"
)

func TestSlicesAddUpToThePlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, whole := range []generator.Plan{
		{Duration: 10 * time.Second}, {Duration: 3}, {Duration: maxDuration}, {Duration: time.Minute, Rate: 0.25},
		{Duration: time.Second, Rate: 500}, {Requests: 1}, {Requests: 11}, {Requests: maxRequests}, {Requests: 50, Duration: time.Hour},
	} {
		whole.Connections = 10
		var sum generator.Plan
		for _, slice := range slicePlan(whole, random.Float64) {
			if (slice.Requests == 0) != (whole.Requests == 0) || (slice.Duration == 0) != (whole.Duration == 0) {
				t.Fatalf("%+v has the slice %+v", whole, slice)
			}
			sum.Requests += slice.Requests
			sum.Duration += slice.Duration
		}
		if sum.Requests != whole.Requests || sum.Duration != whole.Duration {
			t.Errorf("%+v became %+v", whole, sum)
		}
	}
}

// Bursts that keep time with the slices must still reach the second side about as often as the first.
func TestRegularBurstsDoNotHideBetweenSlices(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, period := range []time.Duration{2 * idealSlice, 500 * time.Millisecond, 4 * idealSlice, time.Second} {
		for range 50 {
			var clock time.Duration
			var bursts, seen int
			next := time.Duration(random.Int64N(int64(period)))
			for _, slice := range slicePlan(generator.Plan{Connections: 64, Duration: 10 * time.Second, Rate: 500}, random.Float64) {
				clock += 2 * slice.Duration
				for ; next < clock; next += period {
					bursts++
					if next >= clock-slice.Duration {
						seen++
					}
				}
			}
			if seen < bursts/10 {
				t.Errorf("the second side saw %d of %d bursts, which came every %v", seen, bursts, period)
			}
		}
	}
}
