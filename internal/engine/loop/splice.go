package loop

import "errors"

// maxPipes bounds the pipes of one loop, since each may hold a mebibyte of kernel memory and two
// descriptors. Bodies beyond it are copied.
const maxPipes = 32

// A Splicer lets input pass from one socket to another inside the kernel, without being copied.
type Splicer interface {
	// SpliceTo says where the next bytes go, and how many at most. With nil they come to OnData.
	SpliceTo() (to *Conn, limit int64)
	// OnSpliced says that n bytes were added to the target's output, which may now be Full.
	OnSpliced(n int)
}

// Splice offers s the chance to splice each read from now on; nil ends that. Where the driver or
// either connection cannot splice, bytes come to OnData as usual.
func (c *Conn) Splice(s Splicer) {
	if c.canSplice() {
		c.splicer = s
	}
}

func (c *Conn) canSplice() bool {
	return c.phase == open && c.secure == nil && c.err == nil && spliceable(c.socket)
}

// splice takes the place of one read, and reports whether it could.
func (c *Conn) splice() bool {
	to, limit := c.splicer.SpliceTo()
	if to == nil || !to.canSplice() {
		return false
	}
	sentAll := to.send() // spliced bytes must not overtake queued ones
	if !sentAll {
		return false
	}
	p := c.loop.pipes.get()
	if p == nil {
		return false
	}
	n, err := p.fill(c.socket, limit)
	if err != nil {
		c.loop.pipes.put(p)
		c.readFailed(err)
		return true
	}
	// A short splice may mean that the pipe is full, so the socket still counts as readable.
	c.received += int64(n)
	to.pipe = p
	to.send()
	c.splicer.OnSpliced(n)
	return true
}

// drainPipe writes spliced output, and gives the pipe back once it is empty.
func (c *Conn) drainPipe() {
	for c.writable && c.err == nil && c.pipe.filled > 0 {
		n, err := c.pipe.drain(c.socket)
		c.sent += int64(n)
		if errors.Is(err, ErrWouldBlock) {
			c.writable = false
		} else if err != nil {
			c.setError(err)
		}
	}
	if c.pipe.filled == 0 {
		c.loop.pipes.put(c.pipe)
		c.pipe = nil
	}
}

type pipePool struct {
	free    []*pipe
	open    int
	refused bool // the system gives no more: wait for one to come back
}

func (pp *pipePool) get() *pipe {
	if n := len(pp.free); n > 0 {
		p := pp.free[n-1]
		pp.free = pp.free[:n-1]
		return p
	}
	if pp.open == maxPipes || pp.refused && pp.open > 0 {
		return nil
	}
	p := openPipe()
	pp.refused = p == nil
	if p != nil {
		pp.open++
	}
	return p
}

// put never keeps a pipe with bytes in it, which would reach the next connection.
func (pp *pipePool) put(p *pipe) {
	const kept = 8
	if p.filled == 0 && len(pp.free) < kept {
		pp.free = append(pp.free, p)
		return
	}
	p.close()
	pp.open--
	pp.refused = false
}

func (pp *pipePool) close() {
	for _, p := range pp.free {
		p.close()
	}
	*pp = pipePool{}
}
