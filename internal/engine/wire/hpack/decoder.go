package hpack

import (
	"errors"
	"slices"
)

var (
	errTruncated = errors.New("a header block ends inside a field")
	errInteger   = errors.New("a header block holds too large an integer")
	errIndex     = errors.New("a header block refers to a table entry that does not exist")
	errHuffman   = errors.New("a header block holds invalid Huffman code")
	errResize    = errors.New("a header block resizes the table too late or too far")
)

// A List is a decoded block. One List may serve many Decoders in turn. Its text belongs to the block
// and to the tables: it is read-only, and valid until the next Decode.
type List struct {
	// Fields stops short if Size is over the limit.
	Fields []Field
	// Size counts every field as SETTINGS_MAX_HEADER_LIST_SIZE does.
	Size int

	text []byte
}

// A Decoder expands the header blocks that one connection receives. Its zero value is ready.
type Decoder struct {
	table    table
	lastPath lastPath
}

// Decode expands a whole block into list. Past limit it only keeps the table in step, in time
// linear in the block's length. After an error the Decoder is of no further use.
func (d *Decoder) Decode(list *List, block []byte, limit int) (err error) {
	list.Fields = list.Fields[:0]
	list.text = list.text[:0]
	list.Size = 0
	d.table.makeRoom(2*len(block) + 64)
	for len(block) > 0 && block[0]&0xe0 == 0x20 {
		var size int
		size, block, err = readInteger(block, 0x1f)
		if err != nil {
			return err
		}
		if size > TableSize {
			return errResize
		}
		d.table.setLimit(size)
	}
	for len(block) > 0 {
		n := len(list.Fields)
		list.Fields = slices.Grow(list.Fields, 1)[:n+1]
		f := &list.Fields[n]
		if first := block[0]; first > 0x80 && first < 0xff {
			block, err = block[1:], d.lookUp(f, int(first&0x7f))
		} else {
			block, err = d.readField(f, list, block, limit)
		}
		if err != nil {
			return err
		}
		// The cap keeps the sum within 32 bits.
		list.Size = min(list.Size+len(f.Name)+len(f.Value)+FieldOverhead, 1<<30)
		if list.Size > limit {
			list.Fields = list.Fields[:n]
		}
	}
	return nil
}

func (d *Decoder) lookUp(f *Field, index int) error {
	switch {
	case index == 0 || index > staticCount+d.table.count:
		return errIndex
	case index <= staticCount:
		*f = static[index]
	default:
		e := d.table.at(index - staticCount)
		f.Name, f.Value = d.table.name(e), d.table.value(e)
		f.Kind = e.kind
		f.Sensitive = false
		f.Role = e.role
		f.WellFormed = e.wellFormed
	}
	return nil
}

// readField reads one representation of RFC 7541 §6.
func (d *Decoder) readField(f *Field, list *List, block []byte, limit int) ([]byte, error) {
	first, mask := block[0], byte(0x0f)
	switch {
	case first >= 0x80:
		mask = 0x7f
	case first >= 0x40:
		mask = 0x3f
	case first >= 0x20:
		return nil, errResize
	}
	index, block, err := readInteger(block, mask)
	if err != nil {
		return nil, err
	}
	if first >= 0x80 {
		return block, d.lookUp(f, index)
	}
	if index > 0 {
		err = d.lookUp(f, index)
	} else {
		f.Name, block, err = list.readString(block)
		if err == nil {
			f.classifyName()
		}
	}
	if err != nil {
		return nil, err
	}
	if f.Role == Path {
		f.Value, block, err = d.lastPath.read(list, block)
	} else {
		f.Value, block, err = list.readString(block)
	}
	if err != nil {
		return nil, err
	}
	f.Sensitive = first&0xf0 == 0x10
	f.checkValue()
	if first >= 0x40 {
		return block, d.remember(f, list.Size > limit*maxOvershoot)
	}
	return block, nil
}

// ErrExpansion reports a block whose table insertions alone would take too long to follow.
var ErrExpansion = errors.New("a header block expands too far")

// maxOvershoot is how many times over its limit a block may still add entries. Two bytes can copy
// a name as long as the table.
const maxOvershoot = 16

func (d *Decoder) remember(f *Field, overshot bool) error {
	if overshot {
		return ErrExpansion
	}
	if e := d.table.add(f.Name, f.Value); e != nil {
		e.kind = f.Kind
		e.role = f.Role
		e.wellFormed = f.WellFormed
	}
	return nil
}

func readInteger(p []byte, mask byte) (n int, rest []byte, err error) {
	n = int(p[0] & mask)
	if n < int(mask) {
		return n, p[1:], nil
	}
	for i, c := range p[1:] {
		if i == 4 {
			return 0, nil, errInteger
		}
		n += int(c&0x7f) << (7 * i)
		if c < 0x80 {
			return n, p[i+2:], nil
		}
	}
	return 0, nil, errTruncated
}

func (l *List) readString(p []byte) (text, rest []byte, err error) {
	if len(p) == 0 {
		return nil, nil, errTruncated
	}
	n, rest, err := readInteger(p, 0x7f)
	if err != nil {
		return nil, nil, err
	}
	if n > len(rest) {
		return nil, nil, errTruncated
	}
	if p[0] < 0x80 {
		return rest[:n:n], rest[n:], nil
	}
	start, ok := len(l.text), false
	l.text, ok = appendHuffman(l.text, rest[:n])
	if !ok {
		return nil, nil, errHuffman
	}
	return slices.Clip(l.text[start:]), rest[n:], nil
}
