package echo

import (
	"bytes"
	"net/http"
	"strconv"
	"sync"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	plainText = message.NewField("Content-Type", "text/plain; charset=utf-8")
	// A reply repeats the client's own text, which a browser must not take for a page.
	noSniffing = message.NewField("X-Content-Type-Options", "nosniff")
)

// fillerLine repeats to make a body of any size.
const fillerLine = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.\n"

var filler = sync.OnceValue(func() []byte { return bytes.Repeat([]byte(fillerLine), loop.HighWater/len(fillerLine)) })

// A webReply is the state of an exchange that is not gRPC.
type webReply struct {
	shape
	uploaded int64
	unsent   int64 // of the filler, once the head has gone

	isHEAD, describes, delaying bool
}

func (x *exchange) openWeb(h *message.Head) {
	w, buffers := &x.web, &x.handler.loop.Buffers
	var err error
	w.shape, err = x.handler.queries.read(h.Target)
	w.isHEAD = h.IsHEAD()
	switch {
	case err != nil:
		w.shape = shape{status: http.StatusBadRequest, size: noSize}
		x.text.Append(buffers, []byte(err.Error()+"\n"))
	case w.size == noSize:
		w.describes = true
		x.describe(h)
	}
	switch {
	case x.requestEnded:
		x.readUpload(0)
	case message.Find(h.Fields, message.Expect) != nil:
		x.client.Head(x.handler.startHead(http.StatusContinue), false)
	}
}

// describe writes the request's head as it arrived, which shows what a gateway did to it.
func (x *exchange) describe(h *message.Head) {
	buffers := &x.handler.loop.Buffers
	borrowed := buffers.Get(h.Size() + len(": \n")*len(h.Fields) + 128)
	b := append(append(append(borrowed, h.Method...), ' '), h.Target...)
	b = append(append(append(b, ' '), h.Version.String()...), "\nHost: "...)
	b = append(append(b, h.Authority...), '\n')
	for _, f := range h.Fields {
		if f.Kind != message.Host {
			b = append(append(append(append(b, f.Name...), ": "...), f.Value...), '\n')
		}
	}
	b = x.peer.Address.AppendTo(append(b, "\nfrom "...))
	if x.peer.TLS != nil {
		b = append(b, " under TLS"...)
	}
	x.text.Append(buffers, b)
	buffers.Put(borrowed)
}

// readUpload counts the request's body, and begins the reply after its end.
func (x *exchange) readUpload(n int) {
	w := &x.web
	w.uploaded += int64(n)
	switch {
	case !x.requestEnded:
		x.timer.Set(patience)
	case w.delay > 0:
		w.delaying = true
		x.timer.SetAt(x.handler.loop.Precise().Add(w.delay))
	default:
		x.reply()
	}
}

func (x *exchange) reply() {
	h, w, client := x.handler, &x.web, x.client
	if w.describes {
		var line [64]byte
		b := strconv.AppendInt(append(line[:0], ", with a body of "...), w.uploaded, 10)
		x.text.Append(&h.loop.Buffers, append(b, " bytes\n"...))
	}
	head := h.startHead(w.status, h.local.Date(), plainText)
	x.status, head.Length = w.status, w.size
	if w.size == noSize {
		head.Length, head.Fields = int64(x.text.Len()), append(head.Fields, noSniffing)
	}
	switch {
	case head.Bodiless():
		head.Length = message.UnknownLength
	case head.Status == http.StatusResetContent: // RFC 9110 §15.3.6
		head.Length = 0
	}
	if w.isHEAD || head.Length <= 0 {
		x.finish()
		client.Head(head, true)
		return
	}
	generation := x.generation
	client.Head(head, false)
	if x.generation != generation {
		return
	}
	if w.size == noSize {
		x.sendText()
		return
	}
	w.unsent = w.size
	x.sendFiller()
}

func (x *exchange) sendText() {
	h, client, text := x.handler, x.client, x.text
	h.counters.ReplyBytes += uint64(text.Len())
	x.text = loop.Queue{}
	x.finish()
	client.Data(text.Bytes(), true)
	text.Release(&h.loop.Buffers)
}

// sendFiller sends until the body ends or the client is full, which Resume then follows.
func (x *exchange) sendFiller() {
	h, client, generation, piece := x.handler, x.client, x.generation, filler()
	for x.web.unsent > int64(len(piece)) {
		x.web.unsent -= int64(len(piece))
		h.counters.ReplyBytes += uint64(len(piece))
		x.timer.Set(patience)
		if more := client.Data(piece, false); !more || x.generation != generation {
			return
		}
	}
	piece = piece[:x.web.unsent]
	h.counters.ReplyBytes += uint64(len(piece))
	x.finish()
	client.Data(piece, true)
}
