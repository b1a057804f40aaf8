package files

import (
	"net/http"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/byterange"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/compress"
)

var (
	contentType     = message.NewField("Content-Type", "text/plain; charset=utf-8")
	contentEncoding = message.NewField("Content-Encoding", "")
	contentRange    = message.NewField("Content-Range", "")
	etag            = message.NewField("ETag", "")
	lastModified    = message.NewField("Last-Modified", "")
	location        = message.NewField("Location", "")
	acceptRanges    = message.NewField("Accept-Ranges", "bytes")
	allow           = message.NewField("Allow", "GET, HEAD")
	noCache         = message.NewField("Cache-Control", "no-cache")
)

// serve answers with the file that the search found.
func (x *exchange) serve() {
	request := x.request.Head
	var c conditions
	c.read(request.Fields)
	v := x.file.plain
	if len(x.file.twins) > 0 && c.ranges == nil { // players and download tools count in the original's bytes
		v = x.file.negotiate(request.Fields)
	}
	status := c.status(request.Fields, v)
	if status == http.StatusOK && c.wantsRanges(v) {
		x.parts, status = byterange.Append(x.parts[:0], c.ranges.Value, v.size)
	}
	if status == http.StatusOK {
		x.parts = append(x.parts[:0], byterange.Part{Length: v.size})
	}
	switch {
	case status == http.StatusPreconditionFailed:
		x.refuse(status)
	case status == http.StatusRequestedRangeNotSatisfiable:
		x.refuse(status, contentRange.With(strconv.AppendInt([]byte("bytes */"), v.size, 10)))
	case status == http.StatusNotModified:
		h := x.newResponse(status)
		x.addValidators(h, v)
		x.respond(h)
	case v.isHeld() || request.IsHEAD():
		x.sendFile(v, status)
	default:
		x.openFile(v, status)
	}
}

// negotiate picks the variant that the client rates highest (RFC 9110 §12.5.3). A tie goes to a twin.
func (f *file) negotiate(request []message.Field) *variant {
	wildcard := compress.WeightOf(request, "*", 0)
	best, bestWeight := f.plain, max(compress.WeightOf(request, "identity", wildcard)-1, 0)
	for _, twin := range f.twins {
		if weight := compress.WeightOf(request, twin.coding, wildcard); weight > bestWeight {
			best = twin
			bestWeight = weight
		}
	}
	return best
}

// searchAgain follows a failure to open a file that the cache knew.
func (x *exchange) searchAgain(err error) {
	x.attempts++
	if x.attempts == maxAttempts {
		x.fail(err)
		return
	}
	x.site.local.cache.forget(key{x.site.folder, string(x.nameOf(x.step))})
	x.ask(x.step)
	x.proceed()
}

// sendFile sends x.parts of a variant that is in memory or open.
func (x *exchange) sendFile(v *variant, status int) {
	h, mediaType := x.newResponse(status), x.file.contentType
	switch {
	case status == http.StatusOK:
		h.Fields = append(h.Fields, acceptRanges)
	case len(x.parts) == 1:
		r := x.request
		start := len(r.Text)
		r.Text = x.parts[0].AppendContentRange(r.Text, v.size)
		h.Fields = append(h.Fields, contentRange.With(r.Text[start:]))
	default:
		x.parts, mediaType.Value = byterange.Multipart(x.parts, mediaType.Value, v.size)
	}
	h.Fields = append(h.Fields, mediaType)
	if v.coding != "" {
		h.Fields = append(h.Fields, v.encoding)
	}
	x.addValidators(h, v)
	h.Length = 0
	for i := range x.parts {
		h.Length += int64(len(x.parts[i].Lead)) + x.parts[i].Length
	}
	x.body.variant = v
	if v.isHeld() {
		x.body.held = v.start
	}
	x.respond(h)
}

// addValidators adds the headers that a 304 shares with a 200 (RFC 9110 §15.4.5).
func (x *exchange) addValidators(h *message.Head, v *variant) {
	h.Fields = append(h.Fields, v.etag)
	if !v.modified.IsZero() {
		h.Fields = append(h.Fields, v.lastModified)
	}
	if len(x.file.twins) > 0 {
		h.Fields = append(h.Fields, compress.Vary)
	}
	if x.file.name == string(x.site.fallback) { // a browser's old copy would ask for scripts that a deploy has removed
		h.Fields = append(h.Fields, noCache)
	}
}

func (x *exchange) redirect() {
	h := x.newResponse(http.StatusMovedPermanently)
	h.Length = 0
	h.Fields = append(h.Fields, location.With(appendSlashed(nil, x.clientURL.Target)))
	x.respond(h)
}

// refusals are the bodies of the responses that have no file.
var refusals = map[int][]byte{
	http.StatusForbidden:                    []byte("403 Forbidden\n"),
	http.StatusNotFound:                     []byte("404 Not Found\n"),
	http.StatusMethodNotAllowed:             []byte("405 Method Not Allowed\n"),
	http.StatusPreconditionFailed:           []byte("412 Precondition Failed\n"),
	http.StatusRequestedRangeNotSatisfiable: []byte("416 Range Not Satisfiable\n"),
}

// refuse is no failure of the gateway's, so it answers by itself and does not reset the exchange.
func (x *exchange) refuse(status int, fields ...message.Field) {
	h := x.newResponse(status)
	h.Fields = append(append(h.Fields, contentType), fields...)
	x.body.held = x.site.errorPages.Replace(h, refusals[status])
	h.Length = int64(len(x.body.held))
	x.parts = append(x.parts[:0], byterange.Part{Length: h.Length})
	x.respond(h)
}

// newResponse begins a head, which is valid until the next.
func (x *exchange) newResponse(status int) *message.Head {
	l := x.site.local
	h := &l.response
	h.Clear()
	h.Status = status
	h.Close = true // the rest of the request is not wanted
	h.Fields = append(h.Fields, l.conns.Date())
	return h
}

// respond sends a head, and then x.parts if it has a body.
func (x *exchange) respond(h *message.Head) {
	if h.Length <= 0 || x.request.Head.IsHEAD() {
		x.conclude(func(downstream conn.Stream) { downstream.Head(h, true) })
		return
	}
	x.body.started = true
	x.body.unsent = h.Length
	x.file = nil // its twins need not stay in memory
	watch := x.life.Watch()
	x.downstream.Head(h, false)
	if watch.Alive() && x.early.Len() > 0 { // a client may read nothing until it has sent everything
		x.downstream.Resume()
	}
	if watch.Alive() {
		x.sendBody()
	}
}
