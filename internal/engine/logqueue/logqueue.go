// Package logqueue puts a bounded queue in front of a slog.Handler, so that whoever logs never waits
// for it. When the queue is full, records are dropped and counted.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

// maxRecords bounds the records that wait for the handler.
const maxRecords = 4096

// Wrap returns a logger that never blocks, and passes its records to log in order. A nil log means
// slog's default. A logger from Wrap is returned as it is, so the parts of a program share one queue.
// It has a goroutine only while records wait, and needs no closing.
func Wrap(log *slog.Logger) *slog.Logger {
	if log == nil {
		log = slog.Default()
	}
	if queueOf(log) != nil {
		return log
	}
	return slog.New(&handler{queue: &queue{root: log.Handler()}, next: log.Handler()})
}

// Dropped counts the records that a logger from Wrap has lost.
func Dropped(log *slog.Logger) uint64 { return queueOf(log).dropped.Load() }

// Flush lets a logger from Wrap write what waits, and gives up as wait.Writes.Finish does.
func Flush(log *slog.Logger) {
	q := queueOf(log)
	q.writes.Finish(func() bool { return !q.running.Load() })
}

func queueOf(log *slog.Logger) *queue {
	if h, ok := log.Handler().(*handler); ok {
		return h.queue
	}
	return nil
}

type handler struct {
	queue *queue
	next  slog.Handler
}

// Enabled is always true, and the queue's goroutine asks the real handler. Its Enabled may need the lock
// that a stuck write holds.
func (*handler) Enabled(context.Context, slog.Level) bool { return true }

func (h *handler) Handle(_ context.Context, r slog.Record) error {
	h.queue.add(entry{h.next, r.Clone()})
	return nil
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &handler{h.queue, h.next.WithAttrs(attrs)}
}

func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{h.queue, h.next.WithGroup(name)}
}

type entry struct {
	handler slog.Handler
	record  slog.Record
}

type queue struct {
	root    slog.Handler
	writes  wait.Writes
	dropped atomic.Uint64
	running atomic.Bool // changes under mu

	mu         sync.Mutex
	entries    []entry
	overflowed int // records that found no room, since the log last said so
}

func (q *queue) add(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) >= maxRecords {
		q.dropped.Add(1)
		q.overflowed++
		return
	}
	q.entries = append(q.entries, e)
	wasRunning := q.running.Swap(true)
	if !wasRunning {
		go q.run()
	}
}

func (q *queue) run() {
	for {
		e, ok := q.next()
		if !ok {
			return
		}
		q.writes.Begin()
		written := e.write()
		q.writes.End()
		if !written {
			q.dropped.Add(1)
		}
	}
}

// next takes the oldest record. Once the queue is empty, it returns a warning if any were dropped.
func (q *queue) next() (e entry, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) > 0 {
		e = q.entries[0]
		q.entries[0] = entry{}
		q.entries = q.entries[1:]
		return e, true
	}
	q.entries = nil
	if q.overflowed > 0 {
		e = entry{q.root, slog.NewRecord(time.Now(), slog.LevelWarn, "the log was not read, and lines were dropped", 0)}
		e.record.AddAttrs(slog.Int("lines", q.overflowed))
		q.overflowed = 0
		return e, true
	}
	q.running.Store(false)
	return e, false
}

// write reports false if the handler failed or panicked.
func (e entry) write() (written bool) {
	defer func() { _ = recover() }()
	ctx := context.Background()
	return !e.handler.Enabled(ctx, e.record.Level) || e.handler.Handle(ctx, e.record) == nil
}
