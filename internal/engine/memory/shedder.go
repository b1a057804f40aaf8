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
	minorShareDivisor = 32

	minBackoff     = 10 * time.Millisecond
	readLimitEvery = 5 * time.Second
	logEvery       = 10 * time.Second
)

// A Consumer holds memory that it can give up.
type Consumer interface {
	// Held estimates its bytes, and brings its part of AddKernel up to date.
	Held() int64
	// Shed frees at most a share of that, from 0 to 1, by ending work that has made no progress for
	// stalledFor. If that is zero, it may end any work.
	Shed(share float64, stalledFor time.Duration) Freed
}

// Freed is what a Consumer gave up.
type Freed struct {
	Bytes int64
	Cuts  int // connections and streams
}

// Watch starts a goroutine that makes the consumer shed work whenever memory is short.
func (b *Budget) Watch(consumer Consumer) {
	b.watching.Go((&shedder{Budget: b, consumer: consumer}).run)
}

// shedder is the state of that goroutine.
type shedder struct {
	*Budget
	consumer        Consumer
	consumerIsCause bool // the last round found that the consumer holds enough to be the cause
	loggedAt        time.Time
}

func (r *shedder) run() {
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
			shed := r.round()
			if !shed {
				r.backOff(time.Since(began))
			}
			r.repeatIfNeeded()
		}
	}
}

// repeatIfNeeded asks for another round only if the consumer is the cause of the shortage. Otherwise the
// goroutine sleeps until the next Check.
func (r *shedder) repeatIfNeeded() {
	select {
	case <-r.wake:
	default:
	}
	if r.consumerIsCause {
		r.Check()
	}
}

// backOff sleeps after a round that shed nothing, so that such rounds take little CPU. It returns early if the Level rises.
func (r *shedder) backOff(cost time.Duration) {
	const backoffPerCost = 10
	level := r.measured()
	if level == Ample {
		return
	}
	if level > Short && r.consumerIsCause { // requests are being refused meanwhile
		cost /= backoffPerCost
	}
	for end := time.Now().Add(backoffPerCost * cost); ; {
		select {
		case <-r.stop:
			return
		case <-time.After(minBackoff):
		}
		if r.measured() > level || time.Now().After(end) {
			return
		}
	}
}

// round frees garbage and then, if that is not enough, sheds work. It reports whether it did.
func (r *shedder) round() (shed bool) {
	defer r.Check() // for the new ceiling
	if r.measured() == Ample {
		return false
	}
	held := r.consumer.Held()
	wasCause := r.consumerIsCause
	r.consumerIsCause = held >= r.limit.Load()/minorShareDivisor
	if r.consumerIsCause {
		r.ceiling.Store(int32(Exhausted))
	}
	if r.consumerIsCause || wasCause || r.options.Dedicated && r.mayHaveGarbage() {
		r.collect()
	}
	if r.shrinkCache() && r.measured() > Ample { // the cache may have been on the Go heap
		r.collect()
	}
	level := r.measured()
	switch {
	case level == Ample:
		r.ceiling.Store(int32(Exhausted))
	case r.consumerIsCause:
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

func (r *shedder) mayHaveGarbage() bool {
	return r.measured() == Exhausted || r.grewSinceCollection()
}

func (r *shedder) collect() {
	runtime.GC() // a sync.Pool lets go only in the second collection
	debug.FreeOSMemory()
	r.Check()
	r.collected.Store(r.heap.Load())
}

func (r *shedder) shedWork(held int64, level Level) bool {
	used, stalledFor := r.used(), stalledWhenShort
	if level > Short {
		stalledFor = stalledWhenFull
	}
	freed := r.consumer.Shed(min(1, float64(used-r.percent(targetPercent))/float64(held)), stalledFor)
	excess := used - freed.Bytes - r.percent(shortPercent)
	if level == Exhausted && excess > 0 {
		// This also cuts healthy work. Its share is of used, since held may be far too low and so cut too much.
		freed.Cuts += r.consumer.Shed(float64(excess)/float64(used), 0).Cuts
		if freed.Cuts == 0 { // only reading can free anything now
			r.ceiling.Store(int32(Full))
		}
	}
	r.shed.Add(uint64(freed.Cuts))
	return freed.Cuts > 0
}

func (r *shedder) report() {
	if time.Since(r.loggedAt) < logEvery {
		return
	}
	r.loggedAt = time.Now()
	const mebibyte = 1 << 20
	r.options.Log.Warn("memory is short, so load is shed",
		"used", units.Size(r.used()/mebibyte*mebibyte).String(), "budget", units.Size(r.limit.Load()/mebibyte*mebibyte).String())
}
