// Package accesslog writes one JSON line for each request. Loops gather lines in memory and hand them
// to a goroutine that writes; when that falls behind, lines are dropped and counted, and nothing waits.
package accesslog

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

const (
	batchSize = 64 << 10
	// maxBatches bounds the memory that waits for a slow disk, at about 8 MiB.
	maxBatches = 128
)

// A Log is the writing end, shared by all loops. It outlives its destinations.
type Log struct {
	free       chan []byte // written batches, for reuse
	dropped    atomic.Uint64
	log        *slog.Logger
	oldWriters sync.WaitGroup

	mu     sync.Mutex // never held during I/O
	writer *writer    // nil once closed
}

// A writer is the goroutine of one destination. One that is stuck holds up no later one.
type writer struct {
	to      io.WriteCloser
	writes  wait.Writes
	batches chan []byte // batches to write; closed once the writer is replaced
	done    atomic.Bool

	failing bool // the last write failed, and that was logged
	midLine bool // the last write ended inside a line
}

// New starts a Log with no destination. Its own errors go to log.
func New(log *slog.Logger) *Log {
	l := &Log{free: make(chan []byte, 8), log: log}
	l.start(nowhere)
	return l
}

var nowhere = nopCloser{io.Discard}

func (l *Log) start(to io.WriteCloser) {
	l.writer = &writer{to: to, batches: make(chan []byte, maxBatches)}
	go l.run(l.writer)
}

// closeInBackground closes a destination whose failure would tell nothing new, and which may be stuck.
func closeInBackground(to io.Closer) {
	go func() { _ = to.Close() }()
}

// MoveTo switches the log to another destination, and closes the previous one. It does not wait. With nil,
// lines go nowhere.
func (l *Log) MoveTo(to io.WriteCloser) {
	if to == nil {
		to = nowhere
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.moveTo(to)
}

func (l *Log) moveTo(to io.WriteCloser) {
	previous := l.writer
	if previous == nil || sameDestination(previous.to, to) {
		closeInBackground(to)
		return
	}
	close(previous.batches)
	l.oldWriters.Go(func() { l.finish(previous) })
	l.start(to)
}

// Reopen opens the log's file again, so that it can be rotated. If that fails, the old file stays in use.
func (l *Log) Reopen() {
	l.mu.Lock()
	previous := l.writer
	l.mu.Unlock()
	if previous == nil {
		return
	}
	f, isFile := previous.to.(*file)
	if !isFile {
		return
	}
	to, err := Open(f.path)
	if err != nil {
		l.log.Error("cannot reopen the access log", "error", err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writer == previous {
		l.moveTo(to)
	} else {
		closeInBackground(to)
	}
}

// Dropped counts the lines that were lost.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close writes what was handed over, unless the destination is stuck. No Buffer may be used during or after it.
func (l *Log) Close() {
	l.mu.Lock()
	last := l.writer
	l.writer = nil
	l.mu.Unlock()
	close(last.batches)
	l.finish(last)
	l.oldWriters.Wait()
}

// finish lets a writer that gets no more lines write those that it has, and drops them if it is stuck.
func (l *Log) finish(w *writer) {
	w.writes.Finish(w.done.Load)
	if w.done.Load() {
		return
	}
	for batch := range w.batches {
		l.drop(batch)
	}
	closeInBackground(w.to)
}

func (l *Log) run(w *writer) {
	for batch := range w.batches {
		w.writes.Begin()
		l.write(w, batch)
		w.writes.End()
		select {
		case l.free <- batch[:0]:
		default:
		}
	}
	w.writes.Begin()
	_ = w.to.Close() // each write has reported its own failure
	w.done.Store(true)
}

func (l *Log) write(w *writer, batch []byte) {
	if w.midLine { // a full disk took half a line, which must not spoil the next
		_, err := w.to.Write([]byte{'\n'})
		w.midLine = err != nil
	}
	n, err := w.to.Write(batch)
	if n > 0 {
		w.midLine = batch[n-1] != '\n'
	}
	l.drop(batch[n:])
	if err != nil && !w.failing {
		l.log.Error("cannot write the access log", "error", err)
	}
	w.failing = err != nil
}

func (l *Log) drop(lines []byte) { l.dropped.Add(uint64(bytes.Count(lines, []byte{'\n'}))) }

// submit queues a batch, and returns an empty one.
func (l *Log) submit(batch []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case l.writer.batches <- batch:
	default:
		l.drop(batch)
		return batch[:0]
	}
	select {
	case batch = <-l.free:
		return batch
	default:
		return make([]byte, 0, batchSize+batchSize/8)
	}
}
