package conn

// An h2Line holds the streams that wait only for the connection, in the order of their turns.
type h2Line struct {
	first, last *h2Stream
}

func (l *h2Line) holds(s *h2Stream) bool { return s.ahead != nil || l.first == s }

func (l *h2Line) join(s *h2Stream) {
	if l.holds(s) {
		return
	}
	if s.ahead = l.last; s.ahead == nil {
		l.first = s
	} else {
		s.ahead.behind = s
	}
	l.last = s
}

func (l *h2Line) leave(s *h2Stream) {
	if !l.holds(s) {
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
	s.ahead, s.behind = nil, nil
}
