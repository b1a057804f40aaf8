package h2

import (
	"encoding/binary"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// Limits on what a peer may send. Past one, the connection ends with ENHANCE_YOUR_CALM.
const (
	// maxBlockSize bounds a compressed header block. It leaves room to refuse an oversized head politely.
	maxBlockSize = 4 * message.MaxHeadSize
	// maxContinuations bounds the frames that follow one HEADERS.
	maxContinuations = 128
	// maxSettings bounds the parameters in one frame.
	maxSettings = 64
)

var (
	errLength         = &Error{FrameSizeError, "a frame has the wrong length for its type"}
	errPadding        = &Error{ProtocolError, "padding is longer than its frame"}
	errSelfDependency = &Error{ProtocolError, "a stream depends on itself"}
	errNoIncrement    = &Error{ProtocolError, "WINDOW_UPDATE gives no credit"}
)

// A Frame is one checked frame. A HEADERS frame stands for its CONTINUATION frames too.
type Frame struct {
	// Payload is the data, the whole header block, the settings, the PING's bytes or the GOAWAY's
	// reason. It has no padding.
	Payload []byte
	// Broken is an error that ends only this frame's stream. A header block must still be decoded.
	Broken *Error
	// Length is that of the payload on the wire, which is what flow control counts.
	Length int
	Stream uint32
	// Code is that of a RST_STREAM or GOAWAY.
	Code Code
	// Number is a WINDOW_UPDATE's increment, or a GOAWAY's last stream.
	Number uint32
	Type   Type

	flags byte
}

// EndsStream reports whether a DATA or HEADERS frame is its sender's last on the stream.
func (f *Frame) EndsStream() bool { return f.flags&flagEndStream != 0 }

// Ack reports whether a SETTINGS or PING frame is an answer.
func (f *Frame) Ack() bool { return f.flags&flagAck != 0 }

// A Reader cuts what one connection receives into frames. Its zero value reads from a server.
type Reader struct {
	// WantPreface is set to read from a client.
	WantPreface bool

	greeted   bool
	frame     Frame
	unended   Frame // a HEADERS frame whose block is still being gathered, if its Stream is not 0
	fragments int
}

// Next reads from the start of p, and returns how many bytes it took. With no frame, the caller
// keeps the rest until more arrives. The frame is valid until the next call. An error ends the connection.
func (r *Reader) Next(p []byte) (f *Frame, n int, err *Error) {
	if r.WantPreface {
		n = min(len(p), len(Preface))
		if string(p[:n]) != Preface[:n] {
			return nil, 0, &Error{ProtocolError, "the connection does not start with HTTP/2's preface"}
		}
		if n < len(Preface) {
			return nil, 0, nil
		}
		r.WantPreface = false
	}
	for f = &r.frame; len(p)-n >= HeaderLen; {
		header := p[n : n+HeaderLen]
		f.Length = int(binary.BigEndian.Uint32(header) >> 8)
		f.Type = Type(header[3])
		f.flags = header[4]
		f.Stream = uint31(header[5:])
		f.Broken = nil
		end := n + HeaderLen + f.Length
		if end <= len(p) && r.betweenFrames() && f.needsNoParsing() {
			f.Payload = p[n+HeaderLen : end : end]
			return f, end, nil
		}
		err = r.checkHeader(f)
		if err != nil {
			return nil, n, err
		}
		if end > len(p) {
			break
		}
		f.Payload = p[n+HeaderLen : end : end]
		n = end
		r.greeted = true
		err = f.parse()
		if err == nil && f.isFragment() {
			err = r.gather(f)
		}
		if err != nil {
			return nil, n, err
		}
		if r.unended.Stream == 0 {
			return f, n, nil
		}
	}
	f.Payload = nil // an idle connection must not pin a buffer
	return nil, n, nil
}

// InHead reports whether the peer has begun its greeting or a header block and not finished it,
// given the bytes that Next left.
func (r *Reader) InHead(rest []byte) bool {
	return !r.greeted || r.unended.Stream != 0 || len(rest) > 3 && Type(rest[3]) == Headers
}

// betweenFrames reports whether any frame may come next: the greeting is over, and no header block is open.
func (r *Reader) betweenFrames() bool { return r.greeted && r.unended.Stream == 0 }

// needsNoParsing reports whether f is valid DATA or a whole header block, with no padding or priority.
// Nearly all frames are.
func (f *Frame) needsNoParsing() bool {
	if f.Stream == 0 || f.Length > MaxPayload {
		return false
	}
	flags := f.flags &^ flagEndStream
	return f.Type == Data && flags == 0 || f.Type == Headers && flags == flagEndHeaders
}

// isFragment reports whether f holds only a part of a header block.
func (f *Frame) isFragment() bool {
	return f.Type == Continuation || f.Type == Headers && f.flags&flagEndHeaders == 0
}

// continuesInOrder reports whether f is the CONTINUATION that an open header block needs, or neither is there.
func (r *Reader) continuesInOrder(f *Frame) bool {
	if r.unended.Stream == 0 {
		return f.Type != Continuation
	}
	return f.Type == Continuation && f.Stream == r.unended.Stream
}

func uint31(p []byte) uint32 { return binary.BigEndian.Uint32(p) & (1<<31 - 1) }

func (r *Reader) checkHeader(f *Frame) *Error {
	const onStream = 1<<Data | 1<<Headers | 1<<Priority | 1<<RSTStream | 1<<Continuation
	const onConnection = 1<<Settings | 1<<Ping | 1<<GoAway
	switch bit := uint32(1) << f.Type; {
	case !r.greeted && (f.Type != Settings || f.Ack()):
		return &Error{ProtocolError, "the peer does not speak HTTP/2: its first frame is not SETTINGS"}
	case f.Length > MaxPayload:
		return &Error{FrameSizeError, "a frame is larger than 16 KiB"}
	case f.Stream == 0 && bit&onStream != 0, f.Stream != 0 && bit&onConnection != 0:
		return &Error{ProtocolError, "a frame has the wrong kind of stream for its type"}
	case !r.continuesInOrder(f):
		return &Error{ProtocolError, "the frames of a header block are out of order"}
	}
	return nil
}

func (f *Frame) parse() *Error {
	switch f.Type {
	case Data:
		return f.unpad(0)
	case Headers:
		return f.parseHeaders()
	case Priority:
		if f.Length != 5 {
			f.Broken = errLength
		} else if uint31(f.Payload) == f.Stream {
			f.Broken = errSelfDependency
		}
	case RSTStream:
		if f.Length != 4 {
			return errLength
		}
		f.Code = Code(binary.BigEndian.Uint32(f.Payload))
	case Settings:
		return f.checkSettings()
	case PushPromise:
		return &Error{ProtocolError, "PUSH_PROMISE is not enabled"}
	case Ping:
		if f.Length != 8 {
			return errLength
		}
	case GoAway:
		if f.Length < 8 {
			return errLength
		}
		f.Number = uint31(f.Payload)
		f.Code = Code(binary.BigEndian.Uint32(f.Payload[4:]))
		f.Payload = f.Payload[8:]
	case WindowUpdate:
		return f.parseWindowUpdate()
	}
	return nil
}

// unpad strips the padding, which must leave a fixed part of the payload.
func (f *Frame) unpad(fixed int) *Error {
	padding := 0
	if f.flags&flagPadded != 0 {
		if f.Length == 0 {
			return errLength
		}
		padding, f.Payload = int(f.Payload[0]), f.Payload[1:]
	}
	if len(f.Payload) < fixed {
		return errLength
	}
	if len(f.Payload)-padding < fixed {
		return errPadding
	}
	f.Payload = f.Payload[:len(f.Payload)-padding]
	return nil
}

func (f *Frame) parseHeaders() *Error {
	if f.flags&flagPriority == 0 {
		return f.unpad(0)
	}
	if err := f.unpad(5); err != nil {
		return err
	}
	if uint31(f.Payload) == f.Stream {
		f.Broken = errSelfDependency
	}
	f.Payload = f.Payload[5:]
	return nil
}

func (f *Frame) parseWindowUpdate() *Error {
	if f.Length != 4 {
		return errLength
	}
	f.Number = uint31(f.Payload)
	if f.Number == 0 {
		if f.Stream == 0 {
			return errNoIncrement
		}
		f.Broken = errNoIncrement
	}
	return nil
}

// gather keeps a fragment of a header block, and turns the last one into the whole HEADERS frame.
func (r *Reader) gather(f *Frame) *Error {
	if f.Type == Headers {
		r.unended, r.fragments = *f, 0
		r.unended.Payload = nil
	} else {
		r.fragments++
	}
	if r.fragments > maxContinuations || len(r.unended.Payload)+f.Length > maxBlockSize {
		return &Error{EnhanceYourCalm, "a header block is too long"}
	}
	r.unended.Payload = append(r.unended.Payload, f.Payload...)
	if f.flags&flagEndHeaders != 0 {
		*f, r.unended = r.unended, Frame{}
	}
	return nil
}
