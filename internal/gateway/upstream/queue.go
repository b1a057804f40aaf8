package upstream

// A claimQueue is first come, first served.
type claimQueue struct {
	first, last *Claim
	length      int
}

func (q *claimQueue) push(c *Claim) {
	c.waitingIn = q
	c.prev = q.last
	if q.last == nil {
		q.first = c
	} else {
		q.last.next = c
	}
	q.last = c
	q.length++
}

func (q *claimQueue) pop() *Claim {
	c := q.first
	q.remove(c)
	return c
}

func (q *claimQueue) remove(c *Claim) {
	if c.prev == nil {
		q.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		q.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.waitingIn = nil
	c.prev = nil
	c.next = nil
	q.length--
}
