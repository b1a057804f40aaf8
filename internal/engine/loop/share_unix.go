//go:build unix

package loop

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

func duplicateFD(original uintptr) (*net.TCPListener, error) {
	fd, err := unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}
