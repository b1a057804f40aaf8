package frame

import (
	"encoding/binary"
	"fmt"
)

// A Header is what a frame says about itself.
type Header struct {
	// Size counts the whole frame. It is 0 while some of the frame has yet to come.
	Size                int
	Command, ID, Status uint64
}

// A Fault is the reason why bytes are not a frame. Nothing after them can be trusted.
type Fault struct {
	Kind   Kind
	detail string
}

func (f *Fault) Error() string { return f.detail }

// A Kind of Fault is also its label in metrics.
type Kind string

// The kinds of Fault.
const (
	BadMagic       Kind = "bad_magic"
	TooShort       Kind = "too_short"
	TooLarge       Kind = "too_large"
	UnknownCommand Kind = "unknown_command"
)

func faultf(kind Kind, format string, args ...any) *Fault {
	return &Fault{kind, fmt.Sprintf(format, args...)}
}

// ReadRequest reads the request at the start of p, which may be no larger than limit. A fault is
// reported as soon as it shows, and is the same however the bytes arrive.
func (l *Layout) ReadRequest(p []byte, limit int) (Header, *Fault) {
	size, fault := l.readSize(p, l.RequestHeader, limit)
	if size == 0 || len(p) < l.Command.End() {
		return Header{}, fault
	}
	command := l.Command.Get(p)
	if !l.Allows(command) {
		return Header{}, faultf(UnknownCommand, "unknown command %#02x", command)
	}
	if len(p) < size {
		return Header{}, nil
	}
	return Header{Size: size, Command: command, ID: l.ID.Get(p)}, nil
}

// QuickSubmit is a shortcut past Default.ReadRequest, small enough to be inlined. It gives the size and
// id of a complete, valid Submit, and for anything else a size of 0.
func QuickSubmit(p []byte, limit int) (size int, id uint64) {
	if len(p) >= DefaultRequestHeader && p[4] == DefaultSubmit {
		size = int(binary.BigEndian.Uint32(p))
		if size >= DefaultRequestHeader && size <= min(len(p), limit) {
			return size, binary.BigEndian.Uint64(p[5:])
		}
	}
	return 0, 0
}

// ReadResponse is ReadRequest for a reply. Only its request can tell whether the command is right.
func (l *Layout) ReadResponse(p []byte, limit int) (Header, *Fault) {
	if l.standard && len(p) >= DefaultReplyHeader && binary.BigEndian.Uint32(p) == DefaultReplyHeader && limit >= DefaultReplyHeader {
		return Header{DefaultReplyHeader, uint64(p[4]), binary.BigEndian.Uint64(p[5:]), uint64(p[13])}, nil
	}
	size, fault := l.readSize(p, l.ReplyHeader, limit)
	if size == 0 || len(p) < size {
		return Header{}, fault
	}
	return Header{size, l.Command.Get(p), l.ID.Get(p), l.Status.Get(p)}, nil
}

// readSize returns 0 until the constants and the length have come.
func (l *Layout) readSize(p []byte, header, limit int) (int, *Fault) {
	for _, magic := range l.Magic {
		if len(p) < magic.End() {
			return 0, nil
		}
		if found := magic.Get(p); found != magic.Value {
			return 0, faultf(BadMagic, "the magic number at offset %d is %#x, not %#x", magic.Offset, found, magic.Value)
		}
	}
	if len(p) < l.Length.End() {
		return 0, nil
	}
	length := l.Length.Get(p)
	size := int64(min(length, 1<<62)) + int64(l.Adjust)
	switch {
	case size < int64(header):
		return 0, faultf(TooShort, "a length of %d is too short for the header of %d bytes", length, header)
	case size > int64(limit):
		return 0, faultf(TooLarge, "a length of %d puts the frame over the limit of %d bytes%s", length, limit, otherProtocol(p[l.Length.Offset:l.Length.End()]))
	default:
		return int(size), nil
	}
}

// otherProtocol recognises the commonest reasons for an absurd length.
func otherProtocol(length []byte) string {
	switch string(length) {
	case "GET ", "POST", "HEAD", "PUT ", "PRI ", "HTTP":
		return "; the peer seems to speak HTTP"
	}
	if len(length) >= 4 && (length[0] == 0x15 || length[0] == 0x16) && length[1] == 3 {
		return "; the peer seems to speak TLS"
	}
	return ""
}

// AppendRequest adds a request to b. The frame must be within MaxSize.
func (l *Layout) AppendRequest(b []byte, command, id uint64, payload []byte) []byte {
	if l.standard {
		b = binary.BigEndian.AppendUint32(b, uint32(DefaultRequestHeader+len(payload)))
		return append(binary.BigEndian.AppendUint64(append(b, byte(command)), id), payload...)
	}
	return append(l.appendHeader(b, l.RequestHeader, command, id, len(payload)), payload...)
}

// AppendReply adds to b the reply to a request's command and id. The frame must be within MaxSize.
func (l *Layout) AppendReply(b []byte, command, id, status uint64, payload []byte) []byte {
	b = l.appendHeader(b, l.ReplyHeader, l.replyCommand(command), id, len(payload))
	l.Status.Put(b[len(b)-l.ReplyHeader:], status)
	return append(b, payload...)
}

// QuickSuccess is a shortcut past Default.AppendReply, small enough to be inlined. It writes a bare
// success at the start of room, and reports whether that fits.
func QuickSuccess(room []byte, command, id uint64) bool {
	if len(room) < DefaultReplyHeader {
		return false
	}
	binary.BigEndian.PutUint32(room, DefaultReplyHeader)
	binary.BigEndian.PutUint64(room[5:], id)
	room[4] = byte(command + defaultReplyAdd)
	room[13] = Success
	return true
}

// MaxHeader is the size of the largest header that a Layout may have.
const MaxHeader = 256

var blank [MaxHeader]byte

func (l *Layout) appendHeader(b []byte, size int, command, id uint64, payload int) []byte {
	b = append(b, blank[:size]...)
	header := b[len(b)-size:]
	for _, magic := range l.Magic {
		magic.Put(header, magic.Value)
	}
	l.Length.Put(header, uint64(size+payload-l.Adjust))
	l.Command.Put(header, command)
	l.ID.Put(header, id)
	return b
}

// AppendWithID adds a copy of a whole frame to b, the same but for its id.
func (l *Layout) AppendWithID(b, whole []byte, id uint64) []byte {
	b = append(b, whole...)
	header := b[len(b)-len(whole):]
	if l.standard {
		binary.BigEndian.PutUint64(header[5:], id)
	} else {
		l.ID.Put(header, id)
	}
	return b
}
