package route

import "github.com/fullbore-go/fullbore/internal/engine/wire/message"

// HasGuards reports whether any rule is guarded.
func (t *Table) HasGuards() bool { return t.guarded }

// GuardOf returns the guarded rule that h would meet, or could be taken to meet. It returns -1 if there is
// none, or if the guards of rule passed stand in for its own. passed may be -1.
func (t *Table) GuardOf(listener string, h *message.Head, passed int, s *Scratch) int {
	q := query{table: t, listener: listener, head: h, Scratch: s}
	index, refused := q.run()
	if refused && q.variants.guard >= 0 {
		index = q.variants.guard
	}
	if index < 0 || index == passed || !t.rules[index].Guarded || passed >= 0 && t.rules[passed].covers(&t.rules[index]) {
		return -1
	}
	return index
}
