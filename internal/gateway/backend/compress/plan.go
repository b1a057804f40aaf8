// Package compress encodes responses with gzip or zstd, beside the loop.
package compress

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

var usualTypes = []string{
	"text/*", "*/*+json", "*/*+xml", "application/json", "application/x-ndjson", "application/javascript",
	"application/x-javascript", "application/xml", "application/yaml", "application/wasm", "font/ttf", "font/otf",
}

// eventStream is compressed only by name: such a response would keep an encoder for hours.
const eventStream = "text/event-stream"

// Vary marks a response whose coding depends on the request.
var Vary = message.NewField("Vary", "Accept-Encoding")

// A Plan says which responses of a route are compressed. All loops may share it.
type Plan struct {
	codings []*coding
	types   []typePattern
	minSize int64
}

// A typePattern is a media type whose kind is empty for any, and whose subtype may be only an ending.
type typePattern struct {
	kind, subtype string
	wildcard      bool
}

// NewPlan compiles settings that are valid and have their defaults filled in.
func NewPlan(c *config.Compress) *Plan {
	p := &Plan{minSize: int64(c.MinSize), codings: []*coding{zstdCoding, gzipCoding}}
	if len(c.Encodings) > 0 {
		p.codings = nil
		for _, name := range c.Encodings {
			p.codings = append(p.codings, map[config.Encoding]*coding{config.Zstd: zstdCoding, config.Gzip: gzipCoding}[name])
		}
	}
	types := c.Types
	if len(types) == 0 {
		types = usualTypes
	}
	for _, name := range types {
		kind, subtype, _ := strings.Cut(name, "/")
		subtype, wildcard := strings.CutPrefix(subtype, "*")
		p.types = append(p.types, typePattern{strings.TrimPrefix(kind, "*"), subtype, wildcard})
	}
	return p
}

// An offer is what a request says about the coding of its response.
type offer struct {
	coding *coding // nil if the client takes none of ours
	isHEAD bool
	held   []byte // its If-None-Match, valid until the reply begins
}

// negotiate reads a request (RFC 9110 §12.5.3).
func (p *Plan) negotiate(request *message.Head) offer {
	o := offer{isHEAD: request.IsHEAD()}
	if lists(request.Fields, "cache-control", "no-transform") {
		return o
	}
	wildcard := WeightOf(request.Fields, "*", 0)
	best := max(WeightOf(request.Fields, "identity", wildcard)-1, 0) // a tie goes to compression
	for _, c := range p.codings {
		if weight := WeightOf(request.Fields, c.name, wildcard); weight > best {
			o.coding, best = c, weight
		}
	}
	if f := message.Named(request.Fields, "if-none-match"); f != nil {
		o.held = f.Value
	}
	return o
}

// WeightOf is the weight, in thousandths, that Accept-Encoding gives a name.
func WeightOf(fields []message.Field, name string, otherwise int) int {
	for i := range fields {
		if !message.EqualFold(fields[i].Name, "accept-encoding") {
			continue
		}
		for member := range message.Members(fields[i].Value) {
			if coding, parameter, _ := bytes.Cut(member, []byte{';'}); message.EqualFold(message.TrimSpace(coding), name) {
				return parseWeight(message.TrimSpace(parameter))
			}
		}
	}
	return otherwise
}

// parseWeight takes what it cannot read for a refusal, since a plain response is always understood.
func parseWeight(parameter []byte) int {
	if len(parameter) == 0 {
		return 1000
	}
	name, value, _ := bytes.Cut(parameter, []byte{'='})
	whole, fraction, _ := bytes.Cut(value, []byte{'.'})
	if !message.EqualFold(name, "q") || len(whole) != 1 || len(fraction) > 3 {
		return 0
	}
	digits := [4]byte{whole[0], '0', '0', '0'}
	copy(digits[1:], fraction)
	if weight, ok := message.ParseDecimal(digits[:]); ok && weight <= 1000 {
		return int(weight)
	}
	return 0
}

// lists reports whether any field of a name has a member.
func lists(fields []message.Field, name, member string) bool {
	for i := range fields {
		if message.EqualFold(fields[i].Name, name) {
			for m := range message.Members(fields[i].Value) {
				if message.EqualFold(m, member) {
					return true
				}
			}
		}
	}
	return false
}

// varies reports whether a response would be compressed for a client that asked, or stands for one that would.
func (p *Plan) varies(h *message.Head) bool {
	switch f := message.Find(h.Fields, message.ContentType); {
	case h.Status < 200, h.Status == http.StatusNoContent, h.Status == http.StatusResetContent,
		message.Named(h.Fields, "content-encoding") != nil, lists(h.Fields, "cache-control", "no-transform"):
		return false
	case f == nil:
		return h.Status == http.StatusNotModified
	case h.Status == http.StatusOK && h.Length != message.UnknownLength && h.Length < p.minSize:
		return false
	default:
		return p.suits(f.Value)
	}
}

func (p *Plan) suits(contentType []byte) bool {
	name, _, _ := bytes.Cut(contentType, []byte{';'})
	name = message.TrimSpace(name)
	kind, subtype, _ := bytes.Cut(name, []byte{'/'})
	if bytes.HasPrefix(subtype, []byte("grpc")) { // gRPC and gRPC-Web compress each message themselves
		return false
	}
	return slices.ContainsFunc(p.types, func(t typePattern) bool {
		ending := subtype
		if t.wildcard && !message.EqualFold(name, eventStream) {
			ending = subtype[max(len(subtype)-len(t.subtype), 0):]
		}
		return (t.kind == "" || message.EqualFold(kind, t.kind)) && message.EqualFold(ending, t.subtype)
	})
}

// choose marks a final response as depending on the offer, and returns the coding for its body, or nil.
func (p *Plan) choose(o offer, h *message.Head, end bool) *coding {
	if !p.varies(h) {
		return nil
	}
	if !lists(h.Fields, "vary", "accept-encoding") && !lists(h.Fields, "vary", "*") {
		h.Fields = append(h.Fields, Vary)
	}
	switch {
	case h.Status == http.StatusNotModified:
		if o.coding != nil {
			nameHeldCopy(h, o.held)
		}
	case h.Status == http.StatusPartialContent, message.Named(h.Fields, "content-range") != nil:
	case end && !o.isHEAD, h.Length != message.UnknownLength && h.Length < p.minSize:
	default:
		return o.coding
	}
	return nil
}

// describe makes a head true of the encoded body.
func (c *coding) describe(h *message.Head) {
	h.Fields, h.Length = append(slices.DeleteFunc(h.Fields, describesPlainBytes), c.field), message.UnknownLength
	if f := message.Named(h.Fields, "etag"); f != nil {
		f.Value = marked(f.Value)
	}
}

func describesPlainBytes(f message.Field) bool {
	return slices.ContainsFunc([]string{"content-length", "accept-ranges", "content-md5", "digest", "content-digest", "repr-digest"},
		func(name string) bool { return message.EqualFold(f.Name, name) })
}
