// Package handler is the backend that is an http.Handler in this process. Handlers run
// on worker goroutines beside the loop, and behave as they do under net/http.
package handler

import (
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

// workerIdle is how long a worker waits for its next call, at the least.
const workerIdle = 30 * time.Second

// maxAbandoned bounds the handlers that still run for requests which one connection has cancelled. The
// limit on HTTP/2 streams does not, since a reset frees its stream at once.
const maxAbandoned = 1024

// A Runner keeps the workers of one loop. A new goroutine for each request would grow its stack
// again each time; so the worker that finished last gets the next call, and the rest go in time.
type Runner struct {
	loop   *loop.Loop
	log    *slog.Logger
	idle   []worker
	unused int // how many at the bottom of idle have not been needed since the last sweep
	timer  loop.Timer

	abandoned map[*conn.Peer]int
}

// A worker takes one call at a time, and ends when it is closed.
type worker chan *call

// NewRunner makes the Runner of a loop. Panics in handlers go to log.
func NewRunner(l *loop.Loop, log *slog.Logger) *Runner {
	r := &Runner{loop: l, log: log, abandoned: map[*conn.Peer]int{}}
	r.timer.Init(l, r.sweep)
	return r
}

// Backend makes h the backend of a route.
func (r *Runner) Backend(h http.Handler) backend.Backend { return &handlerBackend{r, h} }

type handlerBackend struct {
	runner  *Runner
	handler http.Handler
}

func (b *handlerBackend) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	return &call{runner: b.runner, handler: b.handler, peer: *r.Peer, connection: r.Peer, downstream: downstream}
}

func (r *Runner) start(c *call) {
	if n := len(r.idle); n > 0 {
		c.worker = r.idle[n-1]
		r.idle = r.idle[:n-1]
		r.unused = min(r.unused, n-1)
	} else {
		c.worker = make(worker, 1)
		go c.worker.run()
	}
	c.worker <- c
}

func (w worker) run() {
	for c := range w {
		if !c.serve() {
			return
		}
	}
}

func (r *Runner) countAbandoned(peer *conn.Peer, change int) {
	r.abandoned[peer] += change
	if r.abandoned[peer] == 0 {
		delete(r.abandoned, peer)
	}
}

func (r *Runner) makeIdle(w worker) {
	r.idle = append(r.idle, w)
	if !r.timer.Pending() {
		r.timer.Set(workerIdle)
	}
}

func (r *Runner) sweep() {
	r.stopIdle(r.unused)
	r.unused = len(r.idle)
	if r.unused > 0 {
		r.timer.Set(workerIdle)
	}
}

func (r *Runner) stopIdle(n int) {
	for _, w := range r.idle[:n] {
		close(w)
	}
	r.idle = slices.Delete(r.idle, 0, n)
}

// Close ends the idle workers, after the loop has stopped. A busy one ends when its handler returns.
func (r *Runner) Close() { r.stopIdle(len(r.idle)) }
