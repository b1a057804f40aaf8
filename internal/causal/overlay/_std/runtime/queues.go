// A buffered channel carries the effect of one experiment into the next, so the profiler is told how much is queued.

package runtime

import "unsafe"

// causalSend is the sync point of a channel send, and records the channel's length. It takes no lock, since a lost update
// does no harm.
//
//go:nosplit
func causalSend(c *hchan) {
	const minBuffer = 8
	causalSyncPoint()
	if c == nil || c.dataqsiz < minBuffer || causalShared == nil {
		return
	}
	channel, length := uint64(uintptr(unsafe.Pointer(c))), uint64(c.qcount)
	switch q := &causalShared.queues[causalHash(channel, 0)>>56]; q.channel {
	case 0:
		q.channel = channel
		q.minLength = length
		q.maxLength = length
		q.sends = 1
	case channel:
		q.minLength = min(q.minLength, length)
		q.maxLength = max(q.maxLength, length)
		q.sends++
	}
}

// causalSelect is given the cases of a select, of which the sends come first.
//
//go:nosplit
func causalSelect(cases *scase, sends int) {
	if sends == 0 {
		causalSyncPoint()
	}
	for i := range uintptr(sends) {
		causalSend((*scase)(add(unsafe.Pointer(cases), i*unsafe.Sizeof(*cases))).c)
	}
}
