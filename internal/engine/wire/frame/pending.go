package frame

import (
	"iter"
	"math"
	"math/bits"
)

// Pending gives ids to the requests of one connection, and finds each again from its reply. Ids count
// up from 1, and after the largest start again, passing over those still in use.
type Pending[T any] struct {
	layout *Layout
	slots  []pendingSlot[T] // indexed by the low bits of a serial number, and at most half full
	count  int

	last, largest uint64 // serial numbers
}

type pendingSlot[T any] struct {
	serial, id uint64 // serial is 0 in a free slot
	value      T
}

// NewPending makes an empty table.
func NewPending[T any](l *Layout) Pending[T] {
	return Pending[T]{layout: l, largest: l.largestSerial()}
}

// MaxPending is how many requests the ids can tell apart.
func (l *Layout) MaxPending() int { return int(min(l.largestSerial(), math.MaxInt32)) }

func (l *Layout) largestSerial() uint64 {
	switch {
	case l.Ordered():
		return math.MaxUint64
	case l.Digits:
		return uint64(math.Pow10(l.ID.Size)) - 1
	case l.ID.Size >= 4: // peers read these as signed, and SMPP 3.4 §5.1.4 stops at 0x7FFFFFFF
		return l.ID.Max() >> 1
	}
	return l.ID.Max()
}

// Len counts the requests that await a reply.
func (p *Pending[T]) Len() int { return p.count }

// Add returns the id for a new request. Len must be below the layout's MaxPending.
func (p *Pending[T]) Add(value T) (id uint64) {
	if 2*p.count >= len(p.slots) {
		p.grow()
	}
	for {
		p.last++
		if p.last > p.largest {
			p.last = 1
		}
		if slot := p.slot(p.last); slot.serial == 0 {
			id = p.last
			if p.layout.Digits {
				id = toDigits(id) & p.layout.ID.Max()
			}
			*slot = pendingSlot[T]{p.last, id, value}
			p.count++
			return id
		}
	}
}

// Take removes the request that a reply with this id answers: in a layout without ids, the oldest.
func (p *Pending[T]) Take(id uint64) (value T, found bool) {
	if p.count == 0 {
		return value, false
	}
	serial := id
	switch {
	case p.layout.Ordered():
		serial = p.last - uint64(p.count) + 1
		id = serial
	case p.layout.Digits:
		serial = fromDigits(id)
	}
	slot := p.slot(serial)
	if slot.serial == 0 || slot.id != id {
		return value, false
	}
	value = slot.value
	*slot = pendingSlot[T]{}
	p.count--
	return value, true
}

// All visits the requests, for the most part from the oldest on. The table must not change meanwhile.
func (p *Pending[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range uint64(len(p.slots)) {
			if slot := p.slot(p.last + 1 + i); slot.serial != 0 && !yield(&slot.value) {
				return
			}
		}
	}
}

func (p *Pending[T]) slot(serial uint64) *pendingSlot[T] {
	return &p.slots[serial&uint64(len(p.slots)-1)]
}

func (p *Pending[T]) grow() {
	former := p.slots
	p.slots = make([]pendingSlot[T], max(2*len(former), 4))
	for _, slot := range former {
		if slot.serial != 0 {
			*p.slot(slot.serial) = slot
		}
	}
}

// toDigits spells a number below 10⁸ as eight ASCII digits, the first in the top byte. It divides
// all the halves, and then all the quarters, in one word.
func toDigits(n uint64) uint64 {
	fours := n/10000 | n%10000<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f_0000007f
	twos := hundreds | (fours-hundreds*100)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return bits.ReverseBytes64(tens|(twos-tens*10)<<8) | 0x30303030_30303030
}

// fromDigits undoes toDigits. Other bytes give some number, which Take rejects when it compares the ids.
func fromDigits(id uint64) uint64 {
	id &= 0x0f0f0f0f_0f0f0f0f
	id = id>>8&0x00ff00ff_00ff00ff*10 + id&0x00ff00ff_00ff00ff
	id = id>>16&0x0000ffff_0000ffff*100 + id&0x0000ffff_0000ffff
	return id>>32*10000 + id&0xffffffff
}
