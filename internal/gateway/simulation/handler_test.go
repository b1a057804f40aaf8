package simulation

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing/synctest"
	"time"
)

// A handlerScheduler makes real handler goroutines repeatable. Only one has its turn at a time, and the
// loop stands still while that one runs. The exception is a handler that is blocked in a write: it
// keeps its turn, wakes while the loop runs, and touches nothing of the world until its next turn.
type handlerScheduler struct {
	running *handlerRun
	ready   []*handlerRun // their sleep is over

	mu      sync.Mutex
	yielded []*handlerRun // since the last settle
}

// A handlerRun is one call's run through the handler.
type handlerRun struct {
	*world
	call     *call
	w        http.ResponseWriter
	r        *http.Request
	turn     chan struct{}
	sleepFor time.Duration
	done     bool
}

// newHandler returns a handler that does what each call's script says. It needs a synctest bubble.
func (w *world) newHandler() http.Handler {
	w.OnSettle = w.settleHandlers
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.Header.Get(callField))
		h := &handlerRun{world: w, call: w.calls[id], w: rw, r: r, turn: make(chan struct{})}
		h.sleep(0)
		h.serve()
	})
}

// settleHandlers waits until every handler is blocked, and then gives out turns until none is due.
func (w *world) settleHandlers() {
	s := &w.handlers
	for {
		synctest.Wait()
		s.mu.Lock()
		yielded := s.yielded
		s.yielded = nil
		s.mu.Unlock()
		slices.SortFunc(yielded, func(a, b *handlerRun) int { return cmp.Compare(a.call.id, b.call.id) })
		for _, h := range yielded {
			if h == s.running {
				s.running = nil
			}
			if !h.done {
				w.After(h.sleepFor, func() {
					s.ready = append(s.ready, h)
					w.settleHandlers()
				})
			}
		}
		if s.running != nil || len(s.ready) == 0 {
			return
		}
		s.running = s.ready[0]
		s.ready = s.ready[1:]
		s.running.turn <- struct{}{}
	}
}

func (h *handlerRun) yield() {
	h.handlers.mu.Lock()
	defer h.handlers.mu.Unlock()
	h.handlers.yielded = append(h.handlers.yielded, h)
}

// sleep gives up the turn, for at least d on the simulated clock.
func (h *handlerRun) sleep(d time.Duration) {
	h.sleepFor = d
	h.yield()
	select {
	case <-h.turn:
	case <-h.t.Context().Done():
		runtime.Goexit()
	}
}

// pause is sleep for a handler that stops once its exchange is over, or its script breaks off.
func (h *handlerRun) pause(d time.Duration) {
	h.sleep(d)
	c := h.call
	if h.r.Context().Err() != nil || c.breakOff > 0 && h.Loop.Now().Sub(c.began) >= c.breakOff {
		panic(http.ErrAbortHandler)
	}
}

func (h *handlerRun) hang() {
	for {
		h.pause(time.Second)
	}
}

func (h *handlerRun) serve() {
	c := h.call
	h.checkRequest(c, h.r.Method, h.r.Host, h.r.RequestURI, h.r.Header.Get)
	h.process(c)
	c.serving++
	defer func() {
		h.note("call %d leaves its handler", c.id)
		c.serving--
		h.done = true
		h.yield()
	}()
	h.w.Header().Set(callField, strconv.Itoa(c.id))
	if c.hints {
		h.w.WriteHeader(http.StatusEarlyHints)
		h.pause(0)
	}
	if !c.early {
		h.readRequest()
	}
	if c.never {
		h.hang()
	}
	h.pause(c.delay)
	h.writeResponse()
	if c.early && !c.declines {
		h.readRequest()
	}
}

// readRequest polls, since a blocked read would race with the loop for the body's buffer.
func (h *handlerRun) readRequest() {
	c := h.call
	_ = http.NewResponseController(h.w).SetReadDeadline(time.Now())
	buf := make([]byte, min(len(c.request.content)+1, 32<<10))
	const minPoll, maxPoll = 200 * time.Microsecond, time.Second
	poll := minPoll
	for got := 0; ; {
		n, err := h.r.Body.Read(buf)
		ended := errors.Is(err, io.EOF)
		h.checkPiece(c, &c.request, got, buf[:n], ended)
		got += n
		switch {
		case ended:
			return
		case errors.Is(err, os.ErrDeadlineExceeded):
			h.pause(poll)
			poll = min(2*poll, maxPoll)
		case err != nil && h.r.Context().Err() != nil: // the client left before the handler began
			panic(http.ErrAbortHandler)
		case err != nil:
			h.failf("call %d: its handler read %v", c.id, err)
			return
		default:
			h.pause(c.request.readRest)
			poll = minPoll
		}
	}
}

func (h *handlerRun) writeResponse() {
	const maxPiece = 60 << 10 // so that a write blocks at most once
	b := &h.call.reply
	header := h.w.Header()
	header.Set("Content-Type", "text/plain")
	if b.trailers {
		header.Set("Trailer", callField)
	} else if b.declared {
		header.Set("Content-Length", strconv.Itoa(len(b.content)))
	}
	content := b.content[:cmp.Or(b.stopAt, len(b.content))]
	for piece := range slices.Chunk(content, min(cmp.Or(b.piece, maxPiece), maxPiece)) {
		_, _ = h.w.Write(piece) // pause notices an exchange that is over
		h.pause(0)
		if b.pause > 0 {
			h.flush()
			h.pause(b.pause)
		}
	}
	if b.stopAt > 0 {
		h.hang()
	}
	if h.call.early {
		h.flush()
		h.pause(0)
	}
}

func (h *handlerRun) flush() { _ = http.NewResponseController(h.w).Flush() }
