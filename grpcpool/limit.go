package grpcpool

import (
	"encoding/binary"
	"sync/atomic"
)

// RFC 9113, sections 4.1 and 6.5.
const (
	frameHeaderSize      = 9
	frameSettings        = 0x4
	settingSize          = 6
	maxConcurrentStreams = 0x3
)

// A limitScanner follows the frames that a server sends, and keeps limit at its
// SETTINGS_MAX_CONCURRENT_STREAMS. Judging the frames is left to gRPC.
type limitScanner struct {
	limit    *atomic.Int64
	part     [frameHeaderSize]byte // the header or setting being gathered
	have     int                   // bytes in part
	left     int                   // bytes to the end of the frame's payload
	settings bool                  // the payload is a list of settings
	started  bool                  // a frame has been seen
}

func (s *limitScanner) scan(b []byte) {
	for len(b) > 0 {
		switch {
		case s.left == 0:
			complete := s.gather(&b, frameHeaderSize)
			if complete {
				s.beginFrame()
			}
		case s.settings:
			complete := s.gather(&b, settingSize)
			if complete {
				s.left -= settingSize
				s.applySetting()
			}
		default:
			n := min(s.left, len(b))
			s.left -= n
			b = b[n:]
		}
	}
}

// gather moves bytes from b to part, and reports whether it now has size.
func (s *limitScanner) gather(b *[]byte, size int) bool {
	n := copy(s.part[s.have:size], *b)
	*b = (*b)[n:]
	s.have += n
	if s.have < size {
		return false
	}
	s.have = 0
	return true
}

func (s *limitScanner) beginFrame() {
	s.left = int(binary.BigEndian.Uint32(s.part[:]) >> 8)
	s.settings = s.part[3] == frameSettings && s.left%settingSize == 0
	if !s.started {
		s.started = true
		s.limit.Store(unlimited) // the last connection's limit no longer holds
	}
}

func (s *limitScanner) applySetting() {
	if binary.BigEndian.Uint16(s.part[:]) != maxConcurrentStreams {
		return
	}
	n := int64(binary.BigEndian.Uint32(s.part[2:]))
	if n == 0 {
		n = unlimited // a server that wants a pause does not want more connections
	}
	s.limit.Store(min(n, unlimited))
}
