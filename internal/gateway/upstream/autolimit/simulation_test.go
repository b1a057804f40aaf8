package autolimit

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	ms        = time.Millisecond
	unbounded = math.MaxInt
)

// A shape draws a service time whose mean is 1.
type shape func(*rand.Rand) float64

var shapes = map[string]shape{
	"fixed":        func(r *rand.Rand) float64 { return 0.98 + 0.04*r.Float64() },
	"exponential":  (*rand.Rand).ExpFloat64,
	"heavy-tailed": func(r *rand.Rand) float64 { return math.Exp(1.2*r.NormFloat64() - 0.72) },
}

// A world is clients, a Limiter and a backend with one queue, on a made-up clock.
type world struct {
	random  *rand.Rand
	now     time.Duration
	events  events
	limiter *Limiter // nil for none

	workers func() int
	service func() time.Duration
	transit func() time.Duration // to the backend
	timeout time.Duration        // after which a client leaves, though the backend still does its work
	busy    int
	queue   []func()

	stalledUntil time.Duration

	requests []*request
}

type request struct {
	began, sent, ended time.Duration
	answered, refused  bool
}

type event struct {
	at time.Duration
	do func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func newWorld(seed uint64, workers int, service time.Duration, draw shape) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 19)), limiter: New(false)}
	w.workers = func() int { return workers }
	w.transit = func() time.Duration { return 0 }
	w.service = func() time.Duration { return scale(service, draw(w.random)) }
	return w
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

func (w *world) clock() loop.Time { return loop.Time(w.now) }

func (w *world) after(d time.Duration, do func()) { heap.Push(&w.events, event{w.now + d, do}) }

func (w *world) runUntil(end time.Duration) {
	for len(w.events) > 0 && w.events[0].at < end {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.do()
	}
	w.now = end
}

// open sends requests at random times, at a rate a second that may change.
func (w *world) open(rate func() float64) {
	w.after(scale(time.Second, w.random.ExpFloat64()/rate()), func() {
		w.request(func(*request) {})
		w.open(rate)
	})
}

// closed starts clients that each send one request after another, with a pause after a refusal.
func (w *world) closed(clients int, pause time.Duration) {
	var next func()
	next = func() {
		w.request(func(r *request) {
			if r.refused {
				w.after(scale(pause, w.random.ExpFloat64()), next)
			} else {
				w.after(0, next)
			}
		})
	}
	for range clients {
		w.after(scale(ms, w.random.Float64()), next)
	}
}

func (w *world) request(done func(*request)) {
	r := &request{began: w.now}
	w.requests = append(w.requests, r)
	limiter := w.limiter
	var ticket Ticket
	var waiter *Waiter
	over := false
	end := func(outcome Outcome) {
		if over {
			return
		}
		over = true
		r.ended = w.now
		r.answered = outcome == Answered
		if ticket.Valid() {
			limiter.Leave(ticket, outcome, w.clock())
		} else if waiter != nil {
			limiter.Cancel(waiter)
		}
		done(r)
	}
	proceed := func() {
		r.refused = limiter != nil && !ticket.Valid()
		if r.refused {
			end(Untimed)
			return
		}
		r.sent = w.now
		w.after(w.transit(), func() { w.serve(func() { end(Answered) }) })
	}
	if w.timeout > 0 {
		w.after(w.timeout, func() { end(Abandoned) })
	}
	verdict := Admitted
	if limiter != nil {
		ticket, verdict = limiter.Enter(w.clock())
	}
	if verdict != Held {
		proceed()
		return
	}
	waiter = &Waiter{Wake: func(t Ticket) {
		ticket = t
		w.after(0, proceed)
	}}
	limiter.Wait(waiter, w.clock())
}

func (w *world) serve(answer func()) {
	w.queue = append(w.queue, answer)
	w.startWork()
}

func (w *world) startWork() {
	for len(w.queue) > 0 && w.busy < w.workers() {
		answer := w.queue[0]
		w.queue = w.queue[1:]
		w.busy++
		w.after(w.service(), func() {
			w.after(max(w.stalledUntil-w.now, 0), func() {
				w.busy--
				w.startWork()
				answer()
			})
		})
	}
}

// figures describe the requests that ended after some time.
type figures struct {
	goodput  float64
	median   time.Duration
	lost     int
	held     int
	requests int
	maxHold  time.Duration
}

func (w *world) since(from time.Duration) (f figures) {
	var latencies []time.Duration
	for _, r := range w.requests {
		if r.ended < from || r.ended == 0 {
			continue
		}
		f.requests++
		if !r.answered {
			f.lost++
			continue
		}
		latencies = append(latencies, r.ended-r.began)
		f.maxHold = max(f.maxHold, r.sent-r.began)
		if r.sent > r.began {
			f.held++
		}
	}
	if len(latencies) > 0 {
		slices.Sort(latencies)
		f.goodput = float64(len(latencies)) / (w.now - from).Seconds()
		f.median = latencies[len(latencies)/2]
	}
	return f
}

// stall makes the backend stop now and then, as a busy machine or a garbage collector does.
func (w *world) stall() {
	w.after(scale(200*ms, w.random.ExpFloat64()), func() {
		w.stalledUntil = w.now + scale(25*ms, w.random.ExpFloat64())
		w.after(w.stalledUntil-w.now, w.stall)
	})
}
