//go:build !linux

package loop

import (
	"errors"
	"net"
	"os"
	"time"
)

// Native makes the fastest driver that this system has: the portable one.
func Native() (Driver, error) { return Portable() }

// kernelSinceSent is not known here, so only finished writes show progress.
func kernelSinceSent(net.Conn) time.Duration { return time.Duration(Never) }

// Only Linux can splice, so no pipe is ever made.
type pipe struct{ filled int }

func spliceable(Socket) bool                  { return false }
func openPipe() *pipe                         { return nil }
func (*pipe) fill(Socket, int64) (int, error) { return 0, errors.ErrUnsupported }
func (*pipe) drain(Socket) (int, error)       { return 0, errors.ErrUnsupported }
func (*pipe) close()                          {}

func (*pipe) fillFromFile(*os.File, int64, int64) (int, error) { return 0, errors.ErrUnsupported }
