package loop

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
)

// Winsock's numbers, which package syscall does not map to the POSIX names.
const (
	wsaTooManyFiles   syscall.Errno = 10024
	wsaAddressInUse   syscall.Errno = 10048
	wsaNoBuffers      syscall.Errno = 10055
	wsaConnectRefused syscall.Errno = 10061
)

// IsRefused reports whether a Dial failed because nothing listens there.
func IsRefused(err error) bool {
	if runtime.GOOS == "windows" {
		return isErrno(err, wsaConnectRefused, syscall.ENOENT)
	}
	return isErrno(err, syscall.ECONNREFUSED, syscall.ENOENT)
}

// IsExhausted reports whether a Dial failed because this machine ran out of descriptors, ports or memory.
func IsExhausted(err error) bool {
	if runtime.GOOS == "windows" {
		return isErrno(err, wsaTooManyFiles, wsaAddressInUse, wsaNoBuffers)
	}
	return isErrno(err, syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM)
}

func isErrno(err error, among ...syscall.Errno) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains(among, errno)
}
