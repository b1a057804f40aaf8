//go:build !unix

package upgrade

import (
	"errors"
	"net"
	"os"
)

// Notify does nothing, since this system has no signal that asks for an upgrade.
func Notify(chan<- os.Signal) {}

func socketPair() (ours, theirs *os.File, err error)          { return nil, nil, errors.ErrUnsupported }
func sendListener(*net.UnixConn, *net.TCPListener) error      { return errors.ErrUnsupported }
func receiveListener(*net.UnixConn) (*net.TCPListener, error) { return nil, errors.ErrUnsupported }
func isListening(*net.TCPListener) bool                       { return false }
