package warm

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

const (
	spoolInMemory = 1 << 20
	// maxSpool is where reading waits until every node has caught up.
	maxSpool = 1 << 30
)

// A span is a run of whole records in the spool.
type span struct{ start, end int64 }

// A spool holds the tasks that some node has yet to take, one on each line. It starts again from
// nothing whenever all have been taken.
type spool struct {
	mu      sync.Mutex
	file    *os.File
	written int64  // bytes in the file
	tail    []byte // the records after those, still in memory
	pending int    // tasks not yet taken, counted once for each node
}

func isBareURL(task *urllist.Entry) bool {
	hasRequestOptions := task.Headers != nil || task.Timeout != 0 || task.Foreign
	hasTaskOptions := task.ID != "" || task.Action != "" || task.Nodes != nil
	return !hasRequestOptions && !hasTaskOptions
}

// encode makes a task's record: its URL, or JSON if it has more than that.
func encode(task *urllist.Entry) []byte {
	if isBareURL(task) {
		return append([]byte(task.URL), '\n')
	}
	record, _ := json.Marshal(task) // it holds only texts and numbers
	return append(record, '\n')
}

func decode(record []byte) *urllist.Entry {
	task := new(urllist.Entry)
	if record[0] != '{' || json.Unmarshal(record, task) != nil {
		task.URL = urllist.URL(record)
	}
	return task
}

func (s *spool) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written > maxSpool
}

func (s *spool) add(record []byte, nodes int) (span, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tail) >= spoolInMemory {
		if err := s.spill(); err != nil {
			return span{}, fmt.Errorf("cannot keep the waiting URLs in a temporary file: %w", err)
		}
	}
	start := s.written + int64(len(s.tail))
	s.tail = append(s.tail, record...)
	s.pending += nodes
	return span{start, start + int64(len(record))}, nil
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "fullbore-warm")
		if err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // where an open file can be removed, no exit leaves it behind
	}
	if _, err := s.file.WriteAt(s.tail, s.written); err != nil {
		return err
	}
	s.written += int64(len(s.tail))
	s.tail = s.tail[:0]
	return nil
}

// read appends the start of a span to p, up to limit bytes.
func (s *spool) read(p []byte, from span, limit int64) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from.end = min(from.end, from.start+limit)
	if from.start >= s.written {
		return append(p, s.tail[from.start-s.written:from.end-s.written]...), nil
	}
	grown := append(p, make([]byte, min(from.end, s.written)-from.start)...)
	_, err := s.file.ReadAt(grown[len(p):], from.start)
	return grown, err
}

// release says that a node has taken a task.
func (s *spool) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending--
	if s.pending > 0 {
		return
	}
	if s.written > 0 {
		_ = s.file.Truncate(0) // it only frees space
	}
	s.written = 0
	s.tail = s.tail[:0]
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
