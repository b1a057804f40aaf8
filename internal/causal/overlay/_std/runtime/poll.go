// The poller waits on the program's virtual clock. A peer in another process is not delayed, and would seem faster than
// it is. So its response is held until as much time has passed on the virtual clock as the peer really took.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

const causalNever = 1<<63 - 1

// causalSocket is a field of pollDesc.
type causalSocket struct {
	// wrote is the real time of the last write, and delay the delay at that time.
	wrote, delay int64
	// reverse is the connection's hash as its other end would compute it. It is zero unless the socket is TCP or UDP.
	reverse uint64
	// known is set at the first write. mayBeOutside says that the peer may be another process, so that input is held.
	known, mayBeOutside bool
}

var (
	// causalLocalConns has the hashes of the connections that this process wrote to lately.
	causalLocalConns [1 << 16]uint64
	// causalListening has the ports on which paced clients arrive.
	causalListening [1 << 16]bool

	causalHeld struct {
		lock   mutex
		count  int
		events [4096]causalHeldEvent
		// next is the earliest that one is due, or zero.
		next int64
	}
	// causalPolled is the real time at which events were last collected.
	causalPolled int64
)

type causalHeldEvent struct {
	event causalsys.EpollEvent
	due   int64
}

const (
	causalUnix, causalInet, causalInet6 = 1, 2, 10
	causalPeerCred, causalAcceptConn    = 17, 30
)

// causalSocketAddress returns the family, and the port and the last four bytes of the address, which IPv4 shares with its mapped form.
func causalSocketAddress(call, fd uintptr) (family uint16, address uint64) {
	var raw [32]uint32
	size := uint32(unsafe.Sizeof(raw))
	if _, errno := causalSyscall(call, fd, uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)), 0); errno != 0 {
		return 0, 0
	}
	family, host := uint16(raw[0]), raw[1]
	if family == causalInet6 {
		host = raw[5]
	}
	return family, uint64(host)<<16 | uint64(raw[0]>>16)
}

// causalSocketOption returns the first word of a socket's option.
func causalSocketOption(fd, option uintptr) (value uint32) {
	const socketLevel = 1
	size := uint32(unsafe.Sizeof(value))
	causalsys.Syscall6(causalSysGetsockopt, fd, socketLevel, option, uintptr(unsafe.Pointer(&value)), uintptr(unsafe.Pointer(&size)), 0)
	return value
}

func causalHash(local, remote uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	name := local * odd
	return (name^name>>32+remote)*odd | 1
}

func causalOpen(fd uintptr, pd *pollDesc) {
	pd.causal = causalSocket{}
	if causalShared != nil && causalShared.paced != 0 && causalSocketOption(fd, causalAcceptConn) != 0 {
		_, local := causalSocketAddress(causalSysGetsockname, fd)
		causalListening[uint16(local)] = true
	}
}

// causalPrepare is called before each read and write.
func causalPrepare(pd *pollDesc, mode int) {
	getg().causal.polled = true
	if causalShared == nil || mode != 'w' {
		return
	}
	s := &pd.causal
	if !s.known {
		systemstack(func() { s.identify(pd.fd) })
	}
	if s.mayBeOutside {
		causalSyncPoint()
		atomic.Storeint64(&s.delay, causalDelay())
		atomic.Storeint64(&s.wrote, nanotime1())
	}
}

func (s *causalSocket) identify(fd uintptr) {
	s.known = true
	switch family, remote := causalSocketAddress(causalSysGetpeername, fd); family {
	case causalUnix:
		s.mayBeOutside = int(causalSocketOption(fd, causalPeerCred)) != getpid()
	case causalInet, causalInet6:
		_, local := causalSocketAddress(causalSysGetsockname, fd)
		name := causalHash(local, remote)
		atomic.Store64(&causalLocalConns[name>>48], name)
		s.reverse, s.mayBeOutside = causalHash(remote, local), !causalListening[uint16(local)]
	}
}

// due returns the virtual time at which to deliver input that really arrived between from and to. Zero means at once.
func (s *causalSocket) due(from, to int64) int64 {
	// A peer that has sent something has written, so if it is in this process, its end is in causalLocalConns.
	if s.reverse != 0 && atomic.Load64(&causalLocalConns[s.reverse>>48]) == s.reverse {
		s.mayBeOutside = false
	}
	wrote := atomic.Loadint64(&s.wrote)
	if !s.mayBeOutside || wrote == 0 {
		return 0
	}
	return (max(from, wrote)+to)/2 - max(atomic.Loadint64(&s.delay), atomic.Loadint64(&causalShared.floor))
}

// causalHoldEarlyEvents takes out the events that came early, and returns how many are left.
func causalHoldEarlyEvents(events []causalsys.EpollEvent, from, now int64) (left int32) {
	virtual := now - causalDelay()
	for _, event := range events {
		if event.Events&causalsys.EPOLLIN != 0 && *(*uintptr)(unsafe.Pointer(&event.Data)) != uintptr(unsafe.Pointer(&netpollEventFd)) {
			pd := (*pollDesc)((*(*taggedPointer)(unsafe.Pointer(&event.Data))).pointer())
			var due int64
			if pd != nil { // from Go 1.27 on, nil stands for netpollEventFd
				due = pd.causal.due(from, now)
			}
			if due-virtual >= causalMinPause && causalHoldEvent(causalHeldEvent{event, due}) {
				continue
			}
		}
		events[left] = event
		left++
	}
	return left
}

func causalHoldEvent(held causalHeldEvent) bool {
	h := &causalHeld
	lock(&h.lock)
	room := h.count < len(h.events)
	if room {
		h.events[h.count] = held
		h.count++
		if h.next == 0 || held.due < h.next {
			atomic.Storeint64(&h.next, held.due)
		}
	}
	unlock(&h.lock)
	return room
}

// causalRelease fills events with those that are due. The poller itself drops one whose socket has been closed.
func causalRelease(events []causalsys.EpollEvent, virtual int64) (n int32) {
	h := &causalHeld
	if next := atomic.Loadint64(&h.next); next == 0 || next > virtual {
		return 0
	}
	lock(&h.lock)
	kept, next := 0, int64(0)
	for _, held := range h.events[:h.count] {
		if held.due <= virtual && int(n) < len(events) {
			events[n] = held.event
			n++
			continue
		}
		h.events[kept] = held
		kept++
		if next == 0 || held.due < next {
			next = held.due
		}
	}
	h.count = kept
	atomic.Storeint64(&h.next, next)
	unlock(&h.lock)
	return n
}

// causalEpollWait replaces epoll_wait, with the timeout on the program's clock.
func causalEpollWait(epfd int32, events []causalsys.EpollEvent, maxEvents, waitms int32) (int32, uintptr) {
	if causalShared == nil {
		return causalsys.EpollWait(epfd, events, maxEvents, waitms)
	}
	now, deadline := nanotime1(), int64(causalNever)
	if waitms >= 0 {
		deadline = now - causalDelay() + int64(waitms)*1e6
	}
	if waitms != 0 {
		causalIdle()
	}
	for wait := int64(waitms) * 1e6; ; {
		next := atomic.Loadint64(&causalHeld.next)
		if next != 0 && (wait < 0 || next < deadline) {
			wait = max(next-(now-causalDelay())-causalOversleep, 0)
		}
		n, errno := causalWait(epfd, events, wait)
		if errno != 0 {
			return n, errno
		}
		// Events that did not have to be waited for came at some time since the last look.
		began, from := now, atomic.Loadint64(&causalPolled)
		now = nanotime1()
		if wait != 0 && now-began > causalShortWait {
			from = now
		}
		atomic.Storeint64(&causalPolled, now)
		left := causalHoldEarlyEvents(events[:n], from, now)
		if left < n && waitms == 0 && sched.lastpoll.Load() == 0 {
			netpollBreak() // the thread that waits must learn what is held
		}
		virtual := now - causalDelay()
		left += causalRelease(events[left:], virtual)
		if left > 0 || waitms == 0 || virtual >= deadline {
			return left, 0
		}
		wait = -1
		if waitms > 0 {
			wait = deadline - virtual
		}
	}
}

// causalWait is epoll_wait with a timeout in nanoseconds.
func causalWait(epfd int32, events []causalsys.EpollEvent, ns int64) (int32, uintptr) {
	if ns < 0 {
		ns = -1e6
	}
	if ns%1e6 != 0 {
		poll := [2]int32{epfd, causalsys.EPOLLIN} // struct pollfd
		var timeout timespec
		timeout.setNsec(ns)
		if ready, errno := causalSyscall(causalSysPpoll, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&timeout)), 0); ready == 0 || errno != 0 {
			return 0, errno
		}
		ns = 0
	}
	return causalsys.EpollWait(epfd, events, int32(len(events)), int32(ns/1e6))
}
