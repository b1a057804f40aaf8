package message

import (
	"slices"
	"time"
)

// MaxHeadSize bounds a head, and a block of trailers, in bytes.
const MaxHeadSize = 64 << 10

// UnknownLength is the Length of a message that declared none.
const UnknownLength = -1

// A Version is the protocol that a message arrived in.
type Version uint8

// The versions of HTTP.
const (
	HTTP11 Version = iota
	HTTP10
	HTTP2
)

// String is the version as a request line spells it.
func (v Version) String() string { return versionNames[v] }

var versionNames = [...]string{HTTP11: "HTTP/1.1", HTTP10: "HTTP/1.0", HTTP2: "HTTP/2"}

// A Head is all of a request or response that comes before its body.
//
// Decoders leave no hop-by-hop field in Fields: what those said is in Upgrade, AcceptsTrailers and
// Close. A Host or Content-Length field only keeps its position and spelling. Encoders write its value
// from Authority and Length, and add the field if it is absent, so a head cannot contradict its
// own framing.
type Head struct {
	Method    []byte
	Authority []byte // host and optional port
	Target    []byte // path and query, or "*"; empty in a CONNECT request

	Status int // 0 in a request
	Reason []byte

	Fields []Field

	// Length is the declared Content-Length, or UnknownLength. A response to HEAD, or a 304, may declare
	// one and have no body.
	Length int64
	// Upgrade lists the protocols that a request offers, or names the one that a 101 response chose.
	Upgrade []byte

	// KeepAlive is how long the sender keeps an idle connection, by its Keep-Alive field, or 0 if it does not say.
	KeepAlive time.Duration

	Version         Version
	AcceptsTrailers bool // the request said "TE: trailers"
	Close           bool // the sender reads nothing more after this exchange's response
	// Constant promises that this very Head never changes, and comes from its connection's only user. An
	// encoder may then reuse what it made of it, and compress its secrets.
	Constant bool
}

// Clear empties h and keeps its room for fields.
func (h *Head) Clear() { *h = Head{Fields: h.Fields[:0], Length: UnknownLength} }

// Interim reports whether another response follows this one. A 101 is final: a tunnel follows it.
func (h *Head) Interim() bool { return h.Status >= 100 && h.Status < 200 && h.Status != 101 }

// Bodiless reports whether a response's status rules out a body (RFC 9110 §6.4.1).
func (h *Head) Bodiless() bool { return h.Status < 200 || h.Status == 204 || h.Status == 304 }

// IsHEAD reports whether the request asks for a response without its body.
func (h *Head) IsHEAD() bool { return string(h.Method) == "HEAD" }

// Idempotent reports whether the request may be sent twice (RFC 9110 §9.2.2).
func (h *Head) Idempotent() bool {
	switch string(h.Method) {
	case "GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE":
		return true
	}
	return false
}

// Size is the number of bytes of text in h.
func (h *Head) Size() int {
	n := len(h.Method) + len(h.Authority) + len(h.Target) + len(h.Reason) + len(h.Upgrade)
	for i := range h.Fields {
		n += len(h.Fields[i].Name) + len(h.Fields[i].Value)
	}
	return n
}

// CopyFrom makes h a copy of src whose text is appended to store, and returns the longer store.
func (h *Head) CopyFrom(src *Head, store []byte) []byte {
	size := src.Size()
	store = slices.Grow(store, size)
	used := len(store)
	store = store[:used+size]
	keep := func(text []byte) []byte {
		start := used
		used += len(text)
		kept := store[start:used:used]
		copy(kept, text)
		return kept
	}
	fields := h.Fields[:0]
	fields = append(fields, src.Fields...)
	reason, upgrade := src.Reason, src.Upgrade
	*h = *src
	h.Constant = false
	h.Fields = fields
	h.Method = keep(h.Method)
	h.Authority = keep(h.Authority)
	h.Target = keep(h.Target)
	h.Reason, h.Upgrade = nil, nil
	if len(reason)+len(upgrade) > 0 {
		h.Reason, h.Upgrade = keep(reason), keep(upgrade)
	}
	for i := range fields {
		f := &fields[i]
		f.Name = keep(f.Name)
		f.Value = keep(f.Value)
	}
	return store
}

// CloneFields returns a copy of fields that owns its text.
func CloneFields(fields []Field) []Field {
	var clone Head
	clone.CopyFrom(&Head{Fields: fields}, nil)
	return clone.Fields
}
