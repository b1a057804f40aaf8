package record

import "strings"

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

// decodeHex takes only lower case, as the specification does. encoding/hex and a check of the case cost a
// traced request twice as much (BenchmarkUnsampled in package tracing).
func decodeHex(dst, text []byte) bool {
	var all byte
	for i := range dst {
		high, low := hexValues[text[2*i]], hexValues[text[2*i+1]]
		dst[i] = high<<4 | low
		all |= high | low
	}
	return all != notHex
}

const notHex = 0xff

var hexValues = func() (values [256]byte) {
	for c := range values {
		values[c] = byte(strings.IndexByte("0123456789abcdef", byte(c))) // -1 becomes notHex
	}
	return values
}()
