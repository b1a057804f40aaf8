package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/causal"
	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// A target's work is steps of x = x*multiplier + 1, which no processor can overlap. Each target has the loop
// to itself, since a function that they shared would be the best target of all.
const (
	multiplier = 6364136223846793005
	// microsecond is about how many steps take that long.
	microsecond = 700
)

// A dial sets how much work a target does.
type dial struct {
	function string
	normal   int
	fast     atomic.Bool
}

func (d *dial) amount() int {
	if d.fast.Load() {
		return int(float64(d.normal) * (1 - *speedup))
	}
	return d.normal
}

var (
	// sink keeps the compiler from dropping the work.
	sink atomic.Uint64
	// finished and waited are what -real measures, since the markers do nothing in an ordinary build.
	finished, waited atomic.Int64
)

func progress() {
	causal.Progress("work")
	finished.Add(1)
}

// A gain is the share by which the time for a unit of work, or the latency, really fell.
type gain struct {
	Function string  `json:"function"`
	Gain     float64 `json:"gain"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
}

// A slice is the nanoseconds that some units of work took.
type slice struct{ cost, units float64 }

// measureGains turns the dials in short slices, in random order, so that a machine's drift hits all alike.
func measureGains(dials []*dial) []gain {
	for finished.Load() == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(500 * time.Millisecond)
	settings := append([]*dial{{}}, dials...) // the first changes nothing
	measured := make([][]slice, len(settings))
	for end := time.Now().Add(cmp.Or(*duration, 10*time.Second)); time.Now().Before(end); {
		for _, i := range rand.Perm(len(settings)) {
			measured[i] = append(measured[i], measureSlice(settings[i]))
		}
	}
	gains := []gain{}
	for i, d := range dials {
		r := stats.Metric{}.ComparePairs(series(measured[0]), series(measured[i+1]))
		gains = append(gains, gain{d.function, 1 - r.Ratio, 1 - r.High, 1 - r.Low})
	}
	return gains
}

func measureSlice(d *dial) slice {
	const settle, length = 20 * time.Millisecond, 100 * time.Millisecond
	d.fast.Store(true)
	defer d.fast.Store(false)
	time.Sleep(settle)
	began, units, latency := time.Now(), finished.Load(), waited.Load()
	time.Sleep(length)
	units, latency = finished.Load()-units, waited.Load()-latency
	return slice{float64(cmp.Or(latency, int64(time.Since(began)))), float64(units)}
}

func series(all []slice) stats.Series {
	return stats.Series{Overall: costOfUnit(all), Cut: func(parts int) (costs []float64) {
		for part := range slices.Chunk(all, (len(all)+parts-1)/parts) {
			costs = append(costs, costOfUnit(part))
		}
		return costs
	}}
}

func costOfUnit(part []slice) float64 {
	var sum slice
	for _, s := range part {
		sum.cost, sum.units = sum.cost+s.cost, sum.units+s.units
	}
	return sum.cost / max(sum.units, 1)
}
