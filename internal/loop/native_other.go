//go:build !linux

package loop

import "errors"

// Native makes the fastest driver that this system has: the portable one.
func Native() (Driver, error) { return Portable() }

// Only Linux can splice.

func spliceable(Socket) bool                  { return false }
func openPipe() *pipe                         { return nil }
func (*pipe) fill(Socket, int64) (int, error) { return 0, errors.ErrUnsupported }
func (*pipe) drain(Socket) (int, error)       { return 0, errors.ErrUnsupported }
func (*pipe) close()                          {}
