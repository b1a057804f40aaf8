package conn

import (
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Local is what the connections of one loop share.
type Local struct {
	Loop *loop.Loop
	// Unfold makes its HTTP/1.1 clients accept folded response headers, as h1.Decoder.Unfold does.
	Unfold bool

	// decoded holds each head or block of trailers for the length of its event. Only the loop starts
	// a read, so no two connections decode at once.
	decoded message.Head
	own     ownResponse
	h1      h1.Memo
	h2      h2Shared
}

// NewLocal makes the Local of a loop.
func NewLocal(l *loop.Loop) *Local { return &Local{Loop: l} }
