package handler

import (
	"net/http"
	"net/textproto"
	"net/url"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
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
	r.URL, err = url.ParseRequestURI(r.RequestURI)
	if err != nil {
		return nil, err
	}
	switch h.version {
	case message.HTTP2:
		r.Proto, r.ProtoMajor = "HTTP/2.0", 2
	case message.HTTP10:
		r.Proto, r.ProtoMajor = "HTTP/1.0", 1
	default:
		r.Proto = "HTTP/1.1"
		r.ProtoMajor = 1
		r.ProtoMinor = 1
	}
	for values := make([]string, h.fields); rest != ""; values = values[1:] {
		name := textproto.CanonicalMIMEHeaderKey(next())
		values[0] = next()
		if r.Header[name] == nil {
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
	r.Body = &c.body
	r.ContentLength = c.request.length
	c.body.request = r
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
