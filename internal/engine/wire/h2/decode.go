package h2

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/wire/hpack"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxExpandedSize bounds what a header block may decode to before it ends the connection, and not
// only its stream.
const maxExpandedSize = 16 * message.MaxHeadSize

// ErrTooLarge is the stream error of a head or trailers over message.MaxHeadSize.
var ErrTooLarge = &Error{EnhanceYourCalm, "the header fields are larger than 64 KiB"}

// The other stream errors of a malformed message (RFC 9113 §8.1.1).
var (
	errField      = &Error{ProtocolError, "a field has an invalid name or value"}
	errPseudo     = &Error{ProtocolError, "pseudo-header fields are missing, repeated or out of place"}
	errHopByHop   = &Error{ProtocolError, "a field is specific to HTTP/1.1 connections"}
	errHost       = &Error{ProtocolError, "the authority is missing, or the host field contradicts it"}
	errBadLength  = &Error{ProtocolError, "content-length is not one number"}
	errSwitching  = &Error{ProtocolError, "status 101 does not exist in HTTP/2"}
	errAsteriskOn = &Error{ProtocolError, "only OPTIONS may have the path *"}
)

// A Block is a decoded header block, to be read once as a request, a response or trailers. One Block
// may serve many connections in turn. What it returns is valid until the next Decode, and its text
// is read-only. Errors in reading it end only the stream.
type Block struct {
	list    hpack.List
	head    message.Head
	pseudo  [hpack.Illegal][]byte
	cookies []byte
	trimmed bool // a value had white space at an end
}

// Decode expands a HEADERS frame's payload. Every block must pass through it, wanted or not, to
// keep the table in step. An error ends the connection.
func (b *Block) Decode(table *hpack.Decoder, payload []byte) *Error {
	err := table.Decode(&b.list, payload, message.MaxHeadSize)
	switch {
	case err == nil && b.list.Size <= maxExpandedSize:
		return nil
	case b.list.Size > maxExpandedSize || errors.Is(err, hpack.ErrExpansion):
		return &Error{EnhanceYourCalm, hpack.ErrExpansion.Error()}
	}
	return &Error{CompressionError, err.Error()}
}

// Size counts the block as SETTINGS_MAX_HEADER_LIST_SIZE does.
func (b *Block) Size() int { return b.list.Size }

// Request reads the block as a request's head.
func (b *Block) Request() (*message.Head, *Error) {
	const usual = 1<<hpack.Method | 1<<hpack.Scheme | 1<<hpack.Path
	present, err := b.readHead()
	if err != nil {
		return nil, err
	}
	h := &b.head
	if b.trimmed && !carriesMetadata(h) {
		return nil, errField
	}
	h.Method = b.pseudo[hpack.Method]
	h.Authority = b.pseudo[hpack.Authority]
	h.Target = b.pseudo[hpack.Path]
	if string(h.Method) == "CONNECT" {
		if present != 1<<hpack.Method|1<<hpack.Authority {
			return nil, errPseudo
		}
	} else if present&^(1<<hpack.Authority) != usual {
		return nil, errPseudo
	}
	if string(h.Target) == "*" && string(h.Method) != "OPTIONS" {
		return nil, errAsteriskOn
	}
	return h, resolveAuthority(h)
}

// Refused returns what is valid of the method, authority and path of a request that cannot be served.
func (b *Block) Refused() *message.Head {
	h := &message.Head{Version: message.HTTP2}
	for i := range b.list.Fields {
		switch f := &b.list.Fields[i]; {
		case !f.WellFormed:
		case f.Role == hpack.Method:
			h.Method = f.Value
		case f.Role == hpack.Authority:
			h.Authority = f.Value
		case f.Role == hpack.Path:
			h.Target = f.Value
		}
	}
	return h
}

// carriesMetadata reports whether a request is a call in gRPC or gRPC-Web.
func carriesMetadata(h *message.Head) bool {
	contentType := message.Find(h.Fields, message.ContentType)
	return contentType != nil && bytes.HasPrefix(contentType.Value, []byte("application/grpc"))
}

// resolveAuthority lets a host field stand in for :authority, but never differ from it (§8.3.1).
func resolveAuthority(h *message.Head) *Error {
	hosts := 0
	for i := range h.Fields {
		f := &h.Fields[i]
		if f.Kind != message.Host {
			continue
		}
		if h.Authority == nil && message.IsAuthority(f.Value) {
			h.Authority = f.Value
		}
		hosts++
		if hosts > 1 || !message.EqualFold(f.Value, h.Authority) {
			return errHost
		}
	}
	if len(h.Authority) == 0 {
		return errHost
	}
	return nil
}

// Response reads the block as a response's head, interim or final.
func (b *Block) Response() (*message.Head, *Error) {
	present, err := b.readHead()
	if err != nil {
		return nil, err
	}
	if present != 1<<hpack.Status {
		return nil, errPseudo
	}
	status, _ := message.ParseDecimal(b.pseudo[hpack.Status])
	if status == 101 {
		return nil, errSwitching
	}
	b.head.Status = int(status)
	b.head.AcceptsTrailers = false
	return &b.head, nil
}

// Trailers reads the block as trailers, and leaves out those that may not be passed on.
func (b *Block) Trailers() ([]message.Field, *Error) {
	if b.list.Size > message.MaxHeadSize {
		return nil, ErrTooLarge
	}
	b.head.Fields = b.head.Fields[:0]
	for i := range b.list.Fields {
		f := &b.list.Fields[i]
		if !isEndToEnd(f) {
			if err := b.checkUnusual(f); err != nil {
				return nil, err
			}
		}
		if f.Kind.AllowedInTrailer() {
			b.head.Fields = append(b.head.Fields, f.Field)
		}
	}
	return b.head.Fields, nil
}

// readHead fills pseudo and the head's fields, and returns a bit for each Role that it met.
func (b *Block) readHead() (present uint, err *Error) {
	if b.list.Size > message.MaxHeadSize {
		return 0, ErrTooLarge
	}
	b.head.Clear()
	b.head.Version = message.HTTP2
	b.pseudo[hpack.Authority] = nil
	b.pseudo[hpack.Path] = nil
	b.cookies = b.cookies[:0]
	b.trimmed = false
	fields := b.list.Fields
	i := 0
	for ; i < len(fields) && fields[i].Role != hpack.Regular; i++ {
		f := &fields[i]
		if !f.WellFormed {
			return 0, named(errField, f)
		}
		b.pseudo[f.Role] = f.Value
		bit := uint(1) << f.Role
		if present&bit != 0 {
			return 0, errPseudo
		}
		present |= bit
	}
	cookie := -1
	for ; i < len(fields); i++ {
		f := &fields[i]
		if isEndToEnd(f) && f.Kind != message.ContentLength && f.Kind != message.Cookie {
			b.head.Fields = append(b.head.Fields, f.Field)
			continue
		}
		if err := b.addField(f, &cookie); err != nil {
			return 0, err
		}
	}
	return present, nil
}

// addField moves a field into the head. cookie is where the head has its cookie field, or -1.
func (b *Block) addField(f *hpack.Field, cookie *int) *Error {
	if !isEndToEnd(f) {
		if err := b.checkUnusual(f); err != nil {
			return err
		}
	}
	h := &b.head
	switch f.Kind {
	case message.ContentLength:
		n, ok := message.ParseDecimal(f.Value)
		if !ok || h.Length != message.UnknownLength {
			return errBadLength
		}
		h.Length = n
	case message.TE:
		h.AcceptsTrailers = true
	case message.Cookie:
		if *cookie >= 0 {
			b.joinCookie(&h.Fields[*cookie], f)
			return nil
		}
		*cookie = len(h.Fields)
	}
	if !f.Kind.HopByHop() {
		h.Fields = append(h.Fields, f.Field)
	}
	return nil
}

// joinCookie undoes the splitting of a cookie into crumbs (§8.2.3).
func (b *Block) joinCookie(cookie *message.Field, crumb *hpack.Field) {
	if len(crumb.Value) == 0 {
		return
	}
	if len(b.cookies) == 0 {
		b.cookies = append(b.cookies, cookie.Value...)
	}
	if len(b.cookies) > 0 {
		b.cookies = append(b.cookies, "; "...)
	}
	b.cookies = append(b.cookies, crumb.Value...)
	cookie.Value = b.cookies
	cookie.Sensitive = cookie.Sensitive || crumb.Sensitive
}

// escapeEnds percent-encodes white space at the ends of a value, which HTTP/2 does not allow there.
func escapeEnds(value []byte) []byte {
	escaped := make([]byte, 0, len(value)+4)
	for i, c := range value {
		if (i == 0 || i == len(value)-1) && (c == ' ' || c == '\t') {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return escaped
}

// named adds a field's name to an error, and never its value.
func named(err *Error, f *hpack.Field) *Error {
	return &Error{err.Code, fmt.Sprintf("header %.64q: %s", f.Name, err.Reason)}
}

// isEndToEnd reports whether f is a valid field that a proxy passes on, as nearly all are.
func isEndToEnd(f *hpack.Field) bool {
	return f.WellFormed && f.Role == hpack.Regular && !f.Kind.HopByHop()
}

// checkUnusual refuses a field that is not isEndToEnd, unless it is allowed or its value can be mended.
func (b *Block) checkUnusual(f *hpack.Field) *Error {
	switch {
	case f.Role == hpack.Regular && f.WellFormed:
	case f.Role != hpack.Regular && f.Role != hpack.Illegal:
		return errPseudo
	case f.Role == hpack.Illegal || !message.IsValue(f.Value):
		return named(errField, f)
	case string(f.Name) == "grpc-message":
		// gRPC servers leave the spaces around an error's text unescaped. The status must survive that.
		f.Value = escapeEnds(f.Value)
		return nil
	default:
		// gRPC's libraries send metadata as they are given it, and its protocol lets a recipient trim it.
		f.Value = message.TrimSpace(f.Value)
		b.trimmed = true
	}
	switch f.Kind { // §8.2.2
	case message.Connection, message.KeepAlive, message.ProxyConnection, message.TransferEncoding, message.Upgrade:
		return named(errHopByHop, f)
	case message.TE:
		if string(f.Value) != "trailers" && !message.EqualFold(f.Value, "trailers") {
			return named(errHopByHop, f)
		}
	}
	return nil
}
