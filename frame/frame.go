// Package frame is a server and a pipelining client for length-prefixed protocols over TCP.
//
// By default it speaks the protocol of Conn and Submit:
//
//	| length: 4 bytes, big-endian, counts itself | command: 1 byte | id: 8 bytes | payload |
//
// A reply has its request's id, and a status of one byte where 0 is success. A [Layout] describes
// any other header. docs/frames.md has the bytes, the layout files and the metrics.
package frame

import (
	wire "github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/input/layout"
)

// A Reply answers a request. The zero Reply is a success.
type Reply struct {
	Status Status
	// Payload follows the header. Existing programs that speak the default layout expect none.
	Payload []byte
}

// A Status is the result of a request. Its meaning is the application's, but for those below.
type Status uint64

// The statuses that this package and the gateway give.
const (
	OK Status = 0x00
	// NotProcessed says that nothing acted on the request, so it is safe to send again.
	NotProcessed Status = 0xFE
	// OutcomeUnknown says that the request may or may not have been acted on.
	OutcomeUnknown Status = 0xFF
)

// A Layout describes the header of a protocol. Nil stands for the default one.
type Layout struct{ layout *wire.Layout }

// LoadLayout reads a layout file. An empty path gives the default layout. The error has the line
// and column of each problem.
func LoadLayout(path string) (*Layout, error) { return wrapLayout(layout.Load(path)) }

// ParseLayout reads the text of a layout file.
func ParseLayout(text string) (*Layout, error) {
	return wrapLayout(layout.Parse("layout", []byte(text)))
}

func wrapLayout(parsed *wire.Layout, err error) (*Layout, error) {
	if err != nil {
		return nil, err
	}
	return &Layout{parsed}, nil
}

func (l *Layout) orDefault() *wire.Layout {
	if l == nil || l.layout == nil {
		return wire.Default
	}
	return l.layout
}
