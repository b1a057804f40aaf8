package framed

import "github.com/fullbore-go/fullbore/internal/engine/loop"

// owedCost is about what the state of a request takes while it awaits its reply.
const owedCost = 256

// MemoryUses adds the requests that await replies, and the replies that await their turn.
func (c *Session) MemoryUses(own loop.MemoryUse, report func(loop.MemoryUse)) {
	own.Bytes += c.owed * owedCost
	if c.order != nil {
		for _, reply := range c.order.early {
			own.Bytes += cap(reply)
		}
	}
	report(own)
}

var _ loop.Holder = (*Session)(nil)
