package proxy

import (
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// Held counts the copy of the request, and what waits on the way to and from the server.
func (c *fromClient) Held() int {
	fields := (cap(c.head.Fields) + len(c.trailers)) * int(unsafe.Sizeof(message.Field{}))
	return cap(c.headText) + fields + c.body.Len() + c.messages.held.Len() + conn.HeldBy(c.server)
}
