package autolimit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

const settled = 8 * time.Second

func peakOf(workers int, service time.Duration) float64 { return float64(workers) / service.Seconds() }

func constant(rate float64) func() float64 { return func() float64 { return rate } }

// overloads each offer three times a backend's peak.
var overloads = map[string]func(w *world, workers int, service time.Duration){
	"open": func(w *world, workers int, service time.Duration) { w.open(constant(3 * peakOf(workers, service))) },
	"impatient": func(w *world, workers int, service time.Duration) {
		w.timeout = max(time.Second, 10*service)
		w.open(constant(3 * peakOf(workers, service)))
	},
	"closed": func(w *world, workers int, service time.Duration) { w.closed(max(3*workers, 32), service) },
}

// wantNearPeak runs a world on, and judges what it does then.
func wantNearPeak(t *testing.T, w *world, length time.Duration, workers int, service time.Duration) {
	t.Helper()
	from := w.now
	w.runUntil(from + length)
	f, peak := w.since(from), peakOf(workers, service)
	if f.goodput < 0.9*peak || f.median > service*7/2+3*ms {
		t.Errorf("from %v: %.0f%% of the peak, with a median of %v and a limit of %d", from, 100*f.goodput/peak, f.median, w.limiter.Limit(w.clock()))
	}
}

func TestOverloadFromTheFirstRequest(t *testing.T) {
	for _, backend := range []struct {
		shape   string
		workers int
		service time.Duration
	}{
		{"fixed", 1, ms}, {"fixed", 1, 20 * ms}, {"fixed", 2, 100 * ms}, {"fixed", 4, 5 * ms}, {"fixed", 4, 50 * ms},
		{"fixed", 20, 20 * ms}, {"fixed", 20, 500 * ms}, {"fixed", 50, 200 * ms}, {"fixed", 200, 100 * ms}, {"fixed", 200, 500 * ms},
		{"exponential", 20, 20 * ms}, {"exponential", 50, 100 * ms}, {"exponential", 200, 200 * ms},
		{"heavy-tailed", 20, 20 * ms}, {"heavy-tailed", 100, 100 * ms},
	} {
		for name, overload := range overloads {
			t.Run(fmt.Sprint(backend, name), func(t *testing.T) {
				t.Parallel()
				w := newWorld(1, backend.workers, backend.service, shapes[backend.shape])
				overload(w, backend.workers, backend.service)
				w.runUntil(settled)
				wantNearPeak(t, w, 6*time.Second, backend.workers, backend.service)
			})
		}
	}
}

// The first requests wait for connections, and reach the backend in another order than they were admitted in.
func TestOverloadFromAColdStart(t *testing.T) {
	for seed := range uint64(40) {
		const workers, service = 4, 40 * ms
		w := newWorld(seed, workers, service, shapes["fixed"])
		w.transit = func() time.Duration { return choose(w.now < 10*ms, scale(20*ms, 1+w.random.Float64()), 0) }
		w.closed(14+int(seed), service)
		w.runUntil(settled)
		wantNearPeak(t, w, 4*time.Second, workers, service)
	}
}

// A few workers with scattered service times give few and noisy samples, so they get longer and a wider margin.
func TestOverloadOfANoisyBackend(t *testing.T) {
	for _, backend := range []struct {
		shape   string
		workers int
	}{{"exponential", 1}, {"exponential", 4}, {"heavy-tailed", 1}, {"heavy-tailed", 4}} {
		for name, overload := range overloads {
			const service = 20 * ms
			w := newWorld(1, backend.workers, service, shapes[backend.shape])
			overload(w, backend.workers, service)
			w.runUntil(60 * time.Second)
			if f := w.since(20 * time.Second); f.goodput < 0.85*peakOf(backend.workers, service) || f.median > 10*service {
				t.Errorf("%v, %s: %+v", backend, name, f)
			}
		}
	}
}

// Luck in a few samples must not leave the limit too low. The workers' time is measured, since goodput is itself luck here.
func TestScatteredServiceTimesKeepTheWorkersBusy(t *testing.T) {
	t.Parallel()
	const service, looks = 100 * ms, 500
	for _, workers := range []int{4, 8} {
		for name, overload := range overloads {
			for seed := range uint64(10) {
				w := newWorld(seed, workers, service, shapes["exponential"])
				overload(w, workers, service)
				w.runUntil(settled)
				busy := 0
				for range looks {
					w.runUntil(w.now + 10*ms)
					busy += w.busy
				}
				if share := float64(busy) / float64(looks*workers); share < 0.8 {
					t.Errorf("%d workers, %s, seed %d: busy for %.0f%% of the time", workers, name, seed, 100*share)
				}
			}
		}
	}
}

// A stall can spoil a trial, and the requests that it held must not then land on the backend at once.
func TestOverloadOfABackendThatStalls(t *testing.T) {
	t.Parallel()
	const workers, service = 8, 20 * ms
	for seed := range uint64(60) {
		w := newWorld(seed, workers, service, shapes["fixed"])
		w.stall()
		w.open(func() float64 {
			if w.now < 2*time.Second {
				return 0.4 * peakOf(workers, service)
			}
			return 3 * peakOf(workers, service)
		})
		w.runUntil(2*time.Second + settled)
		from := w.now
		w.runUntil(from + 3*time.Second)
		if f := w.since(from); f.goodput < 0.75*peakOf(workers, service) || f.median > 5*service { // the stalls take a tenth
			t.Errorf("seed %d: %+v", seed, f)
		}
	}
}

// A trial that begins as overload does can have its lower limit below the workers, and would stay undecided.
func TestATrialThatBeganTooLowMovesUp(t *testing.T) {
	const workers, service = 16, 100 * ms
	var early window
	for range minSamples {
		early.add(sample{latency: service * 22 / workers, position: 22})
	}
	for seed := range uint64(30) {
		w := newWorld(seed, workers, service, func(r *rand.Rand) float64 { return 0.5 + r.Float64() })
		w.limiter.controller.beginTrial(&early, 0, 0)
		overloads["open"](w, workers, service)
		w.runUntil(settled)
		wantNearPeak(t, w, 3*time.Second, workers, service)
	}
}

func TestFollowsABackendThatChanges(t *testing.T) {
	type backend struct {
		workers int
		service time.Duration
	}
	for name, next := range map[string]backend{
		"fewer workers": {5, 40 * ms}, "more workers": {80, 40 * ms}, "slower": {20, 200 * ms}, "faster": {20, 10 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := backend{20, 40 * ms}
			w := newWorld(2, 0, 0, nil)
			w.workers = func() int { return b.workers }
			w.service = func() time.Duration { return scale(b.service, shapes["fixed"](w.random)) }
			w.open(func() float64 { return 3 * peakOf(b.workers, b.service) })
			w.runUntil(settled)
			b = next
			w.runUntil(2 * settled)
			wantNearPeak(t, w, 5*time.Second, b.workers, b.service)
		})
	}
}

func TestOverloadComesAndGoes(t *testing.T) {
	const workers, service = 20, 20 * ms
	share := 0.5
	w := newWorld(3, workers, service, shapes["fixed"])
	w.open(func() float64 { return share * peakOf(workers, service) })
	for range 2 {
		calm := w.now
		share = 0.5
		w.runUntil(calm + 10*time.Second)
		if f := w.since(calm + time.Second); f.lost > f.requests/1000 || w.limiter.Limit(w.clock()) != 0 {
			t.Errorf("at half of the peak: %+v, with a limit of %d", f, w.limiter.Limit(w.clock()))
		}
		share = 3
		w.runUntil(w.now + settled)
		wantNearPeak(t, w, 3*time.Second, workers, service)
	}
}

func TestTurnedOnInTheMidstOfOverload(t *testing.T) {
	w := newWorld(4, 20, 20*ms, shapes["fixed"])
	w.limiter = nil
	w.closed(256, 20*ms)
	w.runUntil(2 * time.Second)
	w.limiter = New(true)
	w.runUntil(w.now + settled)
	wantNearPeak(t, w, 3*time.Second, 20, 20*ms)
}

func TestRequestsThatNeverEndStopCounting(t *testing.T) {
	w := newWorld(5, 20, 20*ms, shapes["fixed"])
	for range 500 {
		w.limiter.Enter(0)
	}
	w.runUntil(6 * time.Second)
	w.open(constant(100))
	w.runUntil(12 * time.Second)
	w.open(constant(3000))
	w.runUntil(w.now + settled)
	wantNearPeak(t, w, 3*time.Second, 20, 20*ms)
	if limit := w.limiter.Limit(w.clock()); limit > 60 {
		t.Errorf("the limit is %d", limit)
	}
}

func TestATrialWithoutResponsesEnds(t *testing.T) {
	w := newWorld(6, 20, 20*ms, shapes["fixed"])
	w.closed(100, 20*ms)
	for w.limiter.controller.state != inTrial {
		w.runUntil(w.now + ms)
	}
	w.workers = func() int { return 0 }
	w.runUntil(w.now + 5*time.Second)
	held := w.limiter.waiters.Len()
	w.limiter.Tick(w.clock())
	if left := w.limiter.waiters.Len(); held == 0 || left > 0 {
		t.Errorf("%d requests were held, and %d still are", held, left)
	}
}

// Each of these gives the mean service time of a request to a backend without a queue. turns counts periods of a random length.
var withoutQueue = map[string]func(w *world, turns float64) time.Duration{
	"slow": func(*world, float64) time.Duration { return 300 * ms },
	"very slow": func(w *world, _ float64) time.Duration {
		return scale(2*time.Second, math.Exp(0.3*w.random.NormFloat64()))
	},
	"suddenly slow": func(_ *world, turns float64) time.Duration { return choose(turns < 2, 5*ms, 500*ms) },
	"ever slower":   func(w *world, _ float64) time.Duration { return 20*ms + w.now/40 },
	"wavering":      func(_ *world, turns float64) time.Duration { return scale(100*ms, 1.2+math.Sin(3*turns)) },
	"by turns":      func(_ *world, turns float64) time.Duration { return choose(int(turns)%2 == 0, 80*ms, 200*ms) },
	"changing mix": func(w *world, turns float64) time.Duration {
		return choose(w.random.Float64() < 0.5+0.6*math.Sin(3*turns), 5*ms, 200*ms)
	},
	"long polls": func(w *world, _ float64) time.Duration {
		return choose(w.random.Float64() < 0.9, 10*ms, 10*time.Second)
	},
}

func choose(first bool, a, b time.Duration) time.Duration {
	if first {
		return a
	}
	return b
}

var demands = map[string]func(w *world, clients int){
	"open":   func(w *world, clients int) { w.open(constant(float64(5 * clients))) },
	"closed": func(w *world, clients int) { w.closed(clients, 10*ms) },
	"bursts": func(w *world, clients int) {
		w.closed(2, 10*ms)
		for i := range 8 * 5 * clients {
			w.after(time.Duration(i%8)*2500*ms, func() { w.request(func(*request) {}) })
		}
	},
}

func TestABackendWithoutAQueueLosesNoRequest(t *testing.T) {
	for kind, mean := range withoutQueue {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			for shape, draw := range shapes {
				for demand, start := range demands {
					for seed := range uint64(2) {
						w := newWorld(seed, unbounded, 0, nil)
						period := scale(time.Second, 0.2+3*w.random.Float64())
						w.service = func() time.Duration { return scale(mean(w, float64(w.now)/float64(period)), draw(w.random)) }
						start(w, 5+w.random.IntN(60))
						w.runUntil(20 * time.Second)
						if f := w.since(0); f.lost > 0 || f.requests == 0 {
							t.Errorf("%s, %s, seed %d: %+v", shape, demand, seed, f)
						}
					}
				}
			}
		})
	}
}

func TestASteadyBackendIsLeftAlone(t *testing.T) {
	for demand, start := range demands {
		w := newWorld(7, unbounded, 300*ms, shapes["fixed"])
		start(w, 100)
		w.runUntil(20 * time.Second)
		if f := w.since(0); f.held > 0 {
			t.Errorf("%s: %+v", demand, f)
		}
	}
}

func BenchmarkEnterAndLeave(b *testing.B) {
	w := newWorld(0, 0, 0, nil)
	b.ReportAllocs()
	for b.Loop() {
		ticket, _ := w.limiter.Enter(w.clock())
		w.now += 50 * time.Microsecond
		w.limiter.Leave(ticket, Answered, w.clock())
	}
}
