package hpack

import "github.com/fullbore-go/fullbore/internal/engine/wire/message"

// TableSize is the most that a dynamic table holds, in either direction. It is the protocol's default.
const TableSize = 4096

const maxEntries = TableSize / FieldOverhead

// An entry's name and value lie side by side in its table's text.
type entry struct {
	start, split, end uint16

	kind       message.Kind
	role       Role
	wellFormed bool

	older uint8 // the encoder's previous entry with a like hash
}

// A table is a dynamic table, whose zero value is empty and has the full size. Evicting or adding
// an entry leaves the text of the others in place, so the fields of one block stay valid together.
type table struct {
	entries [maxEntries]entry
	text    []byte
	added   uint8 // the serial number of the next entry; it wraps
	count   int
	size    int
	shrunk  int // how far the limit is below TableSize
}

func (t *table) limit() int { return TableSize - t.shrunk }

// at returns an entry by its age: the newest has 1.
func (t *table) at(age int) *entry { return &t.entries[(t.added-uint8(age))%maxEntries] }

func (t *table) name(e *entry) []byte  { return t.text[e.start:e.split:e.split] }
func (t *table) value(e *entry) []byte { return t.text[e.split:e.end:e.end] }

// holds reports whether the entry of an age is this field.
func (t *table) holds(age int, name, value []byte) bool {
	e := t.at(age)
	return string(t.value(e)) == string(value) && sameName(name, t.name(e))
}

func (t *table) setLimit(limit int) {
	t.shrunk = TableSize - limit
	t.evict(limit)
}

func (t *table) evict(keep int) {
	for t.count > 0 && t.size > keep {
		oldest := t.at(t.count)
		t.size -= int(oldest.end-oldest.start) + FieldOverhead
		t.count--
	}
}

// add returns the new entry, or nil for one so large that it only empties the table (RFC 7541 §4.4).
func (t *table) add(name, value []byte) *entry {
	n := len(name) + len(value)
	t.evict(t.limit() - n - FieldOverhead)
	if n+FieldOverhead > t.limit() {
		return nil
	}
	if cap(t.text)-len(t.text) < n {
		t.moveTo(make([]byte, 0, min(2*TableSize, max(256, 2*cap(t.text), 2*(t.size+n)))))
	}
	start := len(t.text)
	t.text = append(append(t.text, name...), value...)
	t.added++
	t.count++
	t.size += n + FieldOverhead
	e := t.at(1)
	*e = entry{start: uint16(start), split: uint16(start + len(name)), end: uint16(start + n)}
	return e
}

// makeRoom reuses the text of evicted entries unless n more bytes fit. It spoils earlier fields.
func (t *table) makeRoom(n int) {
	if cap(t.text)-len(t.text) < n && len(t.text) > t.size-t.count*FieldOverhead {
		t.moveTo(t.text[:0])
	}
}

func (t *table) moveTo(text []byte) {
	shift := uint16(len(t.text))
	if t.count > 0 {
		shift = t.at(t.count).start
	}
	t.text = append(text, t.text[shift:]...)
	for age := 1; age <= t.count; age++ {
		e := t.at(age)
		e.start -= shift
		e.split -= shift
		e.end -= shift
	}
}
