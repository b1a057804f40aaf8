// Package h2 is the HTTP/2 codec (RFC 9113): it reads and writes frames, and translates between
// header blocks and the heads that all protocols share. It keeps no streams, sockets or clock.
package h2

import (
	"encoding/binary"
	"fmt"
)

// Preface is what a client sends before its first frame.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// Sizes that the protocol fixes.
const (
	HeaderLen = 9
	// MaxPayload is the default largest frame. We neither ask for more nor send more, so that
	// streams take turns finely.
	MaxPayload    = 16 << 10
	DefaultWindow = 1<<16 - 1
	MaxWindow     = 1<<31 - 1
	MaxStreamID   = 1<<31 - 1
)

// A Type is a kind of frame.
type Type uint8

// The frames of RFC 9113 §6.
const (
	Data Type = iota
	Headers
	Priority
	RSTStream
	Settings
	PushPromise
	Ping
	GoAway
	WindowUpdate
	Continuation
)

const (
	flagEndStream  = 0x01
	flagAck        = 0x01
	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20
)

// A Code says why a stream or a connection ended.
type Code uint32

// The codes of RFC 9113 §7.
const (
	NoError Code = iota
	ProtocolError
	InternalError
	FlowControlError
	SettingsTimeout
	StreamClosed
	FrameSizeError
	RefusedStream
	Cancel
	CompressionError
	ConnectError
	EnhanceYourCalm
	InadequateSecurity
	HTTP11Required
)

var codeNames = [...]string{
	"NO_ERROR", "PROTOCOL_ERROR", "INTERNAL_ERROR", "FLOW_CONTROL_ERROR", "SETTINGS_TIMEOUT", "STREAM_CLOSED",
	"FRAME_SIZE_ERROR", "REFUSED_STREAM", "CANCEL", "COMPRESSION_ERROR", "CONNECT_ERROR", "ENHANCE_YOUR_CALM",
	"INADEQUATE_SECURITY", "HTTP_1_1_REQUIRED",
}

// Error is the code's name in the RFC.
func (c Code) Error() string {
	if c < Code(len(codeNames)) {
		return codeNames[c]
	}
	return fmt.Sprintf("HTTP/2 error %#x", uint32(c))
}

// An Error is a breach of the protocol or of a limit. Whoever returns one says whether it ends a
// stream or the connection.
type Error struct {
	Code   Code
	Reason string
}

func (e *Error) Error() string { return e.Reason + " (" + e.Code.Error() + ")" }

func appendHeader(dst []byte, length int, t Type, flags byte, stream uint32) []byte {
	return append(dst, byte(length>>16), byte(length>>8), byte(length), byte(t), flags,
		byte(stream>>24), byte(stream>>16), byte(stream>>8), byte(stream))
}

// putHeader writes a frame's header over the start of dst.
func putHeader(dst []byte, length int, t Type, flags byte, stream uint32) {
	header := dst[:HeaderLen]
	binary.BigEndian.PutUint32(header, uint32(length)<<8|uint32(t))
	header[4] = flags
	binary.BigEndian.PutUint32(header[5:], stream)
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// AppendData appends a DATA frame of at most MaxPayload bytes.
func AppendData(dst []byte, stream uint32, p []byte, end bool) []byte {
	return append(AppendDataHeader(dst, stream, len(p), end), p...)
}

// AppendDataHeader begins a DATA frame, whose payload the caller appends.
func AppendDataHeader(dst []byte, stream uint32, length int, end bool) []byte {
	return appendHeader(dst, length, Data, flagIf(end, flagEndStream), stream)
}

// AppendRSTStream appends a RST_STREAM frame.
func AppendRSTStream(dst []byte, stream uint32, code Code) []byte {
	return binary.BigEndian.AppendUint32(appendHeader(dst, 4, RSTStream, 0, stream), uint32(code))
}

// AppendWindowUpdate appends credit for a stream, or with stream 0 for the connection.
func AppendWindowUpdate(dst []byte, stream uint32, increment int) []byte {
	return binary.BigEndian.AppendUint32(appendHeader(dst, 4, WindowUpdate, 0, stream), uint32(increment))
}

// AppendPing appends a PING or its answer.
func AppendPing(dst []byte, data [8]byte, ack bool) []byte {
	return append(appendHeader(dst, len(data), Ping, flagIf(ack, flagAck), 0), data[:]...)
}

// AppendGoAway appends a GOAWAY frame, with a reason for people.
func AppendGoAway(dst []byte, lastStream uint32, code Code, reason string) []byte {
	dst = binary.BigEndian.AppendUint32(appendHeader(dst, 8+len(reason), GoAway, 0, 0), lastStream)
	return append(binary.BigEndian.AppendUint32(dst, uint32(code)), reason...)
}
