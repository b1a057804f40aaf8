package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/load"
)

// A stopped driver would count its pause as latency, so here contenders alternate by whole short runs.
// The warm-up outlasts what the former run leaves behind: after HAProxy, 15 ms left any proxy 0.15 ms worse.
const (
	sliceWarmUp, sliceTime = 80 * time.Millisecond, 40 * time.Millisecond
	slicesInRound          = 15
	// headroom is how far above the rate a peer's peak must be. Beyond its peak, latency measures only the length of the run.
	headroom = 1.2
)

// A paced is a proxy under a fixed rate. Its costs are each round's p99, in microseconds.
type paced struct {
	series
	address string
	peak    float64
	medians []float64 // of each slice
}

// tailLatency compares p99 at half the peak rate that pick chooses among the peers'.
func tailLatency(pick func(peaks []float64) float64) func(*rig) error {
	return func(r *rig) error {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		all, err := r.startAndFindPeaks()
		if err != nil {
			return err
		}
		var peaks []float64
		for _, peer := range all[1:] {
			peaks = append(peaks, peer.peak)
		}
		rate := pick(peaks) / 2
		r.note("the rate, a second", figure.Number(rate))
		able := slices.DeleteFunc(slices.Clone(all), func(p *paced) bool { return p != all[0] && p.peak < headroom*rate })
		for round := range r.rounds {
			if err := r.pacedRound(able, rate, round); err != nil {
				return err
			}
		}
		for _, p := range all {
			p50 := "left out"
			if p.medians != nil {
				p50 = figure.Number(median(p.medians)) + " µs"
			}
			r.note("peak rate and p50, "+p.name, figure.Number(p.peak)+"; "+p50)
		}
		c := comparison{scenario: r.scenario, ours: able[0].series, bar: 1}
		for _, peer := range able[1:] {
			c.peers = append(c.peers, peer.series)
		}
		r.book.comparisons = append(r.book.comparisons, c)
		return nil
	}
}

// startAndFindPeaks takes each proxy's median rate in a closed loop, which also warms it up.
func (r *rig) startAndFindPeaks() (all []*paced, err error) {
	s, err := r.newSite(traffic{})
	if err != nil {
		return nil, err
	}
	for _, proxy := range r.proxies() {
		server, err := proxy.start(r, s)
		if err != nil {
			return nil, err
		}
		all = append(all, &paced{series: series{name: proxy.name}, address: server.address})
	}
	rates := map[*paced][]float64{}
	for range slicesInRound {
		for _, p := range all {
			result, err := r.slice(p, 0)
			if err != nil {
				return nil, err
			}
			rates[p] = append(rates[p], result.Goodput)
			p.peak = median(rates[p])
		}
	}
	return all, nil
}

// pacedRound gives each proxy the median of its slices' p99, so that one stall of the machine decides nothing.
func (r *rig) pacedRound(all []*paced, rate float64, round int) error {
	tails := map[*paced][]float64{}
	for pass := range slicesInRound {
		for i := range all {
			p := all[(i+pass+round*slicesInRound)%len(all)] // each in turn goes first
			result, err := r.slice(p, rate)
			if err != nil {
				return err
			}
			tails[p], p.medians = append(tails[p], microseconds(result.Latency.P99)), append(p.medians, microseconds(result.Latency.P50))
		}
	}
	for _, p := range all {
		p.costs = append(p.costs, median(tails[p]))
	}
	return nil
}

// slice loads from this process: in a new one, page faults would decide the tail. Rate 0 is a closed loop.
func (r *rig) slice(p *paced, rate float64) (*load.Result, error) {
	runtime.GC() // only here, where it pauses no request
	result, err := load.Run(r.ctx, load.Request{URL: "http://" + p.address + smallTarget, Headers: r.headers},
		load.Options{Connections: r.connections, Rate: rate, Warmup: sliceWarmUp, Duration: sliceTime})
	if err == nil && result.Failed > 0 {
		err = fmt.Errorf("%d of %d requests failed", result.Failed, result.Requests)
	}
	if err != nil {
		return nil, fmt.Errorf("with %s: %w", p.name, err)
	}
	return result, nil
}

func microseconds(d time.Duration) float64 { return d.Seconds() * 1e6 }
