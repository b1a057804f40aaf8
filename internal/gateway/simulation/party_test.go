package simulation

import (
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const callField = "x-call"

// A party is a client's or a server's end of one call: it sends one body and checks the other. It
// holds its connection to the rules of conn.Stream.
type party struct {
	*world
	call    *call
	other   conn.Stream
	out, in *body // in is nil for a body that is not the call's, such as an error's
	onEnd   func()
	onOver  func()
	collect func(piece []byte) // if set, takes a body that can be checked only after decoding

	sender, reader    loop.Timer
	sent, got         int
	held              bool
	wroteEnd, readEnd bool
	over              bool
}

func (p *party) init(w *world, c *call, out, in *body) {
	p.world = w
	p.call = c
	p.out = out
	p.in = in
	p.sender.Init(w.Loop, p.send)
	p.reader.Init(w.Loop, func() { p.other.Resume() })
}

func (c *call) label() []message.Field {
	return []message.Field{message.NewField(callField, strconv.Itoa(c.id))}
}

func fieldValue(fields []message.Field, name string) string {
	for _, f := range fields {
		if message.EqualFold(f.Name, name) {
			return string(f.Value)
		}
	}
	return ""
}

// sendHead sends a final head, and reports whether a body is to follow.
func (p *party) sendHead(h *message.Head) bool {
	h.Fields, h.Length = append(h.Fields, p.call.label()...), message.UnknownLength
	if p.out.declared && !p.out.trailers {
		h.Length = int64(len(p.out.content))
	}
	end := len(p.out.content) == 0 && !p.out.trailers && h.Status != 101
	p.wroteEnd = end
	p.settle()
	p.other.Head(h, end)
	return !end && !p.over
}

func (p *party) send() {
	b := p.out
	piece := b.content[p.sent:]
	if b.stopAt > 0 {
		piece = b.content[p.sent:b.stopAt]
		if len(piece) == 0 {
			return
		}
	}
	if b.piece > 0 {
		piece = piece[:min(len(piece), b.piece)]
	}
	p.sent += len(piece)
	p.wroteEnd = p.sent == len(b.content) && (len(piece) == 0 || !b.trailers)
	p.settle()
	if p.wroteEnd && b.trailers {
		p.other.Trailers(p.call.label())
		return
	}
	p.held = !p.other.Data(piece, p.wroteEnd)
	if !p.held && !p.wroteEnd && !p.over {
		p.sender.Set(b.pause)
	}
}

func (p *party) Resume() {
	if p.expect("Resume") && p.held && !p.wroteEnd {
		p.held = false
		p.sender.Set(p.out.pause)
	}
}

func (p *party) Data(piece []byte, end bool) bool {
	if !p.expect("Data") {
		return true
	}
	if p.readEnd {
		p.failf("call %d got data after its end", p.call.id)
	}
	if p.collect != nil {
		p.collect(piece)
	} else if p.in != nil {
		// An HTTP/1.1 tunnel has no framing, so a cut on the way looks like its end.
		p.checkPiece(p.call, p.in, p.got, piece, end && (!p.call.tunnel || p.Faults.Cut == 0))
	}
	p.got += len(piece)
	if end {
		p.readEnd = true
		p.onEnd()
		p.settle()
	}
	if end || p.in == nil || p.in.readRest == 0 {
		return true
	}
	if !p.reader.Pending() {
		p.reader.Set(p.in.readRest)
	}
	return false
}

func (p *party) Trailers(fields []message.Field) {
	if got := fieldValue(fields, callField); got != strconv.Itoa(p.call.id) {
		p.failf("call %d got the trailers of call %q", p.call.id, got)
	}
	p.Data(nil, true)
}

func (p *party) Reset(fault message.Fault) {
	if p.expect("Reset") {
		p.note("call %d is reset: %v", p.call.id, fault)
		p.leave()
	}
}

// resetAfter ends the exchange early, unless d is 0.
func (p *party) resetAfter(d time.Duration, cause message.Cause) {
	if d > 0 {
		p.after(d, func() { p.reset(cause) })
	}
}

func (p *party) reset(cause message.Cause) {
	if !p.over {
		p.leave()
		p.other.Reset(message.Fault{Cause: cause})
	}
}

func (p *party) expect(event string) bool {
	if p.over {
		p.failf("call %d got %s after it was over", p.call.id, event)
	}
	return !p.over
}

func (p *party) settle() {
	if p.wroteEnd && p.readEnd && !p.over {
		p.leave()
	}
}

func (p *party) leave() {
	p.over = true
	p.sender.Release()
	p.reader.Release()
	p.onOver()
}
