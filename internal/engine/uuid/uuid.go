// Package uuid formats random bits as a UUID, without allocating.
package uuid

import (
	"encoding/binary"
	"encoding/hex"
)

// Append appends a version 4 UUID (RFC 9562 §5.4).
func Append(dst []byte, high, low uint64) []byte {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:8], high&^0xf000|0x4000)
	binary.BigEndian.PutUint64(id[8:], low>>2|1<<63)
	dst = hex.AppendEncode(dst, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), group)
	}
	return dst
}
