package conn

// A SentWaiter is told, once, when the rest of a response has been given to the system, or never will be.
type SentWaiter interface{ Sent() }

// AwaitSent has w told when the output that a server's Stream still queues has left. It must directly follow the
// response's last event, and returns false if there is nothing to wait for.
func AwaitSent(downstream Stream, w SentWaiter) bool {
	switch s := downstream.(type) {
	case *h2Stream:
		if s.queue.size > 0 {
			s.sentWaiter = w
			return true
		}
	case *h1Server:
		s.tellSent()
		if s.closed {
			return s.sock.AwaitSent(w.Sent)
		}
		if s.sock.Full() { // so OnDrain or the connection's end follows
			s.sentWaiter = w
			return true
		}
	}
	return false
}

func (c *h1Server) tellSent() {
	if w := c.sentWaiter; w != nil {
		c.sentWaiter = nil
		w.Sent()
	}
}
