// Package frame reads and writes the messages of length-prefixed protocols, as a Layout describes them.
package frame

import (
	"math"
	"slices"
)

// The results that are not a server's own.
const (
	Success = 0x00
	// NotSent says that nobody acted on the request, so it may be sent again.
	NotSent = 0xFE
	// Unknown says that the request was passed on, and its outcome was lost.
	Unknown = 0xFF
)

// DefaultLimit is the size of the largest frame, unless another is configured.
const DefaultLimit = 1 << 20

// HeldBuffer is the smallest buffer that a server which holds replies back is assumed to fill before it writes.
const HeldBuffer = 4 << 10

// A Layout says where things are in a header. It does not change once it is in use.
type Layout struct {
	// RequestHeader and ReplyHeader are the sizes of the headers. Only Status may lie between the two.
	RequestHeader, ReplyHeader  int
	Length, Command, ID, Status Field
	// Adjust is added to the length field to give the size of the whole frame.
	Adjust int
	// Digits says that the ids we make up are written in ASCII decimal.
	Digits bool
	Magic  []Constant

	Submit              uint64
	Login, Ping, Logout Optional
	// Known lists the further commands that a client may send. Nil allows any.
	Known []uint64

	// A reply's command is its request's in Pairs, or else that plus ReplyAdd, with the bits of ReplySet.
	Pairs              map[uint64]uint64
	ReplyAdd, ReplySet uint64

	standard bool
}

// A Constant is a field whose value is the same in every frame.
type Constant struct {
	Field
	Value uint64
}

// An Optional is a command that a protocol may lack.
type Optional struct {
	Command uint64
	Exists  bool
}

// Is reports whether the protocol has the command, and this is it.
func (o Optional) Is(command uint64) bool { return o.Exists && o.Command == command }

// The default layout. Its hottest steps are also written out with these constants, which takes a
// fraction of the time: see BenchmarkAcknowledge.
const (
	DefaultRequestHeader = 13
	DefaultReplyHeader   = 14
	DefaultSubmit        = 0x02
	defaultLogin         = 0x01
	defaultReplyAdd      = 0x7F
)

// Default is the layout of Conn and Submit.
var Default = &Layout{
	RequestHeader: DefaultRequestHeader, ReplyHeader: DefaultReplyHeader,
	Length: Field{Size: 4}, Command: Field{Offset: 4, Size: 1}, ID: Field{Offset: 5, Size: 8}, Status: Field{Offset: 13, Size: 1},
	Digits: true, Submit: DefaultSubmit, Login: Optional{defaultLogin, true}, Known: []uint64{},
	ReplyAdd: defaultReplyAdd, standard: true,
}

// Ordered reports whether replies match their requests by order, because they have no id.
func (l *Layout) Ordered() bool { return l.ID.Size == 0 }

// replyCommand is the command that answers a request's.
func (l *Layout) replyCommand(request uint64) uint64 {
	if len(l.Pairs) > 0 {
		if reply, paired := l.Pairs[request]; paired {
			return reply
		}
	}
	return (request + l.ReplyAdd | l.ReplySet) & l.Command.Max()
}

// Answers reports whether a reply fits a request's command. A refusal may come under any command, as
// SMPP's generic_nack does; a success may not.
func (l *Layout) Answers(reply Header, request uint64) bool {
	return reply.Command == l.replyCommand(request) || reply.Status != Success
}

// IsPing reports whether a frame from a server is its own ping, and not a reply.
func (l *Layout) IsPing(h Header) bool {
	return l.Ping.Is(h.Command) && l.replyCommand(h.Command) != h.Command
}

// Allows reports whether a client may send the command.
func (l *Layout) Allows(command uint64) bool {
	switch {
	case command == l.Submit || l.Login.Is(command) || l.Ping.Is(command) || l.Logout.Is(command):
		return true
	case l.Known != nil:
		return slices.Contains(l.Known, command)
	}
	return command <= l.Command.Max() && (l.ReplySet == 0 || command&l.ReplySet != l.ReplySet)
}

// MaxSize is the size of the largest frame that the length field can describe.
func (l *Layout) MaxSize() int {
	return int(min(int64(min(l.Length.Max(), math.MaxUint32))+int64(l.Adjust), math.MaxInt32))
}

// A Field is an unsigned number of 1 to 8 bytes. With no Size it is absent, and reads as 0.
type Field struct {
	Offset, Size int
	Little       bool
}

// End is the offset of the first byte after the field.
func (f Field) End() int { return f.Offset + f.Size }

// Max is the largest value that fits.
func (f Field) Max() uint64 { return 1<<(8*uint(f.Size)) - 1 }

// Get reads the field from a header.
func (f Field) Get(header []byte) (value uint64) {
	for i, b := range header[f.Offset:f.End()] {
		if f.Little {
			value |= uint64(b) << (8 * i & 63)
		} else {
			value = value<<8 | uint64(b)
		}
	}
	return value
}

// Put writes the field into a header.
func (f Field) Put(header []byte, value uint64) {
	field := header[f.Offset:f.End()]
	for i := range field {
		if !f.Little {
			i = len(field) - 1 - i
		}
		field[i] = byte(value)
		value >>= 8
	}
}
