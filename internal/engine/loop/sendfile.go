package loop

import (
	"os"
	"runtime"
)

// A FilePipe takes a piece of a file to a socket without copying it. It is sendfile in two halves: Fill
// may wait for the disk and runs off the loop, and Send cannot wait and runs on it.
type FilePipe struct {
	conn *Conn
	pipe *pipe
	// abandoned closes the pipe if the loop stops while it is being filled.
	abandoned runtime.Cleanup
}

// BorrowPipe returns nil if the connection's next output has to be copied. Otherwise nothing may be
// written to it until Send or Release.
func (c *Conn) BorrowPipe() *FilePipe {
	if !c.canSplice() {
		return nil
	}
	sentAll := c.send() // spliced bytes must not overtake queued ones
	if !sentAll {
		return nil
	}
	p := &FilePipe{conn: c, pipe: c.loop.pipes.get()}
	if p.pipe == nil {
		return nil
	}
	p.abandoned = runtime.AddCleanup(p, (*pipe).close, p.pipe)
	return p
}

// Fill takes up to limit bytes from an offset of the file. Any goroutine may call it.
func (p *FilePipe) Fill(file *os.File, offset, limit int64) (int, error) {
	return p.pipe.fillFromFile(file, offset, limit)
}

// Send adds the bytes to the connection's output, which may then be Full.
func (p *FilePipe) Send() {
	c := p.conn
	if c.phase != open {
		p.Release()
		return
	}
	p.abandoned.Stop()
	c.pipe = p.pipe
	c.send()
}

// Release drops the bytes.
func (p *FilePipe) Release() {
	p.abandoned.Stop()
	p.conn.loop.pipes.put(p.pipe)
}
