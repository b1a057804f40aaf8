package buffer

import (
	"container/list"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

const (
	// maxInMemory is the size of the largest body that needs no file, and the least that is written at once.
	maxInMemory = 64 << 10
	// maxUnwritten is how much may gather behind a write before the client is paused.
	maxUnwritten = 128 << 10
	readSize     = 128 << 10
	// maxJobs bounds the threads that a disk which hangs can take from each loop.
	maxJobs = 16
)

// A spool holds one body: its start in a file if it is large, and its tail in memory. It has one job on the disk
// at a time, and only that job touches the file.
type spool struct {
	local *Local
	owner *upload

	declared int64 // the length that the request gave, if any
	size     int64
	tail     loop.Queue
	file     *tempFile
	// written and readBack count the bytes that jobs were started for.
	written, readBack int64

	job    job
	queued *list.Element // while the job waits for its turn
	lent   int           // to the running job

	ended, released bool
}

type job uint8

const (
	noJob job = iota
	writeJob
	readJob
	closeJob
)

func (s *spool) isBusy() bool    { return s.job == writeJob || s.job == readJob }
func (s *spool) isFull() bool    { return s.tail.Len() >= maxUnwritten }
func (s *spool) hasUnread() bool { return s.readBack < s.written }
func (s *spool) held() int       { return s.tail.Len() + s.lent }

func (s *spool) add(p []byte, end bool) {
	s.size += int64(len(p))
	s.ended = end
	s.tail.Append(&s.local.loop.Buffers, p)
	s.writeIfDue()
}

func (s *spool) writeIfDue() {
	if s.job == noJob && !s.ended && s.tail.Len() > maxInMemory {
		s.owner.diskBegan()
		s.enqueue(writeJob)
	}
}

// read has the owner's sendPiece called with the next piece of the file.
func (s *spool) read() {
	s.owner.diskBegan()
	s.enqueue(readJob)
}

func (s *spool) takeTail() loop.Queue {
	tail := s.tail
	s.tail = loop.Queue{}
	return tail
}

// release drops the body. The owner hears no more.
func (s *spool) release() {
	if s.released {
		return
	}
	s.released = true
	s.tail.Release(&s.local.loop.Buffers)
	if s.queued != nil {
		s.local.waiting.Remove(s.queued)
		s.queued = nil
		s.job = noJob
	}
	s.closeIfDue()
}

// closeIfDue closes the file off the loop too, since that is when its space is freed.
func (s *spool) closeIfDue() {
	if s.job == noJob && s.file != nil {
		s.enqueue(closeJob)
	}
}

func (s *spool) enqueue(j job) {
	s.job = j
	s.queued = s.local.waiting.PushBack(s)
	s.local.startJobs()
}

func (l *Local) startJobs() {
	for l.running < maxJobs && l.waiting.Len() > 0 {
		s := l.waiting.Remove(l.waiting.Front()).(*spool)
		s.queued = nil
		switch s.job {
		case writeJob:
			s.startWrite()
		case readJob:
			s.startRead()
		default:
			s.startClose()
		}
	}
}

// run does work beside the loop. free then returns its buffer, and done is called if the body is still wanted.
func (s *spool) run(work func() error, done, free func()) {
	l := s.local
	l.running++
	err := errUnfinished
	l.loop.Go(func() { err = work() }, func() {
		defer free()
		l.running--
		s.job = noJob
		s.lent = 0
		l.startJobs()
		switch {
		case s.released:
			s.closeIfDue()
		case err != nil:
			s.owner.diskFailed(err)
		default:
			done()
		}
	})
}

func (s *spool) startWrite() {
	if s.file == nil {
		s.file = s.local.disk.newFile()
	}
	batch := s.takeTail()
	s.lent = batch.Len()
	s.written += int64(batch.Len())
	file, declared := s.file, s.declared
	s.run(
		func() error { return file.write(batch.Bytes(), declared) },
		func() {
			s.writeIfDue()
			s.owner.wrote()
		},
		func() { batch.Release(&s.local.loop.Buffers) },
	)
}

func (s *spool) startRead() {
	buffers, file, offset := &s.local.loop.Buffers, s.file, s.readBack
	s.lent = int(min(readSize, s.written-offset))
	piece := buffers.Get(s.lent)[:s.lent]
	s.readBack += int64(len(piece))
	s.run(
		func() error { return file.read(piece, offset) },
		func() { s.owner.sendPiece(piece) },
		func() { buffers.Put(piece) },
	)
}

func (s *spool) startClose() {
	file := s.file
	s.file = nil
	s.run(file.close, nil, func() {})
}
