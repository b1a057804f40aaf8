// A buffered channel carries the effect of one experiment into the next, so the profiler is told how much is queued.

package runtime

import "unsafe"

// causalSend takes no lock, since a count that is lost does no harm.
//
//go:nosplit
func causalSend(c *hchan) {
	const leastBuffer = 8
	causalMeet()
	if c == nil || c.dataqsiz < leastBuffer || causalShared == nil {
		return
	}
	channel, length := uint64(uintptr(unsafe.Pointer(c))), uint64(c.qcount)
	switch q := &causalShared.queues[causalName(channel, 0)>>56]; q.channel {
	case 0:
		q.channel = channel
		q.least = length
		q.most = length
		q.sends = 1
	case channel:
		q.least = min(q.least, length)
		q.most = max(q.most, length)
		q.sends = q.sends + 1
	}
}

// causalSelect is given the cases of a select, of which the sends come first.
//
//go:nosplit
func causalSelect(cases *scase, sends int) {
	if sends == 0 {
		causalMeet()
	}
	for i := range uintptr(sends) {
		causalSend((*scase)(add(unsafe.Pointer(cases), i*unsafe.Sizeof(*cases))).c)
	}
}
