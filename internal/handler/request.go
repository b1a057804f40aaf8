package handler

import (
	"bytes"
	"io"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
	"sync"

	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A requestHead is a head as one string, which is all that the loop spends on it. The request's
// strings are cut from that on the worker.
type requestHead struct {
	lines   string // method, authority, target, then each name and value; each ends in LF
	fields  int
	version message.Version
	length  int64

	hasBody, isHEAD, offersUpgrade bool
}

func (r *requestHead) keep(h *message.Head, hasBody bool) {
	const restored = "Connection\nUpgrade\nUpgrade\n\nTe\ntrailers\n"
	var text strings.Builder
	text.Grow(h.Size() + 2*len(h.Fields) + 3 + len(restored))
	line := func(b []byte) {
		text.Write(b)
		text.WriteByte('\n')
	}
	line(h.Method)
	line(h.Authority)
	line(h.Target)
	for i := range h.Fields {
		if f := &h.Fields[i]; f.Kind != message.Host {
			line(f.Name)
			line(f.Value)
		}
	}
	if len(h.Upgrade) > 0 {
		text.WriteString("Connection\nUpgrade\nUpgrade\n")
		line(h.Upgrade)
	}
	if h.AcceptsTrailers {
		text.WriteString("Te\ntrailers\n")
	}
	*r = requestHead{text.String(), len(h.Fields) + 3, h.Version, h.Length, hasBody, h.IsHEAD(), len(h.Upgrade) > 0}
}

func (c *call) newRequest() (*http.Request, error) {
	h := &c.request
	rest := h.lines
	next := func() (line string) {
		line, rest, _ = strings.Cut(rest, "\n")
		return line
	}
	r := http.Request{
		Method: next(), Host: next(), RequestURI: next(), Header: make(http.Header, h.fields),
		RemoteAddr: c.peer.Address.String(), TLS: c.peer.TLS, Body: http.NoBody,
	}
	var err error
	if r.URL, err = url.ParseRequestURI(r.RequestURI); err != nil {
		return nil, err
	}
	switch h.version {
	case message.HTTP2:
		r.Proto, r.ProtoMajor = "HTTP/2.0", 2
	case message.HTTP10:
		r.Proto, r.ProtoMajor = "HTTP/1.0", 1
	default:
		r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/1.1", 1, 1
	}
	for values := make([]string, h.fields); rest != ""; values = values[1:] {
		name := textproto.CanonicalMIMEHeaderKey(next())
		if values[0] = next(); r.Header[name] == nil {
			r.Header[name] = values[:1:1]
		} else {
			r.Header[name] = append(r.Header[name], values[0])
		}
	}
	request := r.WithContext(c.ctx)
	if h.hasBody {
		c.attachBody(request)
	}
	return request, nil
}

func (c *call) attachBody(r *http.Request) {
	r.Body, r.ContentLength, c.body.request = &c.body, c.request.length, r
	c.body.awaitsContinue = strings.EqualFold(r.Header.Get("Expect"), "100-continue")
	if r.ContentLength < 0 && r.ProtoMajor == 1 {
		r.TransferEncoding = []string{"chunked"}
	}
	for _, name := range announced(r.Header) {
		if r.Trailer == nil {
			r.Trailer = http.Header{}
		}
		r.Trailer[name] = nil
	}
	delete(r.Header, "Trailer")
}

// announced lists the names in a Trailer field.
func announced(header http.Header) (names []string) {
	for _, value := range header["Trailer"] {
		for name := range message.Members([]byte(value)) {
			names = append(names, textproto.CanonicalMIMEHeaderKey(string(name)))
		}
	}
	return names
}

// A body is a request's, written by the loop and read by the handler.
type body struct {
	call     *call
	request  *http.Request
	deadline deadline

	mu       sync.Mutex
	arrived  chan struct{} // made by a reader that must wait
	buffer   bytes.Buffer
	trailers []message.Field

	ended, full, closed, awaitsContinue bool
}

func (b *body) add(p []byte, trailers []message.Field, end bool) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.buffer.Write(p)
	}
	b.trailers, b.ended, b.full = trailers, end, b.buffer.Len() >= loop.HighWater
	b.wake()
	return !b.full
}

func (b *body) wake() {
	if b.arrived != nil {
		close(b.arrived)
		b.arrived = nil
	}
}

func (b *body) Read(p []byte) (int, error) {
	for {
		n, arrived, err := b.take(p)
		if arrived == nil {
			return n, err
		}
		if _, err := await(b.call, arrived, &b.deadline); err != nil {
			return 0, err
		}
	}
}

// take reads what there is, or returns a channel that closes when there is more.
func (b *body) take(p []byte) (n int, arrived chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.awaitsContinue {
		b.awaitsContinue = false
		b.call.runner.loop.Post(b.call.sendContinue)
	}
	switch {
	case b.closed:
		return 0, nil, http.ErrBodyReadAfterClose
	case b.buffer.Len() > 0 || len(p) == 0:
		n, _ = b.buffer.Read(p)
		b.makeRoom()
		return n, nil, nil
	case b.ended:
		b.copyTrailers()
		return 0, nil, io.EOF
	case b.arrived == nil:
		b.arrived = make(chan struct{})
	}
	return 0, b.arrived, nil
}

func (b *body) makeRoom() {
	if b.full && b.buffer.Len() < loop.HighWater/2 {
		b.full = false
		b.call.runner.loop.Post(b.call.resumeRequest)
	}
}

func (b *body) copyTrailers() {
	for _, f := range b.trailers {
		if b.request.Trailer == nil {
			b.request.Trailer = http.Header{}
		}
		b.request.Trailer.Add(string(f.Name), string(f.Value))
	}
	b.trailers = nil
}

func (b *body) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.buffer = true, bytes.Buffer{}
	b.makeRoom()
	b.wake()
	return nil
}

// reopen makes the body the input of a tunnel.
func (b *body) reopen() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended, b.closed = false, false
}

func (c *call) sendContinue() {
	if c.origin != nil && !c.replying {
		c.origin.Head(&message.Head{Status: http.StatusContinue, Length: message.UnknownLength}, false)
	}
}
