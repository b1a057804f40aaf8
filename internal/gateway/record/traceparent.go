package record

import (
	"bytes"
	"encoding/hex"
)

// A TraceID names a trace. Zero is none.
type TraceID [16]byte

// A Traceparent is the header of that name in W3C Trace Context.
type Traceparent struct {
	TraceID  TraceID
	ParentID [8]byte
	Flags    byte
}

// ParseTraceparent reads a header's value, and returns zero if it is invalid. A version after 00 may have more
// fields behind the known ones.
func ParseTraceparent(value []byte) (p Traceparent, valid bool) {
	const size = len("00-") + 32 + len("-") + 16 + len("-00")
	if len(value) < size || value[2] != '-' || value[35] != '-' || value[52] != '-' {
		return Traceparent{}, false
	}
	var version, flags [1]byte
	isHex := decodeHex(version[:], value[:2]) && decodeHex(p.TraceID[:], value[3:35]) &&
		decodeHex(p.ParentID[:], value[36:52]) && decodeHex(flags[:], value[53:size])
	endsWell := len(value) == size || version[0] > 0 && value[size] == '-'
	if !isHex || !endsWell || version[0] == 0xff || p.TraceID == (TraceID{}) || p.ParentID == [8]byte{} {
		return Traceparent{}, false
	}
	p.Flags = flags[0]
	return p, true
}

// decodeHex takes only lower case, as the specification does.
func decodeHex(dst, text []byte) bool {
	_, err := hex.Decode(dst, text)
	return err == nil && !bytes.ContainsAny(text, "ABCDEF")
}
