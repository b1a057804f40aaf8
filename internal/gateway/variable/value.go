package variable

import (
	"bytes"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A Request is what variables are read from.
type Request struct {
	// Head has its forwarding headers, and is not yet stripped or rewritten.
	Head *message.Head
	// Client is the zero address if it is not known.
	Client netip.Addr
	// Paths belongs to the caller's loop.
	Paths *route.Scratch
}

// appendValue appends a variable as the request spells it.
func (p *part) appendValue(dst []byte, r Request) []byte {
	h := r.Head
	switch p.kind {
	case clientIP:
		if !r.Client.IsValid() {
			return append(dst, "unknown"...)
		}
		return r.Client.AppendTo(dst)
	case scheme:
		return append(dst, h.ForwardedScheme()...)
	case host:
		return message.AppendLower(dst, bytes.TrimRight(WithoutPort(h.Authority), "."))
	case method:
		return append(dst, h.Method...)
	case path:
		asked, _, _ := bytes.Cut(h.Target, []byte{'?'})
		return append(dst, asked...)
	case query:
		return append(dst, queryOf(h)...)
	case pathAndQuery:
		return append(dst, h.Target...)
	case requestID:
		return appendHeader(dst, h, "X-Request-Id")
	case param:
		return append(dst, r.Paths.ParamValue(p.param, h.Target)...)
	case header:
		return appendHeader(dst, h, p.text)
	case cookie:
		return append(dst, cookieOf(h, p.text)...)
	case literal, quoted:
	}
	return append(dst, p.text...)
}

// WithoutPort returns the host of an authority.
func WithoutPort(authority []byte) []byte {
	if colon := bytes.LastIndexByte(authority, ':'); colon > bytes.LastIndexByte(authority, ']') {
		return authority[:colon]
	}
	return authority
}

func queryOf(h *message.Head) []byte {
	_, asked, _ := bytes.Cut(h.Target, []byte{'?'})
	return asked
}

// appendHeader joins all lines of a name (RFC 9110 §5.3).
func appendHeader(dst []byte, h *message.Head, name string) []byte {
	switch {
	case message.EqualFold([]byte("Host"), name):
		return append(dst, h.Authority...)
	case message.EqualFold([]byte("Upgrade"), name):
		return append(dst, h.Upgrade...)
	}
	start := len(dst)
	for i := range h.Fields {
		f := &h.Fields[i]
		switch {
		case len(f.Value) == 0 || !message.EqualFold(f.Name, name):
			continue
		case len(dst) == start:
		case f.Kind == message.Cookie:
			dst = append(dst, "; "...)
		default:
			dst = append(dst, ", "...)
		}
		dst = append(dst, f.Value...)
	}
	return dst
}

// cookieOf returns the first cookie with a name.
func cookieOf(h *message.Head, name string) []byte {
	for i := range h.Fields {
		if h.Fields[i].Kind != message.Cookie {
			continue
		}
		for pair := range bytes.SplitSeq(h.Fields[i].Value, []byte{';'}) {
			left, value, _ := bytes.Cut(pair, []byte{'='})
			if string(message.TrimSpace(left)) == name {
				return message.TrimSpace(value)
			}
		}
	}
	return nil
}
