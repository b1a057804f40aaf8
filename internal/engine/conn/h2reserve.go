package conn

const (
	h2MaxReserve = 512 << 10
	// h2MinQuota is the least that net/http must read before it gives a stream credit.
	h2MinQuota = 4 << 10
)

// An h2Reserve is the last part of the window of a connection that clients share. Servers such as
// net/http's return that window only as their handlers read, so uploads that are not read would use
// it all up. Once only the reserve is left, the connection takes no new stream, and each open one has
// an equal quota, which only its own credit refills. The zero value reserves nothing.
type h2Reserve struct {
	peak int64 // the widest that the window has been
	size int64

	quota int64      // 0 until a stream reaches the reserve
	round uint32     // counts the times that quotas were handed out
	spent h2WaitList // streams that have used up their quota
}

// An h2Quota is what one stream has drawn from the reserve in a round.
type h2Quota struct {
	drawn int64
	round uint32
}

// resizeReserve resizes the reserve after the window has grown. The reserve is under half of it, since many servers renew
// a window only once half is used.
func (c *h2Conn) resizeReserve() {
	r := &c.reserve
	r.peak = max(r.peak, c.sendWindow)
	r.size = min(r.peak*3/8, h2MaxReserve)
	if c.sendWindow <= r.size {
		return
	}
	r.quota = 0
	for r.spent.first != nil {
		c.waiting.push(r.spent.first)
	}
}

// senders counts the streams that may still send.
func (c *h2Conn) senders() (n int64) {
	for s := range c.streams.values() {
		if !s.sentEnd() {
			n++
		}
	}
	return n
}

// reachesReserve reports whether a frame of n bytes needs a part of the reserve.
func (c *h2Conn) reachesReserve(n int) bool { return int64(n) > c.sendWindow-c.reserve.size && n > 0 }

// drawReserve returns how much of a frame that reaches into the reserve may be sent, and counts it as sent.
func (s *h2Stream) drawReserve(n int) int {
	c := s.conn
	r := &c.reserve
	if r.quota == 0 {
		r.round++
		r.quota = max(r.size/c.senders()+1, h2MinQuota)
	}
	if s.quota.round != r.round {
		s.quota = h2Quota{round: r.round}
	}
	free := max(0, c.sendWindow-r.size)
	drawn := min(int64(n)-free, r.quota-s.quota.drawn)
	s.quota.drawn += drawn
	return int(free + drawn)
}

func (s *h2Stream) outOfQuota() bool {
	r := &s.conn.reserve
	return r.quota > 0 && s.quota.round == r.round && s.quota.drawn >= r.quota
}
