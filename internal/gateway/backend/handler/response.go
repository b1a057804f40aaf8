package handler

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// sendFrom is how much of a body is gathered before it leaves unasked. A response that is over by
	// then gets a Content-Length.
	sendFrom = 4 << 10
	// maxPiece bounds what is copied ahead of the client.
	maxPiece = 64 << 10
)

var buffers = sync.Pool{New: func() any { return new(piece) }}

// A responseWriter is the http.ResponseWriter. It fills one piece while the loop has the other.
type responseWriter struct {
	call     *call
	header   http.Header
	head     responseHead
	sent     message.Head // the loop's copy of head, which policies change
	filling  *piece
	spare    chan *piece // nil until the first piece leaves early
	deadline deadline
	written  int64
	err      error
	tunnel   chan struct{} // closed when a hijacked connection is over

	headSent, finished bool
}

func (w *responseWriter) begin(c *call) {
	w.call = c
	w.header = http.Header{}
	w.filling = buffers.Get().(*piece)
}

func (p *piece) cleared() *piece {
	*p = piece{data: p.data[:0]}
	return p
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	switch {
	case w.tunnel != nil || w.finished || w.head.Status != 0:
	case status < 100 || status > 999:
		panic(fmt.Sprintf("invalid WriteHeader code %v", status))
	case status < 200 && (status != http.StatusSwitchingProtocols || !w.call.request.offersUpgrade):
		var interim responseHead
		interim.fill(status, w.header)
		if interim.Interim() {
			w.filling.head = &interim.Head
			_ = w.send() // the next Write reports it
		}
	default:
		w.head.fill(status, w.header)
	}
}

func (w *responseWriter) WriteString(s string) (int, error) { return write(w, s) }
func (w *responseWriter) Write(p []byte) (int, error)       { return write(w, p) }

func write[Text string | []byte](w *responseWriter, text Text) (int, error) {
	if w.tunnel != nil {
		return 0, http.ErrHijacked
	}
	w.WriteHeader(http.StatusOK)
	switch {
	case w.finished:
		return 0, errGone
	case w.err != nil || len(text) == 0:
		return 0, w.err
	case w.head.Bodiless():
		return 0, http.ErrBodyNotAllowed
	case w.head.Length >= 0 && w.written+int64(len(text)) > w.head.Length:
		return 0, http.ErrContentLength
	}
	w.written += int64(len(text))
	for rest := text; len(rest) > 0; {
		n := min(len(rest), maxPiece-len(w.filling.data))
		w.filling.data, rest = append(w.filling.data, rest[:n]...), rest[n:]
		if len(w.filling.data) > sendFrom {
			if err := w.flush(); err != nil {
				return len(text) - len(rest) - n, err
			}
		}
	}
	return len(text), nil
}

func (w *responseWriter) Flush() { _ = w.FlushError() }

// FlushError, and the three methods after it, are for http.ResponseController.
func (w *responseWriter) FlushError() error {
	switch {
	case w.tunnel != nil:
		return http.ErrHijacked
	case w.finished:
		return errGone
	}
	w.WriteHeader(http.StatusOK)
	return w.flush()
}

func (w *responseWriter) EnableFullDuplex() error { return nil }

func (w *responseWriter) SetReadDeadline(at time.Time) error {
	w.call.body.deadline.set(at)
	return nil
}

func (w *responseWriter) SetWriteDeadline(at time.Time) error {
	w.deadline.set(at)
	return nil
}

func (w *responseWriter) flush() error {
	if w.err == nil {
		w.commitHead()
		if p := w.filling; p.head != nil || len(p.data) > 0 {
			return w.send()
		}
	}
	return w.err
}

// commitHead puts the head in the piece that is about to leave, unless it has left.
func (w *responseWriter) commitHead() {
	if !w.headSent {
		w.head.complete(w.filling.data)
		w.sent = w.head.Head
		w.filling.head = &w.sent
		w.headSent = true
		if w.head.Status == http.StatusSwitchingProtocols {
			w.call.body.reopen()
		}
	}
	if w.call.request.isHEAD {
		w.filling.data = w.filling.data[:0]
	}
}

// send hands the piece to the loop, once the one before it has been taken.
func (w *responseWriter) send() error {
	c, full := w.call, w.filling
	var next *piece
	switch {
	case w.err != nil:
	case c.ctx.Err() != nil:
		w.err = errGone
	case w.spare == nil:
		w.spare, next = make(chan *piece, 1), new(piece)
	default:
		next, w.err = await(c, w.spare, &w.deadline)
	}
	if w.err != nil {
		full.cleared()
		return w.err
	}
	w.filling = next.cleared()
	posted := c.runner.loop.Post(func() { c.deliver(full) })
	if !posted {
		w.err = errGone
	}
	return w.err
}

// finish ends the response after the handler, and reports whether the worker goes on.
func (w *responseWriter) finish(aborted, survives bool) bool {
	c := w.call
	if w.tunnel != nil {
		<-w.tunnel
	} else if !aborted {
		w.WriteHeader(http.StatusOK)
		aborted = !w.prepareEnd()
	}
	w.finished = true
	last := w.filling
	aborted = aborted || w.err != nil
	if aborted {
		last.cleared()
	}
	last.end = !aborted
	last.aborted = aborted
	last.returned = survives
	_ = c.body.Close()
	c.cancel()
	return c.runner.loop.Post(func() { c.deliver(last) }) && survives
}

// prepareEnd reports whether the body is as long as the head says.
func (w *responseWriter) prepareEnd() bool {
	h, isHEAD := &w.head, w.call.request.isHEAD
	trailers := w.trailers()
	if !w.headSent {
		hasTrailers := len(h.trailerNames) > 0 || len(trailers) > 0
		lengthKnown := !isHEAD || w.written > 0 // a handler may skip the body for HEAD
		if h.Length < 0 && !h.Bodiless() && !hasTrailers && lengthKnown {
			h.Length = w.written
		}
		h.Close = true
	}
	w.commitHead()
	if isHEAD || h.Bodiless() {
		return true
	}
	w.filling.trailers = trailers
	if h.Length > w.written {
		_ = w.send() // what there is still goes out, and then the client sees it cut
		return false
	}
	return true
}

func (w *responseWriter) trailers() (fields []message.Field) {
	for _, name := range w.head.trailerNames {
		fields = appendFields(fields, name, w.header[name])
	}
	for key, values := range w.header {
		if name, ok := strings.CutPrefix(key, http.TrailerPrefix); ok {
			fields = appendFields(fields, name, values)
		}
	}
	return slices.DeleteFunc(fields, func(f message.Field) bool { return !f.Kind.AllowedInTrailer() })
}
