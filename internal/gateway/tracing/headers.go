package tracing

import (
	"bytes"
	"encoding/binary"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// The flags that W3C Trace Context defines. Others must be sent as zero.
const (
	flagSampled = 0x01
	flagRandom  = 0x02 // the trace ID is random; Level 2 has it passed on unchanged
)

// The limits of a tracestate.
const (
	maxMembers   = 32
	maxKeySize   = 256
	maxValueSize = 256
)

var (
	// No traceparent comes twice, so HPACK is told not to look for it in its table.
	traceparentField = message.Field{Name: []byte("traceparent"), Sensitive: true}
	tracestateField  = message.NewField("tracestate", "")
)

// takeHeaders removes traceparent and tracestate from h, and reports whether there was exactly one valid traceparent.
// It then keeps what that said, and the tracestate as one line. A tracestate that is invalid anywhere is dropped whole.
func (t *Trace) takeHeaders(h *message.Head, id *record.TraceID) (continues bool) {
	if !mayHaveTraceContext(h.Fields) {
		t.tracestate = t.tracestate[:0]
		return false
	}
	const usualTracestate = 1 << 10
	if cap(t.tracestate) > usualTracestate {
		t.tracestate = nil
	}
	t.tracestate = t.tracestate[:0]
	kept := countOthers(h.Fields)
	if kept == len(h.Fields) {
		return false
	}
	var value []byte
	traceparents := 0
	state := stateBuilder{text: t.tracestate}
	for i := kept; i < len(h.Fields); i++ {
		switch f := &h.Fields[i]; {
		case isNamed(f, "traceparent"):
			value = f.Value
			traceparents++
		case isNamed(f, "tracestate"):
			state.addLine(f.Value)
		default:
			h.Fields[kept] = *f
			kept++
		}
	}
	h.Fields = h.Fields[:kept]
	if traceparents == 1 {
		continues = t.readTraceparent(value, id)
	}
	t.tracestate = state.text
	if !continues || state.invalid {
		t.tracestate = state.text[:0]
	}
	return continues
}

// countOthers counts the leading fields that cannot be Trace Context's. Most requests have only those.
func countOthers(fields []message.Field) int {
	for i := range fields {
		name := fields[i].Name
		if (len(name) == len("traceparent") || len(name) == len("tracestate")) && name[0]|0x20 == 't' {
			return i
		}
	}
	return len(fields)
}

func (t *Trace) readTraceparent(value []byte, id *record.TraceID) (valid bool) {
	parent, valid := record.ParseTraceparent(value)
	*id = parent.TraceID
	t.parentID = binary.BigEndian.Uint64(parent.ParentID[:])
	t.flags = parent.Flags & (flagSampled | flagRandom)
	return valid
}

func addField(h *message.Head, named *message.Field, value []byte) {
	h.Fields = append(h.Fields, *named)
	h.Fields[len(h.Fields)-1].Value = value
}

// mayHaveTraceContext is a quick look, which clears most requests that come without a trace.
func mayHaveTraceContext(fields []message.Field) bool {
	for i := range fields {
		name := fields[i].Name
		if (len(name) == len("traceparent") || len(name) == len("tracestate")) && name[0]|0x20 == 't' {
			return true
		}
	}
	return false
}

// isNamed spares most fields a call, and the spelling of HTTP/2 the folding.
func isNamed(f *message.Field, name string) bool {
	return len(f.Name) == len(name) && (string(f.Name) == name || message.EqualFold(f.Name, name))
}

// A stateBuilder joins the lines of a tracestate, without their spaces and empty members.
type stateBuilder struct {
	text    []byte
	keys    [maxMembers]struct{ start, end uint16 } // in text; empty for a member that was left out
	members int
	invalid bool
}

func (b *stateBuilder) addLine(line []byte) {
	for len(line) > 0 && !b.invalid {
		var member []byte
		member, line, _ = bytes.Cut(line, []byte{','})
		member = message.TrimSpace(member)
		if len(member) > 0 {
			b.addMember(member)
		}
	}
}

func (b *stateBuilder) addMember(member []byte) {
	key, value, _ := bytes.Cut(member, []byte{'='})
	if b.members == maxMembers || !isStateKey(key) || !isStateValue(value) {
		b.invalid = true
		return
	}
	if !b.has(key) { // the leftmost is the newest
		if len(b.text) > 0 {
			b.text = append(b.text, ',')
		}
		b.keys[b.members].start = uint16(len(b.text))
		b.keys[b.members].end = uint16(len(b.text) + len(key))
		b.text = append(b.text, member...)
	}
	b.members++
}

func (b *stateBuilder) has(key []byte) bool {
	for _, at := range b.keys[:b.members] {
		if bytes.Equal(b.text[at.start:at.end], key) {
			return true
		}
	}
	return false
}

func isStateKey(key []byte) bool {
	for i, c := range key {
		isSign := c == '_' || c == '-' || c == '*' || c == '/' || c == '@'
		isPlain := 'a' <= c && c <= 'z' || '0' <= c && c <= '9'
		if !isPlain && (i == 0 || !isSign) {
			return false
		}
	}
	return len(key) > 0 && len(key) <= maxKeySize
}

func isStateValue(value []byte) bool {
	for _, c := range value {
		if c < ' ' || c > '~' || c == '=' {
			return false
		}
	}
	return len(value) > 0 && len(value) <= maxValueSize
}

// A traceparent is the header's value in version 00.
type traceparent [55]byte

func (p *traceparent) set(id *record.TraceID, parent uint64, flags byte) {
	copy(p[:], "00-")
	putHex(p[3:], binary.BigEndian.Uint64(id[:8]))
	putHex(p[19:], binary.BigEndian.Uint64(id[8:]))
	p[35] = '-'
	p.setParent(parent)
	copy(p[52:], "-0")
	p[54] = '0' + flags
}

func (p *traceparent) setParent(id uint64) { putHex(p[36:], id) }

// putHex writes 16 digits. Every request needs 64, which encoding/hex would make two at a time (BenchmarkUnsampled).
func putHex(dst []byte, n uint64) {
	binary.BigEndian.PutUint64(dst, hexDigits(uint32(n>>32)))
	binary.BigEndian.PutUint64(dst[8:], hexDigits(uint32(n)))
}

// hexDigits spreads n's nibbles over eight bytes, and turns them into digits all at once.
func hexDigits(n uint32) uint64 {
	const eachByte = 0x0101010101010101
	x := uint64(n)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & (0x0f * eachByte)
	letters := (x + 6*eachByte) >> 4 & eachByte
	return x + '0'*eachByte + letters*('a'-'9'-1)
}
