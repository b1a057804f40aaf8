package loop

import (
	"errors"
	"net"
)

// A sharingDriver has real sockets, which can pass between processes.
type sharingDriver interface {
	acceptOn(*net.TCPListener) (Acceptor, error)
}

// A sharedAcceptor is the Acceptor of a sharingDriver.
type sharedAcceptor interface {
	duplicate() (*net.TCPListener, error)
}

// Adopt is Bind for a socket that is already open. It takes the socket over.
func (g *Group) Adopt(listener *net.TCPListener) (*Listener, error) {
	driver, ok := g.Loops[0].driver.(sharingDriver)
	if !ok {
		return nil, errors.Join(errors.ErrUnsupported, listener.Close())
	}
	acceptor, err := driver.acceptOn(listener)
	if err != nil {
		return nil, err
	}
	return g.newListener(acceptor)
}

// Duplicate returns another handle on the socket of an open listener, for the caller to close.
func (ln *Listener) Duplicate() (*net.TCPListener, error) {
	acceptor, ok := ln.acceptor.(sharedAcceptor)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return acceptor.duplicate()
}

// Duplicate returns another handle on a socket. TCPListener.File is no way to one: its Fd makes the socket
// block for every holder, which would stop a loop in accept.
func Duplicate(listener *net.TCPListener) (duplicate *net.TCPListener, err error) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { duplicate, err = duplicateFD(fd) })
	return duplicate, errors.Join(controlErr, err)
}
