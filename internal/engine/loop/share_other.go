//go:build !unix

package loop

import (
	"errors"
	"net"
)

func duplicateFD(uintptr) (*net.TCPListener, error) { return nil, errors.ErrUnsupported }
