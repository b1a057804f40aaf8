package record

import (
	"bytes"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// MaxText is where a client's text is cut.
const MaxText = 1024

// requestText is the client's text in a record, end to end in one buffer.
type requestText struct {
	head                                  *message.Head // set until the text is copied from it
	bytes                                 []byte
	methodEnd, hostEnd, pathEnd, agentEnd uint16
}

func (t *requestText) set(limit int, method, host, path, agent, id []byte) {
	b := append(t.bytes[:0], cut(method, limit)...)
	t.methodEnd = uint16(len(b))
	b = append(b, cut(host, limit)...)
	t.hostEnd = uint16(len(b))
	b = append(b, cut(path, limit)...)
	t.pathEnd = uint16(len(b))
	b = append(b, cut(agent, limit)...)
	t.agentEnd = uint16(len(b))
	if len(id) > 0 {
		b = append(b, cut(id, limit)...)
	}
	t.bytes = b
}

func cut(text []byte, limit int) []byte { return text[:min(len(text), limit)] }

// NoteHead notes what was asked. Few records are ever shown, so it only keeps h, which must stay
// as it is until KeepText or Clear.
func (r *Request) NoteHead(h *message.Head, client netip.Addr) {
	r.text.head = h
	r.Client = client
	r.Version = h.Version
}

// Shows reports whether h is the noted head, and nothing has had the chance to change it.
func (r *Request) Shows(h *message.Head) bool { return r.text.head == h }

// KeepText copies what the record shows of its head, if it has not yet. The query and all headers but
// three stay out, since that is where credentials travel.
func (r *Request) KeepText() {
	if r.text.head != nil {
		r.copyHead()
	}
}

func (r *Request) copyHead() {
	h := r.text.head
	r.text.head = nil
	var agent, id, traceparent []byte
	traceparents := 0
	for i := range h.Fields {
		switch f := &h.Fields[i]; {
		case f.Kind != message.Other:
		case agent == nil && isNamed(f, "user-agent"):
			agent = f.Value
		case id == nil && isNamed(f, "x-request-id"):
			id = f.Value
		case isNamed(f, "traceparent"):
			traceparent = f.Value
			traceparents++
		}
	}
	r.text.set(MaxText, h.Method, h.Authority, pathOf(h), agent, id)
	if traceparents == 1 && r.TraceID == (TraceID{}) {
		parent, _ := ParseTraceparent(traceparent)
		r.TraceID = parent.TraceID
	}
}

func pathOf(h *message.Head) []byte {
	if query := bytes.IndexByte(h.Target, '?'); query >= 0 {
		return h.Target[:query]
	}
	return h.Target
}

// isNamed spares most fields a call, and the spelling of HTTP/2 the folding.
func isNamed(f *message.Field, name string) bool {
	return len(f.Name) == len(name) && (string(f.Name) == name || message.EqualFold(f.Name, name))
}

// SetID replaces the client's request ID with the route's.
func (r *Request) SetID(id []byte) {
	r.KeepText()
	r.text.bytes = append(r.text.bytes[:r.text.agentEnd], cut(id, MaxText)...)
}

// Method is the request's.
func (r *Request) Method() []byte {
	r.KeepText()
	return r.text.bytes[:r.text.methodEnd]
}

// Host is the request's authority.
func (r *Request) Host() []byte {
	r.KeepText()
	return r.text.bytes[r.text.methodEnd:r.text.hostEnd]
}

// Path is the request's target as the client sent it, without the query.
func (r *Request) Path() []byte {
	r.KeepText()
	return r.text.bytes[r.text.hostEnd:r.text.pathEnd]
}

// UserAgent may be empty.
func (r *Request) UserAgent() []byte {
	r.KeepText()
	return r.text.bytes[r.text.pathEnd:r.text.agentEnd]
}

// ID is the request's X-Request-Id, and may be empty.
func (r *Request) ID() []byte {
	r.KeepText()
	return r.text.bytes[r.text.agentEnd:]
}
