package loop

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// timeSlice is the longest that a loop keeps its processor from other goroutines, unless its Hold is longer.
	timeSlice = time.Millisecond
	// busyAfter is how many short sleeps in a row show that the next will be short too.
	busyAfter = 4

	wakeGeneration, timerGeneration = 1, 2 // in slot 0
)

// epoll is the driver for Linux.
//
// It has two ways to wait. Holding blocks in epoll_wait without telling the runtime, which costs what
// it costs in C. Parking sleeps on Go's own poller, so that other goroutines run and an idle process
// is really idle. A busy loop holds, and parks once in each timeSlice.
//
// Go's poller watches the doorbell, a second epoll set that holds the first and is armed only for
// a park. Watching the first directly would wake an idle thread for every event of a holding loop.
type epoll struct {
	set          int // the epoll set of all sockets
	waker        int // an eventfd, for Wake
	timer        int // a timerfd, for deadlines
	doorbell     *os.File
	parker       syscall.RawConn
	parkCallback func(doorbell uintptr) bool // onPark, kept so that a park allocates nothing
	parking      bool                        // onPark was called in this park
	spares       spares

	armed       Time // when the timer fires
	waitBegan   Time
	sliceStart  Time
	heldAt      Time // when it last began to hold
	shortSleeps int

	raw    [maxEvents]unix.EpollEvent
	events [maxEvents]Event
}

// Native makes the fastest driver that this system has: epoll.
func Native() (Driver, error) {
	e := &epoll{armed: Never}
	var bell int
	var errs [4]error
	e.set, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	e.waker, errs[1] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	e.timer, errs[2] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	bell, errs[3] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	err := errors.Join(errs[:]...)
	if err == nil {
		// Edge-triggered, the waker and the timer never need reading.
		err = errors.Join(
			epollControl(e.set, unix.EPOLL_CTL_ADD, e.waker, unix.EPOLLIN|unix.EPOLLET, Token{0, wakeGeneration}),
			epollControl(e.set, unix.EPOLL_CTL_ADD, e.timer, unix.EPOLLIN|unix.EPOLLET, Token{0, timerGeneration}),
			epollControl(bell, unix.EPOLL_CTL_ADD, e.set, unix.EPOLLONESHOT, Token{}),
			unix.SetNonblock(bell, true))
	}
	e.doorbell = os.NewFile(uintptr(bell), "epoll")
	if err == nil {
		e.parker, err = e.doorbell.SyscallConn()
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	e.parkCallback = e.onPark
	e.spares.refill(e.waker)
	return e, nil
}

func epollControl(set, op, fd int, events uint32, token Token) error {
	event := unix.EpollEvent{Events: events, Fd: token.Slot, Pad: token.Generation}
	_, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(set), uintptr(op), uintptr(fd), uintptr(unsafe.Pointer(&event)), 0, 0)
	return syscallError("epoll_ctl", errno)
}

func (e *epoll) Now() Time { return Clock() }

func (e *epoll) WaitBegan() Time { return e.waitBegan }

func (e *epoll) Watch(source Source, token Token) error {
	if a, ok := source.(*acceptor); ok {
		return epollControl(e.set, unix.EPOLL_CTL_ADD, int(a.descriptor), unix.EPOLLIN|unix.EPOLLET, token)
	}
	const all = unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLET
	return epollControl(e.set, unix.EPOLL_CTL_ADD, int(*source.(*descriptor)), all, token)
}

func (e *epoll) Wake() {
	one := uint64(1)
	_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, uintptr(e.waker), uintptr(unsafe.Pointer(&one)), 8)
}

func (e *epoll) Wait(deadline Time, hold Hold) []Event {
	now := Clock()
	sliceEnd := e.sliceStart.Add(max(timeSlice, time.Duration(hold)))
	e.waitBegan = now
	if now < sliceEnd {
		if hold != Shared && e.shortSleeps >= busyAfter && deadline > now {
			e.arm(min(deadline, sliceEnd), now)
			e.heldAt = now
			return e.poll(-1)
		}
		n := e.collect(e.set, 0)
		if n > 0 || deadline <= now {
			return e.translate(n)
		}
	}

	// A loop that had work a moment ago comes straight back, so that the next request finds it holding.
	if deadline <= now || hold != Shared && now.Sub(e.heldAt) < timeSlice/2 {
		e.Wake()
	} else {
		e.arm(deadline, now)
	}
	e.parking = false
	_ = e.parker.Read(e.parkCallback)
	e.sliceStart = Clock()
	e.shortSleeps++
	if e.sliceStart.Sub(now) > timeSlice {
		e.shortSleeps = 0
	}
	return e.poll(0)
}

// onPark is called by Go's poller on the way into a park and on the way out. It arms only here,
// because entering the poller discards any earlier readiness.
func (e *epoll) onPark(doorbell uintptr) (done bool) {
	if e.parking {
		e.collect(int(doorbell), 0) // disarms
		return true
	}
	e.parking = true
	return epollControl(int(doorbell), unix.EPOLL_CTL_MOD, e.set, unix.EPOLLIN|unix.EPOLLONESHOT, Token{}) != nil
}

// arm makes the timer fire no later than at. Unlike a timeout on each wait, that seldom reprograms
// the hardware, and it is exact to microseconds.
func (e *epoll) arm(at, now Time) {
	if at < e.armed {
		e.armed = at
		spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(min(at.Sub(now), 24*time.Hour)))}
		_, _, _ = syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(e.timer), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	}
}

func (e *epoll) poll(timeout int) []Event { return e.translate(e.collect(e.set, timeout)) }

func (e *epoll) collect(set, timeout int) int {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(set), uintptr(unsafe.Pointer(&e.raw)), maxEvents, uintptr(timeout), 0, 0)
	if errno != 0 {
		return 0 // a signal, perhaps the runtime asking for the processor
	}
	return int(n)
}

func (e *epoll) translate(n int) []Event {
	for i, raw := range e.raw[:n] {
		event := Event{Token: Token{raw.Fd, raw.Pad}}
		if event.Token == (Token{0, timerGeneration}) {
			e.armed = Never
		}
		if raw.Events&unix.EPOLLIN != 0 {
			event.Ready |= Readable
		}
		if raw.Events&unix.EPOLLOUT != 0 {
			event.Ready |= Writable
		}
		if raw.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLPRI) != 0 { // urgent data also stops a read short
			event.Ready |= Ending
		}
		if raw.Events&unix.EPOLLERR != 0 {
			event.Ready |= Broken
		}
		e.events[i] = event
	}
	return e.events[:n]
}

func (e *epoll) Close() {
	_ = e.doorbell.Close()
	for _, fd := range append(e.spares, e.set, e.waker, e.timer) {
		_ = unix.Close(fd)
	}
}
