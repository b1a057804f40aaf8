package warm

// maxRemembered bounds the tasks among which repeats are found.
const maxRemembered = 1 << 21

// A history holds the last action of each task, by its hash. It is a table with open addressing
// whose slots keep the action in their two low bits: a map would take three times the memory.
type history struct {
	slots []uint64
	count int
}

const actionMask = 3

// repeats notes an action from 1 to 3, and reports whether it was also the task's last.
func (h *history) repeats(hash, action uint64) bool {
	if h.count >= len(h.slots)*3/4 {
		h.grow()
	}
	slot := h.find(hash)
	entry := hash&^actionMask | action
	before := *slot
	switch {
	case before != 0:
		*slot = entry
	case h.count < maxRemembered:
		*slot = entry
		h.count++
	}
	return before == entry
}

// find returns a hash's slot, or the empty one where it belongs.
func (h *history) find(hash uint64) *uint64 {
	mask := uint64(len(h.slots) - 1)
	for i := hash >> 2; ; i++ {
		slot := &h.slots[i&mask]
		if *slot == 0 || *slot>>2 == hash>>2 {
			return slot
		}
	}
}

func (h *history) grow() {
	old := h.slots
	h.slots = make([]uint64, max(2*len(old), 256))
	for _, entry := range old {
		if entry != 0 {
			*h.find(entry) = entry
		}
	}
}
