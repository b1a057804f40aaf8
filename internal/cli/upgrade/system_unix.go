//go:build unix

package upgrade

import (
	"errors"
	"net"
	"os"
	"os/signal"
	"syscall"
)

// Notify relays the signal that asks for an upgrade.
func Notify(c chan<- os.Signal) { signal.Notify(c, syscall.SIGUSR2) }

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // macOS has no SOCK_CLOEXEC
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "pair"), os.NewFile(uintptr(fds[1]), "pair"), nil
}

func sendListener(pair *net.UnixConn, listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		_, _, err = pair.WriteMsgUnix([]byte{socketByte}, syscall.UnixRights(int(fd)), nil)
	})
	return errors.Join(controlErr, err)
}

func receiveListener(pair *net.UnixConn) (*net.TCPListener, error) {
	const descriptorSize = 4
	control := make([]byte, syscall.CmsgSpace(descriptorSize))
	_, size, _, _, err := pair.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return nil, errors.Join(errNoSocket, err)
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return nil, errors.Join(errNoSocket, err)
	}
	return Listener(os.NewFile(uintptr(fds[0]), "listener"))
}

var errNoSocket = errors.New("no socket came")

// isListening tells a listening socket from a connection, which package net takes for a listener too.
func isListening(listener *net.TCPListener) bool {
	raw, err := listener.SyscallConn()
	if err != nil {
		return false
	}
	var peerErr error
	err = raw.Control(func(fd uintptr) { _, peerErr = syscall.Getpeername(int(fd)) })
	return err == nil && peerErr != nil
}
