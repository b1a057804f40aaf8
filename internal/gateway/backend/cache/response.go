package cache

import (
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/byterange"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
)

// toTheEnd is the length of a part that ends with a body which is still arriving.
const toTheEnd = math.MaxInt64

var (
	contentRange = message.NewField("Content-Range", "")
	contentType  = message.NewField("Content-Type", "application/octet-stream")
)

// respond sends a head and the object's body, or what the request's conditions and ranges leave of them.
func (x *exchange) respond(h *message.Head) {
	request := x.request.Head
	x.parts = append(x.parts[:0], byterange.Part{Length: h.Length})
	if x.isFollowing() {
		x.parts[0].Length = toTheEnd
	}
	switch {
	case x.asks.Conditional && rules.NotModified(request.Fields, h):
		makeNotModified(h)
	case x.asks.Range && h.Length != message.UnknownLength:
		x.selectRanges(h, rules.WantsRange(request, h))
	}
	if h.Length == 0 || h.Bodiless() || request.IsHEAD() {
		x.conclude(func(downstream conn.Stream) { downstream.Head(h, true) })
		return
	}
	x.unsent = x.parts
	x.cursorAt = -1
	watch := x.life.Watch()
	x.downstream.Head(h, false)
	if watch.Alive() {
		x.sendBody()
	}
}

func makeNotModified(h *message.Head) {
	h.Status = http.StatusNotModified
	h.Reason = nil
	h.Length = message.UnknownLength
	h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { return !rules.InNotModified(&f) })
}

// selectRanges makes a 206 or a 416 of a head, unless the Range header is one to ignore.
func (x *exchange) selectRanges(h *message.Head, header []byte) {
	l, size, whole := x.local, h.Length, x.parts[0]
	parts, status := byterange.Append(x.parts[:0], header, size)
	if status == http.StatusOK {
		x.parts[0] = whole
		return
	}
	h.Status = status
	h.Reason = nil
	h.Length = 0
	start := len(l.text)
	if status == http.StatusRequestedRangeNotSatisfiable { // the response's own headers would let others store this
		h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { return !message.EqualFold(f.Name, cacheStatus.Name) })
		l.text = strconv.AppendInt(append(l.text, "bytes */"...), size, 10)
		h.Fields = append(h.Fields, l.conns.Date(), contentRange.With(l.keep(start)))
		return
	}
	h.Fields = slices.DeleteFunc(h.Fields, describesWholeBody)
	if len(parts) == 1 {
		l.text = parts[0].AppendContentRange(l.text, size)
		h.Fields = append(h.Fields, contentRange.With(l.keep(start)))
	} else {
		if message.Find(h.Fields, message.ContentType) == nil {
			h.Fields = append(h.Fields, contentType)
		}
		f := message.Find(h.Fields, message.ContentType)
		parts, f.Value = byterange.Multipart(parts, f.Value, size)
	}
	for i := range parts {
		h.Length += int64(len(parts[i].Lead)) + parts[i].Length
	}
	x.parts = parts
}

func describesWholeBody(f message.Field) bool {
	return message.EqualFold(f.Name, "Content-Digest") || message.EqualFold(f.Name, "Content-MD5") || message.EqualFold(f.Name, contentRange.Name)
}

// sendBody sends as much as there is, and as the client takes.
func (x *exchange) sendBody() {
	watch := x.life.Watch()
	for watch.Alive() && !x.paused {
		piece := x.nextPiece()
		switch {
		case len(piece) == 0:
			x.caughtUp()
			return
		case len(x.unsent) == 0:
			x.conclude(func(downstream conn.Stream) { downstream.Data(piece, true) })
			return
		}
		more := x.downstream.Data(piece, false)
		if watch.Alive() && !more {
			x.paused = true
		}
	}
}

// nextPiece takes a piece off unsent. It is empty only while the exchange follows a flight.
func (x *exchange) nextPiece() (piece []byte) {
	p := &x.unsent[0]
	limit := int(min(p.Length, loop.HighWater))
	switch {
	case len(p.Lead) > 0:
		piece, p.Lead = p.Lead, nil
	case x.isFollowing():
		piece = x.readFlight(p.Offset, limit)
		p.Skip(len(piece))
	default:
		piece = x.readObject(p.Offset, limit)
		p.Skip(len(piece))
	}
	if p.Length == 0 {
		x.unsent = x.unsent[1:]
	}
	return piece
}

func (x *exchange) readObject(offset int64, limit int) []byte {
	if offset != x.cursorAt {
		x.cursor = x.object.Body(offset)
	}
	piece := x.local.reader.Next(&x.cursor, limit)
	x.cursorAt = offset + int64(len(piece))
	return piece
}
