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
	// A response repeats the client's own text, which a browser must not take for a page.
	noSniffing = message.NewField("X-Content-Type-Options", "nosniff")
)

// fillerLine repeats to make a body of any size.
const fillerLine = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.\n"

var filler = sync.OnceValue(func() []byte { return bytes.Repeat([]byte(fillerLine), loop.HighWater/len(fillerLine)) })

// An httpState is the state of an exchange that is not gRPC.
type httpState struct {
	responseSpec
	uploaded int64
	unsent   int64 // of the filler, once the headers are sent

	isHEAD, describes, delaying bool
}

func (x *exchange) openHTTP(h *message.Head) {
	w, buffers := &x.http, &x.handler.loop.Buffers
	var err error
	w.responseSpec, err = x.handler.queries.read(h.Target)
	w.isHEAD = h.IsHEAD()
	switch {
	case err != nil:
		w.responseSpec = responseSpec{status: http.StatusBadRequest, size: noSize}
		x.body.Append(buffers, []byte(err.Error()+"\n"))
	case w.size == noSize:
		w.describes = true
		x.describe(h)
	}
	switch {
	case x.requestEnded:
		x.readUpload(0)
	case message.Find(h.Fields, message.Expect) != nil:
		x.downstream.Head(x.handler.startHead(http.StatusContinue), false)
	}
}

// describe writes the request line and headers as they arrived, which shows what a gateway did to it.
func (x *exchange) describe(h *message.Head) {
	buffers := &x.handler.loop.Buffers
	buffer := buffers.Get(h.Size() + len(": \n")*len(h.Fields) + 128)
	b := append(append(append(buffer, h.Method...), ' '), h.Target...)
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
	x.body.Append(buffers, b)
	buffers.Put(buffer)
}

// readUpload counts the request's body, and begins the response after its end.
func (x *exchange) readUpload(n int) {
	w := &x.http
	w.uploaded += int64(n)
	switch {
	case !x.requestEnded:
		x.timer.Set(clientTimeout)
	case w.delay > 0:
		w.delaying = true
		x.timer.SetAt(x.handler.loop.ReadClock().Add(w.delay))
	default:
		x.respond()
	}
}

func (x *exchange) respond() {
	h, w, downstream := x.handler, &x.http, x.downstream
	if w.describes {
		var line [64]byte
		b := strconv.AppendInt(append(line[:0], ", with a body of "...), w.uploaded, 10)
		x.body.Append(&h.loop.Buffers, append(b, " bytes\n"...))
	}
	head := h.startHead(w.status, h.local.Date(), plainText)
	x.status = w.status
	head.Length = w.size
	if w.size == noSize {
		head.Length = int64(x.body.Len())
		head.Fields = append(head.Fields, noSniffing)
	}
	switch {
	case head.Bodiless():
		head.Length = message.UnknownLength
	case head.Status == http.StatusResetContent: // RFC 9110 §15.3.6
		head.Length = 0
	}
	if w.isHEAD || head.Length <= 0 {
		x.finish()
		downstream.Head(head, true)
		return
	}
	generation := x.generation
	downstream.Head(head, false)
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
	h, downstream, body := x.handler, x.downstream, x.body
	h.counters.ResponseBytes += uint64(body.Len())
	x.body = loop.Queue{}
	x.finish()
	downstream.Data(body.Bytes(), true)
	body.Release(&h.loop.Buffers)
}

// sendFiller sends until the body ends or the connection is full. Resume then calls it again.
func (x *exchange) sendFiller() {
	h, downstream := x.handler, x.downstream
	generation := x.generation
	piece := filler()
	for x.http.unsent > int64(len(piece)) {
		x.http.unsent -= int64(len(piece))
		h.counters.ResponseBytes += uint64(len(piece))
		x.timer.Set(clientTimeout)
		more := downstream.Data(piece, false)
		if !more || x.generation != generation {
			return
		}
	}
	piece = piece[:x.http.unsent]
	h.counters.ResponseBytes += uint64(len(piece))
	x.finish()
	downstream.Data(piece, true)
}
