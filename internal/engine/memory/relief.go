package memory

import (
	"runtime"
	"runtime/debug"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
)

const (
	// targetPercent is what shedding stalled work aims for.
	targetPercent = 50
	// Work counts as stalled after these times without progress.
	stalledWhenShort = time.Second
	stalledWhenFull  = 250 * time.Millisecond
	// A consumer that holds less than the limit divided by this is not why memory is short. A large
	// configuration is, or the program around the gateway, and shedding would not help.
	blamelessDivisor = 32

	minRest        = 10 * time.Millisecond
	readLimitEvery = 5 * time.Second
	logEvery       = 10 * time.Second
)

// A Consumer holds memory that it can give up.
type Consumer interface {
	// Held estimates its bytes, and brings its part of AddKernel up to date.
	Held() int64
	// Shed gives up at most a share of that, from 0 to 1, out of work that has made no progress for
	// a time. With no time, any work will do.
	Shed(share float64, stalledFor time.Duration) Freed
}

// Freed is what a Consumer gave up.
type Freed struct {
	Bytes int64
	Cuts  int // connections and streams
}

// Watch has a goroutine relieve the budget at the consumer's cost, whenever memory is short.
func (b *Budget) Watch(consumer Consumer) {
	b.watching.Go((&relief{Budget: b, consumer: consumer}).run)
}

// relief is the state of that goroutine.
type relief struct {
	*Budget
	consumer Consumer
	blamed   bool // the last round found that the consumer holds much
	loggedAt time.Time
}

func (r *relief) run() {
	ticker := time.NewTicker(readLimitEvery)
	defer ticker.Stop()
	for {
		select {
		case <-r.stop:
			return
		case <-ticker.C:
			r.readLimit()
		case <-r.wake:
			began := time.Now()
			if !r.round() {
				r.rest(time.Since(began))
			}
			r.repeatIfBlamed()
		}
	}
}

// repeatIfBlamed lets a process that is full of something else sleep, until its consumer next checks.
func (r *relief) repeatIfBlamed() {
	select {
	case <-r.wake:
	default:
	}
	if r.blamed {
		r.Check()
	}
}

// rest follows a round that shed nothing. It keeps such rounds to a small part of the time, unless things get worse.
func (r *relief) rest(cost time.Duration) {
	const restPerCost = 10
	level := r.measured()
	if level == Ample {
		return
	}
	if level > Short && r.blamed { // requests are being refused meanwhile
		cost /= restPerCost
	}
	for end := time.Now().Add(restPerCost * cost); ; {
		select {
		case <-r.stop:
			return
		case <-time.After(minRest):
		}
		if r.measured() > level || time.Now().After(end) {
			return
		}
	}
}

// round frees garbage and then, if that is not enough, sheds work. It reports whether it did.
func (r *relief) round() (shed bool) {
	defer r.Check() // for the new ceiling
	if r.measured() == Ample {
		return false
	}
	held := r.consumer.Held()
	wasBlamed := r.blamed
	r.blamed = held >= r.limit.Load()/blamelessDivisor
	if r.blamed {
		r.ceiling.Store(int32(Exhausted))
	}
	if r.blamed || wasBlamed || r.options.Dedicated && r.mayHaveGarbage() {
		r.collect()
	}
	switch level := r.measured(); {
	case level == Ample:
		r.ceiling.Store(int32(Exhausted))
	case r.blamed:
		r.report()
		return r.shedWork(held, level)
	case level == Exhausted && r.options.Dedicated:
		r.report()
		r.ceiling.Store(int32(Full))
	default:
		r.ceiling.Store(int32(Ample))
	}
	return false
}

func (r *relief) mayHaveGarbage() bool {
	return r.measured() == Exhausted || r.grewSinceCollection()
}

func (r *relief) collect() {
	runtime.GC() // a sync.Pool lets go only in the second collection
	debug.FreeOSMemory()
	r.Check()
	r.collected.Store(r.heap.Load())
}

func (r *relief) shedWork(held int64, level Level) bool {
	used, stalledFor := r.used(), stalledWhenShort
	if level > Short {
		stalledFor = stalledWhenFull
	}
	freed := r.consumer.Shed(min(1, float64(used-r.percent(targetPercent))/float64(held)), stalledFor)
	if excess := used - freed.Bytes - r.percent(shortPercent); level == Exhausted && excess > 0 {
		// This cuts work that may be sound, so it does not trust held, which may be far too low.
		freed.Cuts += r.consumer.Shed(float64(excess)/float64(used), 0).Cuts
		if freed.Cuts == 0 { // only reading can free anything now
			r.ceiling.Store(int32(Full))
		}
	}
	r.shed.Add(uint64(freed.Cuts))
	return freed.Cuts > 0
}

func (r *relief) report() {
	if time.Since(r.loggedAt) < logEvery {
		return
	}
	r.loggedAt = time.Now()
	const mebibyte = 1 << 20
	r.options.Log.Warn("memory is short, so load is shed",
		"used", units.Size(r.used()/mebibyte*mebibyte).String(), "budget", units.Size(r.limit.Load()/mebibyte*mebibyte).String())
}
