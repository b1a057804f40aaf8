package cache

import (
	"encoding/binary"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
)

// This file lays out a response's head and freshness as the bytes that the store keeps.

var byteOrder = binary.LittleEndian

const freshnessSize = 4*8 + 1

func appendFreshness(dst []byte, f rules.Freshness) []byte {
	for _, n := range [...]int64{f.Born, f.Lifetime, f.StaleWhileRevalidate, f.StaleIfError} {
		dst = byteOrder.AppendUint64(dst, uint64(n))
	}
	return append(dst, byte(f.Flags))
}

func readFreshness(b []byte) rules.Freshness {
	number := func(i int) int64 { return int64(byteOrder.Uint64(b[8*i:])) }
	return rules.Freshness{Born: number(0), Lifetime: number(1), StaleWhileRevalidate: number(2), StaleIfError: number(3), Flags: rules.Flags(b[freshnessSize-1])}
}

// sensitiveBit shares a byte with a field's Kind.
const sensitiveBit = 0x80

// appendHead leaves out the headers that are for one client only.
func appendHead(dst []byte, h *message.Head) []byte {
	dst = appendText(byteOrder.AppendUint16(dst, uint16(h.Status)), h.Reason)
	for i := range h.Fields {
		f := &h.Fields[i]
		if !rules.Stores(f) {
			continue
		}
		kind := byte(f.Kind)
		if f.Sensitive {
			kind |= sensitiveBit
		}
		dst = appendText(appendText(append(dst, kind), f.Name), f.Value)
	}
	return dst
}

// readHead fills in an empty head, which then points into b.
func readHead(h *message.Head, b []byte) {
	h.Status = int(byteOrder.Uint16(b))
	h.Reason, b = cutText(b[2:])
	for len(b) > 0 {
		h.Fields = append(h.Fields, message.Field{Kind: message.Kind(b[0] &^ sensitiveBit), Sensitive: b[0]&sensitiveBit != 0})
		f := &h.Fields[len(h.Fields)-1]
		f.Name, b = cutText(b[1:])
		f.Value, b = cutText(b)
	}
}

func appendText(dst, text []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func cutText(b []byte) (text, rest []byte) {
	length, start := binary.Uvarint(b)
	end := start + int(length)
	return b[start:end:end], b[end:]
}
