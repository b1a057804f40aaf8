package loadtest

import (
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	// A side is not watched during the other's slice, so a pause that is shorter than a slice can go unseen.
	idealSlice = 200 * time.Millisecond
	minPairs   = 10
	// Each slice opens its own connections, whose ports stay taken for a minute. So there are more than usualPairs
	// only as far as portBudget allows.
	usualPairs = 40
	maxPairs   = 300
	portBudget = 10_000
	// unevenness is how far a slice's length may be from the mean. With equal lengths, a pause that comes at regular
	// times could fall between the slices of its side every time.
	unevenness = 0.4
)

// slicePlan cuts a plan into plans of uneven length, of which only the first warms up. random gives numbers from 0 to 1.
func slicePlan(whole generator.Plan, random func() float64) []generator.Plan {
	allowed := min(max(portBudget/whole.Connections, usualPairs), maxPairs)
	pairs := min(max(uint64(whole.Duration/idealSlice), minPairs), uint64(allowed))
	due := uint64(math.Ceil(whole.Rate * whole.Duration.Seconds()))
	for _, bound := range []uint64{whole.Requests, due, uint64(whole.Duration)} {
		if bound > 0 {
			pairs = min(pairs, bound)
		}
	}
	weights := make([]float64, pairs)
	for i := range weights {
		weights[i] = 1 + unevenness*(2*random()-1)
	}
	requests := splitByWeight(whole.Requests, weights)
	gaps := splitByWeight(due, weights)
	times := splitByWeight(uint64(whole.Duration), weights)
	slices := make([]generator.Plan, pairs)
	for i := range slices {
		slices[i] = whole
		slices[i].Requests = requests[i]
		slices[i].Duration = time.Duration(times[i])
		if due > 0 {
			// Each slice begins with a request, so only a whole number of gaps keeps the rate.
			slices[i].Duration = max(time.Duration(math.Round(float64(gaps[i])*float64(time.Second)/whole.Rate)), 1)
		}
		whole.Warmup = 0
	}
	return slices
}

// splitByWeight splits a total by weights, with at least one for each part. A total of zero, which is no bound, gives zeros.
func splitByWeight(total uint64, weights []float64) []uint64 {
	parts := make([]uint64, len(weights))
	if total == 0 {
		return parts
	}
	var weightLeft float64
	for _, weight := range weights {
		weightLeft += weight
	}
	left := total - uint64(len(parts))
	for i, weight := range weights {
		extra := min(uint64(math.Round(float64(left)*weight/weightLeft)), left)
		if i == len(parts)-1 {
			extra = left
		}
		parts[i] = 1 + extra
		left -= extra
		weightLeft -= weight
	}
	return parts
}
