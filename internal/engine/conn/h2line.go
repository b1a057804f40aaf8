package conn

// An h2Line holds streams that wait for the connection, in the order of their turns. A stream is in
// at most one line.
type h2Line struct {
	first, last *h2Stream
}

func (l *h2Line) join(s *h2Stream) {
	if s.line == l {
		return
	}
	s.leaveLine()
	s.line, s.ahead = l, l.last
	if s.ahead == nil {
		l.first = s
	} else {
		s.ahead.behind = s
	}
	l.last = s
}

func (s *h2Stream) leaveLine() {
	l := s.line
	if l == nil {
		return
	}
	if s.ahead == nil {
		l.first = s.behind
	} else {
		s.ahead.behind = s.behind
	}
	if s.behind == nil {
		l.last = s.ahead
	} else {
		s.behind.ahead = s.ahead
	}
	s.line = nil
	s.ahead = nil
	s.behind = nil
}
