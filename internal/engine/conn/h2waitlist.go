package conn

// An h2WaitList holds streams that wait for the connection, in the order in which they will send. A stream
// is in at most one list.
type h2WaitList struct {
	first, last *h2Stream
}

func (l *h2WaitList) push(s *h2Stream) {
	if s.waitList == l {
		return
	}
	s.stopWaiting()
	s.waitList = l
	s.prev = l.last
	if s.prev == nil {
		l.first = s
	} else {
		s.prev.next = s
	}
	l.last = s
}

func (s *h2Stream) stopWaiting() {
	l := s.waitList
	if l == nil {
		return
	}
	if s.prev == nil {
		l.first = s.next
	} else {
		s.prev.next = s.next
	}
	if s.next == nil {
		l.last = s.prev
	} else {
		s.next.prev = s.prev
	}
	s.waitList = nil
	s.prev = nil
	s.next = nil
}
