package framed

import "github.com/fullbore-go/fullbore/internal/engine/wire/frame"

// A Streak is a run of pipelined Submits in the default layout that are each answered with a bare
// success. Walking it in one loop spares every request two calls and the session's checks, which
// is a quarter of the time in bench's frame.
type Streak struct {
	// In is the input, and Out the room for replies.
	In, Out []byte
	// Used and Written are how far In is answered and Out is filled.
	Used, Written int
	// Limit is the size of the largest request.
	Limit int

	last int // the size of the request that broke the streak
}

// A Streaker is a Handler that can also serve a Streak.
type Streaker interface {
	// ServeStreak goes on while there is a whole Submit and room for its reply. If one needs another
	// answer than a bare success, it calls BreakStreak, treats that one as Serve does, and returns.
	ServeStreak(s *Session, k *Streak)
}

// serveStreak returns how much of p the Streaker served.
func (c *Session) serveStreak(p []byte) int {
	s := c.server
	k := &s.streak
	k.In, k.Out, k.Limit = p, s.gathered[len(s.gathered):cap(s.gathered)], c.settings.MaxSize
	s.Streaker.ServeStreak(c, k)
	last := k.last
	return s.endStreak(last > 0) + last
}

// BreakStreak makes the request at the Streak's Used the one that the Handler is being given.
func (c *Session) BreakStreak(h frame.Header) {
	c.server.gatherStreak()
	c.server.streak.last = h.Size
}

// endStreak returns how much input had a bare success. broken says that one more request was taken, which
// got another answer or made the Handler panic.
func (s *Server) endStreak(broken bool) (used int) {
	s.gatherStreak()
	if broken {
		s.Counts.Requests++
	}
	used, s.streak = s.streak.Used, Streak{}
	return used
}

func (s *Server) gatherStreak() {
	answered := uint64(s.streak.Written / frame.DefaultReplyHeader)
	s.Counts.Requests += answered
	s.Counts.Replies += answered
	s.gathered, s.streak.Written = s.gathered[:len(s.gathered)+s.streak.Written], 0
}
