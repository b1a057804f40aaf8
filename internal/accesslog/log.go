// Package accesslog writes one JSON line for each request. Loops gather lines in memory and hand them
// to one goroutine that writes; when that falls behind, lines are dropped and counted, and no loop waits.
package accesslog

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	batchSize = 64 << 10
	// maxBatches bounds the memory that waits for a slow disk, at about 8 MiB.
	maxBatches = 128
	// closePatience is how long Close waits for a destination that takes nothing.
	closePatience = 2 * time.Second
)

// Open opens "stdout", "stderr", or a file to append to.
func Open(path string) (io.WriteCloser, error) {
	switch path {
	case "stdout":
		return unclosed{os.Stdout}, nil
	case "stderr":
		return unclosed{os.Stderr}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return nil, fmt.Errorf("access log: %w", err)
	}
	return file, nil
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// A Log is the writing end, shared by all loops. It outlives its destinations.
type Log struct {
	full, free chan []byte
	moved      chan struct{}
	done       chan struct{}
	dropped    atomic.Uint64
	log        *slog.Logger

	mu   sync.Mutex
	next io.WriteCloser
}

// New starts a Log with no destination. Its own trouble goes to log.
func New(log *slog.Logger) *Log {
	l := &Log{
		full: make(chan []byte, maxBatches), free: make(chan []byte, 8),
		moved: make(chan struct{}, 1), done: make(chan struct{}), log: log,
	}
	go l.run()
	return l
}

// MoveTo makes the log go on in another destination, and closes the last. It does not wait. With nil,
// lines go nowhere.
func (l *Log) MoveTo(to io.WriteCloser) {
	if to == nil {
		to = unclosed{io.Discard}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next != nil {
		_ = l.next.Close() // nothing was written to it
	}
	l.next = to
	select {
	case l.moved <- struct{}{}:
	default:
	}
}

// Dropped counts the lines that were lost.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close writes what was handed over. No Buffer may be used during or after it.
func (l *Log) Close() {
	close(l.full)
	select {
	case <-l.done:
	case <-time.After(closePatience):
	}
}

func (l *Log) run() {
	defer close(l.done)
	var to io.WriteCloser = unclosed{io.Discard}
	defer func() { _ = l.current(to).Close() }()
	failing, torn := false, false
	for {
		select {
		case <-l.moved:
			to = l.current(to)
		case batch, ok := <-l.full:
			if !ok {
				return
			}
			to = l.current(to)
			if torn { // a full disk took half a line, which must not spoil the next
				_, err := to.Write([]byte{'\n'})
				torn = err != nil
			}
			n, err := to.Write(batch)
			if n > 0 {
				torn = batch[n-1] != '\n'
			}
			if l.drop(batch[n:]); err != nil && !failing {
				l.log.Error("cannot write the access log", "error", err)
			}
			failing = err != nil
			select {
			case l.free <- batch[:0]:
			default:
			}
		}
	}
}

func (l *Log) current(to io.WriteCloser) io.WriteCloser {
	l.mu.Lock()
	next := l.next
	l.next = nil
	l.mu.Unlock()
	if next == nil {
		return to
	}
	_ = to.Close() // each write has reported its own failure
	return next
}

func (l *Log) drop(lines []byte) { l.dropped.Add(uint64(bytes.Count(lines, []byte{'\n'}))) }

// take queues a batch, and returns an empty one.
func (l *Log) take(batch []byte) []byte {
	select {
	case l.full <- batch:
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
