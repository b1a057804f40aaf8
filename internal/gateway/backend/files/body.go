package files

import (
	"os"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/byterange"
)

const (
	// A piece is what is sent at once. Pieces from the disk grow with what a client has taken, so one that
	// reads nothing holds little.
	minPiece, maxPiece = 64 << 10, 512 << 10
	// minSpliceAge is how long a file must have been unchanged to be spliced. Spliced bytes are the file's own
	// pages until they have been delivered, so a write in place can reach them after the last check.
	minSpliceAge = 5 * time.Second
)

// A body is the state of a response's body, which comes from memory or from an open file.
type body struct {
	held    []byte
	variant *variant
	file    *os.File
	splices bool

	started      bool
	paused       bool
	part         int // in the exchange's parts
	sent, unsent int64
}

func (x *exchange) root() string { return x.site.folder.Value().root }

// openFile opens a large file before its head is sent, so a client never gets the length of a former version.
// No descriptor is cached: opening costs little beside sending that much.
func (x *exchange) openFile(v *variant, status int) {
	disk, root, watch := &x.site.local.disk, x.root(), x.life.Watch()
	if disk.isFull(root) {
		x.fail(errDiskBusy)
		return
	}
	disk.run(root, func() (work, done func()) {
		if !watch.Alive() {
			return nil, nil
		}
		var file *os.File
		err := errUnfinished
		work = func() { file, err = v.open() }
		done = func() {
			switch {
			case !watch.Alive():
				disk.close(root, file)
			case err != nil:
				x.searchAgain(err)
			default:
				x.body.file = file
				x.body.splices = time.Since(v.info.ModTime()).Abs() >= minSpliceAge
				x.sendFile(v, status)
			}
		}
		return work, done
	})
}

func (x *exchange) closeFile() {
	if x.body.file != nil {
		x.site.local.disk.close(x.root(), x.body.file)
	}
}

// sendBody sends until the body ends, the client is full or the disk is needed.
func (x *exchange) sendBody() {
	b := &x.body
	for {
		p := &x.parts[b.part]
		var piece []byte
		switch {
		case len(p.Lead) > 0:
			piece, p.Lead = p.Lead, nil
		case p.Length == 0:
			b.part++
			continue
		case b.held != nil:
			piece = b.held[p.Offset : p.Offset+min(p.Length, minPiece)]
			p.Skip(len(piece))
		default:
			x.readPiece()
			return
		}
		goesOn := x.deliver(len(piece), func(downstream conn.Stream, end bool) bool { return downstream.Data(piece, end) })
		if !goesOn {
			return
		}
	}
}

// deliver has send pass on n bytes, and reports whether the next may follow at once.
func (x *exchange) deliver(n int, send func(downstream conn.Stream, end bool) (more bool)) bool {
	x.body.sent += int64(n)
	x.body.unsent -= int64(n)
	if x.body.unsent == 0 {
		x.conclude(func(downstream conn.Stream) { send(downstream, true) })
		return false
	}
	watch := x.life.Watch()
	more := send(x.downstream, false)
	if !watch.Alive() {
		return false
	}
	x.body.paused = !more
	return more
}

// A read brings one piece from the disk, into a pipe or a buffer. Its work touches nothing else.
type read struct {
	variant *variant
	file    *os.File
	part    byterange.Part
	unsent  int64
	pipe    *loop.FilePipe
	buffer  []byte

	n   int
	err error
}

func (x *exchange) readPiece() {
	l, watch := x.site.local, x.life.Watch()
	l.disk.run(x.root(), func() (work, done func()) {
		if !watch.Alive() {
			return nil, nil
		}
		r := x.newRead()
		return r.work, func() {
			if watch.Alive() {
				x.sendPiece(r)
			}
			l.conns.Loop.Buffers.Put(r.buffer)
			if r.pipe != nil {
				r.pipe.Release()
			}
		}
	})
}

func (x *exchange) newRead() *read {
	b, l := &x.body, x.site.local.conns.Loop
	r := &read{variant: b.variant, file: b.file, part: x.parts[b.part], unsent: b.unsent, err: errUnfinished}
	if target := conn.SpliceTargetOf(x.downstream); target != nil && b.splices && r.part.Length >= minPiece {
		r.pipe = target.BorrowPipe()
	}
	if r.pipe == nil {
		size := int(min(r.part.Length, max(minPiece, min(2*b.sent, maxPiece, l.HeadroomShare()/maxRunning))))
		r.buffer = l.Buffers.Get(size)[:size]
	}
	return r
}

func (r *read) work() {
	var err error
	if r.pipe == nil {
		r.n = len(r.buffer)
		err = r.variant.readAt(r.file, r.buffer, r.part.Offset)
	} else {
		r.n, err = r.pipe.Fill(r.file, r.part.Offset, r.part.Length)
		if err == nil {
			err = r.variant.verify(r.file)
		}
	}
	r.err = err
	if r.endsBody() {
		_ = r.file.Close() // here it saves a job, and the file was only read
	}
}

func (r *read) endsBody() bool { return r.err == nil && int64(r.n) == r.unsent }

// sendPiece resets the exchange if the file has changed, so the client cannot take the response for whole.
func (x *exchange) sendPiece(r *read) {
	switch {
	case r.err != nil && r.pipe != nil: // not every file system can splice, and a real fault will show again
		x.body.splices = false
		x.readPiece()
		return
	case r.err != nil:
		x.fail(r.err)
		return
	case r.endsBody():
		x.body.file = nil
	}
	x.parts[x.body.part].Skip(r.n)
	goesOn := x.deliver(r.n, func(downstream conn.Stream, end bool) bool {
		if r.pipe == nil {
			return downstream.Data(r.buffer, end)
		}
		r.pipe.Send()
		r.pipe = nil
		return downstream.(conn.Splicer).Spliced(r.n, end)
	})
	if goesOn {
		x.sendBody()
	}
}
