package framed

import "github.com/fullbore-go/fullbore/internal/engine/wire/frame"

// A Batch is a run of pipelined Submits in the default layout that are each answered with a bare
// success. Walking it in one loop spares every request two calls and the session's checks, which
// is a quarter of the time in bench's frame.
type Batch struct {
	// In is the input, and Out the room for replies.
	In, Out []byte
	// Used and Written are how far In is answered and Out is filled.
	Used, Written int
	// Limit is the size of the largest request.
	Limit int

	last int // the size of the request that broke the batch
}

// A BatchHandler is a Handler that can also serve a Batch.
type BatchHandler interface {
	// ServeBatch goes on while there is a whole Submit and room for its reply. If one needs another
	// answer than a bare success, it calls BreakBatch, treats that one as Serve does, and returns.
	ServeBatch(s *Session, batch *Batch)
}

// serveBatch returns how much of p the BatchHandler served.
func (c *Session) serveBatch(p []byte) int {
	s := c.server
	batch := &s.batch
	batch.In = p
	batch.Out = s.replies[len(s.replies):cap(s.replies)]
	batch.Limit = c.settings.MaxSize
	s.BatchHandler.ServeBatch(c, batch)
	last := batch.last
	return s.endBatch(last > 0) + last
}

// BreakBatch makes the request at the Batch's Used the one that the Handler is being given.
func (c *Session) BreakBatch(h frame.Header) {
	c.server.commitBatch()
	c.server.batch.last = h.Size
}

// endBatch returns how much input had a bare success. broken says that one more request was taken, which
// got another answer or made the Handler panic.
func (s *Server) endBatch(broken bool) (used int) {
	s.commitBatch()
	if broken {
		s.Counts.Requests++
	}
	used = s.batch.Used
	s.batch = Batch{}
	return used
}

func (s *Server) commitBatch() {
	answered := uint64(s.batch.Written / frame.DefaultReplyHeader)
	s.Counts.Requests += answered
	s.Counts.Replies += answered
	s.replies = s.replies[:len(s.replies)+s.batch.Written]
	s.batch.Written = 0
}
