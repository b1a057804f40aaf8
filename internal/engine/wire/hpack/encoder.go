package hpack

import (
	"bytes"
	"hash/maphash"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var seed = maphash.MakeSeed()

// An Encoder compresses the header blocks that one connection sends. Its zero value is ready.
//
// A field enters the table on its second sighting, so ever-changing values cost one copy and evict
// nothing. Text is never Huffman coded: what repeats is indexed, and what does not is mostly random.
type Encoder struct {
	table     table
	newest    [256]uint8 // by hash, the serial number that starts a chain of entries
	sightings sightings
	changes   uint64

	// usual holds the serial numbers of the entries that the last block used, in its order. Blocks on
	// one connection are mostly alike, so trying that entry first spares hashing the field.
	usual    [32]uint8
	position uint8

	resized bool
	lowest  int // the smallest limit since the last block
}

// Changes counts the changes to the table. A block that made none can be sent again until the next.
func (e *Encoder) Changes() uint64 { return e.changes }

// SetLimit obeys the peer's SETTINGS_HEADER_TABLE_SIZE.
func (e *Encoder) SetLimit(size uint32) {
	limit := int(min(size, TableSize))
	if limit == e.table.limit() {
		return
	}
	if !e.resized || limit < e.lowest {
		e.lowest = limit
	}
	e.resized = true
	e.changes++
	e.table.setLimit(limit)
}

// Begin starts a block, with the changes of size that are owed (RFC 7541 §4.2).
func (e *Encoder) Begin(dst []byte) []byte {
	e.position = 0
	if !e.resized {
		return dst
	}
	e.resized = false
	e.changes++
	if e.lowest < e.table.limit() {
		dst = appendInteger(dst, 0x20, 0x1f, e.lowest)
	}
	return appendInteger(dst, 0x20, 0x1f, e.table.limit())
}

// AppendPseudo adds a pseudo-header field.
func (e *Encoder) AppendPseudo(dst []byte, role Role, value []byte) []byte {
	indexes := [Illegal]struct{ first, last uint8 }{
		Authority: {1, 1}, Method: {2, 3}, Path: {4, 5}, Scheme: {6, 7}, Status: {8, 14},
	}[role]
	for i := indexes.first; i <= indexes.last; i++ {
		if string(value) == string(static[i].Value) {
			return append(dst, 0x80|i)
		}
	}
	if role == Path && bytes.IndexByte(value, '?') >= 0 { // a query may hold a secret
		return appendString(append(dst, indexes.first), value)
	}
	return e.Append(dst, static[indexes.first].Name, value, false)
}

// Append adds a field, with its name in lower case. It writes at most FieldOverhead bytes beyond the text.
func (e *Encoder) Append(dst, name, value []byte, sensitive bool) []byte {
	if sensitive || isCredential(name) {
		return appendLiteral(dst, 0x10, 0x0f, name, value)
	}
	if len(name)+len(value)+FieldOverhead > e.table.limit()/4 {
		return appendLiteral(dst, 0, 0x0f, name, value)
	}
	return e.appendIndexed(dst, name, value, false)
}

// AppendConstant is Append for a field that the connection's only user sends with every request. Nobody
// is there to guess at it, so a credential may enter the table, and it may take up more of it.
func (e *Encoder) AppendConstant(dst, name, value []byte) []byte {
	if len(name)+len(value)+FieldOverhead > e.table.limit()*3/4 {
		return appendLiteral(dst, 0, 0x0f, name, value)
	}
	return e.appendIndexed(dst, name, value, true)
}

func (e *Encoder) appendIndexed(dst, name, value []byte, private bool) []byte {
	usual := &e.usual[e.position%uint8(len(e.usual))]
	e.position++
	if age := int(e.table.added - *usual); age > 0 && age <= e.table.count && e.table.holds(age, name, value) {
		return appendInteger(dst, 0x80, 0x7f, staticCount+age)
	}
	hash := maphash.Bytes(seed, value) + uint64(nameHash(name))*0x9e3779b97f4a7c15
	if age := e.find(uint8(hash), name, value); age > 0 {
		*usual = e.table.added - uint8(age)
		return appendInteger(dst, 0x80, 0x7f, staticCount+age)
	}
	if !e.sightings.repeats(hash) || !private && hintsAtSecret(name) {
		return appendLiteral(dst, 0, 0x0f, name, value)
	}
	e.changes++
	e.table.makeRoom(len(name) + len(value))
	serial := e.table.added
	e.table.add(name, value).older = e.newest[uint8(hash)]
	e.newest[uint8(hash)] = serial
	return appendLiteral(dst, 0x40, 0x3f, name, value)
}

// find returns the age of a field's entry, or 0. A stale serial number may lead into another
// chain, which wastes a comparison and no more.
func (e *Encoder) find(bucket uint8, name, value []byte) int {
	t := &e.table
	for serial, younger := e.newest[bucket], 0; ; {
		age := int(t.added - serial)
		if age <= younger || age > t.count {
			return 0
		}
		if t.holds(age, name, value) {
			return age
		}
		serial, younger = t.at(age).older, age
	}
}

// sightings is a Bloom filter of the fields that lately went as literals.
type sightings struct {
	bits  [32]uint64
	count uint8
}

func (s *sightings) repeats(hash uint64) bool {
	a, maskA := &s.bits[hash>>8%32], uint64(1)<<(hash>>16%64)
	b, maskB := &s.bits[hash>>24%32], uint64(1)<<(hash>>32%64)
	if *a&maskA != 0 && *b&maskB != 0 {
		return true
	}
	s.count++
	if s.count == 128 {
		*s = sightings{}
	}
	*a |= maskA
	*b |= maskB
	return false
}

// isCredential names the fields that are always sent as never indexed. Where clients share a
// table, the length of a block would tell one that it had guessed another's value (RFC 7541 §7.1).
func isCredential(name []byte) bool {
	switch len(name) {
	case len("cookie"):
		return message.EqualFold(name, "cookie")
	case len("set-cookie"):
		return message.EqualFold(name, "set-cookie")
	case len("authorization"):
		return message.EqualFold(name, "authorization")
	}
	return false
}

// hintsAtSecret catches the likes of x-api-key, which are kept out of the table for the same reason.
func hintsAtSecret(name []byte) bool {
	var room [64]byte
	if len(name) > len(room) {
		return true
	}
	lower := message.AppendLower(room[:0], name)
	if string(lower) == pseudoNames[Authority] {
		return false
	}
	for _, hint := range secretHints {
		if bytes.Contains(lower, hint) {
			return true
		}
	}
	return false
}

var secretHints = bytes.Fields([]byte("key token auth secret session pass jwt credential signature csrf xsrf"))

func appendLiteral(dst []byte, pattern, mask byte, name, value []byte) []byte {
	index := staticName(name)
	dst = appendInteger(dst, pattern, mask, index)
	if index == 0 {
		dst = message.AppendLower(appendInteger(dst, 0, 0x7f, len(name)), name)
	}
	return appendString(dst, value)
}

func appendString(dst, text []byte) []byte {
	return append(appendInteger(dst, 0, 0x7f, len(text)), text...)
}

func appendInteger(dst []byte, pattern, mask byte, n int) []byte {
	if n < int(mask) {
		return append(dst, pattern|byte(n))
	}
	dst = append(dst, pattern|mask)
	for n -= int(mask); n >= 0x80; n >>= 7 {
		dst = append(dst, byte(n)|0x80)
	}
	return append(dst, byte(n))
}
