package main

import (
	"syscall"
	"unsafe"
)

// poll is an event loop whose time is nearly all in raw system calls.
func poll() {
	set, zeros := must(syscall.EpollCreate1(0)), must(syscall.Open("/dev/zero", syscall.O_RDONLY, 0))
	buffer := make([]byte, 1<<20)
	for {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_EPOLL_PWAIT, uintptr(set), uintptr(unsafe.Pointer(&buffer[0])), 1, 1, 0, 0)
		fill(zeros, buffer)
	}
}

func fill(fd int, buffer []byte) {
	for range 20 {
		if _, _, errno := syscall.RawSyscall(syscall.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer))); errno != 0 {
			panic(errno)
		}
	}
}
