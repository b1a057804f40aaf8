package loop

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// tightQueue is the size of a socket's queue that is kept small.
const tightQueue = 64 << 10

func (d *descriptor) buffered() (input, output int) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = syscall.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(*d), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	// TCP counts its output as queued, and a Unix socket as allocated.
	return int(info[unix.SK_MEMINFO_RMEM_ALLOC]), int(max(info[unix.SK_MEMINFO_WMEM_QUEUED], info[unix.SK_MEMINFO_WMEM_ALLOC]))
}

// limitOutput bounds only what is unsent, so a distant peer that reads is as fast as before.
func (d *descriptor) limitOutput(on bool) {
	limit := 0 // the system's own
	if on {
		limit = tightQueue
	}
	_ = unix.SetsockoptInt(int(*d), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, limit)
}

// limitInput cannot be undone before Linux 5.14.
func (d *descriptor) limitInput(on bool) {
	if on {
		_ = unix.SetsockoptInt(int(*d), unix.SOL_SOCKET, unix.SO_RCVBUF, tightQueue)
	} else {
		_ = unix.SetsockoptInt(int(*d), unix.SOL_SOCKET, unix.SO_BUF_LOCK, 0)
	}
}
