package backend

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A Passthrough passes every event on to its Stream. A wrapper embeds one for the direction that it
// takes part in, and overrides the methods that it needs. Large bodies are still spliced, slow readers
// are still told from stalled ones, and memory is still accounted for.
//
// Spliced bytes never pass through Data, so a wrapper that must see the body embeds a BodyFilter instead.
type Passthrough struct{ conn.Stream }

// SpliceTarget is the Stream's.
func (p *Passthrough) SpliceTarget() *loop.Conn { return conn.SpliceTargetOf(p.Stream) }

// Spliced is Data for bytes that were put on the SpliceTarget.
func (p *Passthrough) Spliced(n int, end bool) bool { return p.Stream.(conn.Splicer).Spliced(n, end) }

// SinceSent is the Stream's.
func (p *Passthrough) SinceSent() time.Duration { return conn.SinceSentBy(p.Stream) }

// Held is the Stream's.
func (p *Passthrough) Held() int { return conn.HeldBy(p.Stream) }

// A BodyFilter is a Passthrough whose Data gets every byte of the body.
type BodyFilter struct{ Passthrough }

// SpliceTarget is nil, so nothing is spliced.
func (*BodyFilter) SpliceTarget() *loop.Conn { return nil }
