package cache

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
)

const acceptEncoding = "Accept-Encoding"

// A query is a request as the store is asked about it.
type query struct {
	key  store.Key
	asks rules.Request
	// plain says that the route must not compress the response.
	plain bool
	// fields are the request's headers as the server gets them, which is what its Vary speaks of.
	fields []message.Field
	// context is what the server learns of the client besides the URL, and may act on without naming it in Vary.
	// It leads every variant.
	context []byte
	// vary is that of the last variant that did not match, and varied says that there was one.
	vary   []byte
	varied bool

	// The rest is room.
	edited  message.Head
	text    []byte
	variant []byte
}

// describe makes the loop's query that of a request, but for its key's route. h is its head as it reached the cache.
func (w *wrapper) describe(r *backend.Request, h *message.Head) *query {
	q := &w.local.query
	q.key.Secure = h.ForwardedScheme() == "https"
	q.key.URL = appendURL(q.key.URL[:0], q.key.Secure, h.Authority, h.Target)
	q.context = q.context[:0]
	q.varied = false
	q.plain = false
	q.fields = h.Fields
	if len(w.replaced)+len(w.headers) > 0 || w.compresses {
		w.applyEdits(q, h)
	} else {
		q.asks = rules.ParseRequest(h)
	}
	q.addForwarding(h.Authority)
	if hasCertificate(r) {
		q.addContext([]byte("certificate"), nil)
	}
	if len(w.headers) > 0 || w.target != nil || w.host != nil {
		w.addVariables(q, variable.Request{Head: h, Client: r.Client, Paths: &w.local.paths})
	}
	return q
}

func hasCertificate(r *backend.Request) bool {
	return r.Peer.TLS != nil && len(r.Peer.TLS.PeerCertificates) > 0
}

// appendURL leaves out the scheme's own port, so that a purge finds the URL under the other scheme too.
func appendURL(dst []byte, secure bool, authority, target []byte) []byte {
	usualPort := ":80"
	if secure {
		usualPort = ":443"
	}
	return append(message.AppendLower(dst, bytes.TrimSuffix(authority, []byte(usualPort))), target...)
}

// applyEdits leaves out the headers that the server will not see. A route that removes Cookie caches as if none came.
func (w *wrapper) applyEdits(q *query, h *message.Head) {
	fields := q.edited.Fields[:0]
	for _, f := range h.Fields {
		if !slices.ContainsFunc(w.replaced, func(name string) bool { return message.Alike(f.Name, name) }) {
			fields = append(fields, f)
		}
	}
	q.edited = *h
	q.edited.Fields = fields
	q.asks = rules.ParseRequest(&q.edited)
	// Ranges count in the server's bytes, and no two compressions of them need be the same.
	q.plain = w.compresses && (q.asks.Range || forbidsTransform(h.Fields))
	if q.plain {
		q.edited.Fields = withoutAcceptEncoding(fields)
	}
	q.fields = q.edited.Fields
}

func withoutAcceptEncoding(fields []message.Field) []message.Field {
	return slices.DeleteFunc(fields, func(f message.Field) bool { return message.EqualFold(f.Name, acceptEncoding) })
}

func forbidsTransform(fields []message.Field) bool {
	for i := range fields {
		if !message.EqualFold(fields[i].Name, "Cache-Control") {
			continue
		}
		for directive := range message.Members(fields[i].Value) {
			if message.EqualFold(directive, "no-transform") {
				return true
			}
		}
	}
	return false
}

// addContext ends each text with a byte that no header may hold.
func (q *query) addContext(name, value []byte) {
	const end = 3
	q.context = append(message.AppendLower(q.context, name), end)
	q.context = append(append(q.context, value...), end)
}

// addForwarding adds what a trusted proxy says of the request, where that is more than the key says.
func (q *query) addForwarding(authority []byte) {
	for i := range q.fields {
		switch f := &q.fields[i]; f.Kind {
		case message.XForwardedHost:
			if !bytes.Equal(f.Value, authority) {
				q.addContext(f.Name, f.Value)
			}
		case message.XForwardedProto:
			if q.key.Secure && string(f.Value) != "https" || !q.key.Secure && string(f.Value) != "http" {
				q.addContext(f.Name, f.Value)
			}
		case message.Forwarded:
			q.addForwarded(f)
		case message.Other:
			if message.OnlyFromProxies(f.Name) && !namesAddress(f.Name) || namesOriginalRequest(f.Name) {
				q.addContext(f.Name, f.Value)
			}
		}
	}
}

// namesOriginalRequest knows the forwarding headers that reach the server from any client.
func namesOriginalRequest(name []byte) bool {
	return message.Alike(name, "X-Original-URI") || message.Alike(name, "X-Original-Method")
}

// addForwarded leaves out the addresses (RFC 7239 §5). It splits inside quotes too, as careless servers do.
func (q *query) addForwarded(f *message.Field) {
	for element := range message.Members(f.Value) {
		for pair := range bytes.SplitSeq(element, []byte{';'}) {
			name, _, _ := bytes.Cut(message.TrimSpace(pair), []byte{'='})
			if !message.EqualFold(name, "for") && !message.EqualFold(name, "by") {
				q.addContext(f.Name, pair)
			}
		}
	}
}

var addressEndings = []string{"-IP", "IPv4", "IPv6", "-For", "-By", "-Addr", "-Address", "ClientIP", "SocketIP", "Real-Port", "Client-Port"}

// namesAddress reports whether a forwarding header holds the client's address. With that in the key no two clients
// would share a response, so a server that answers by it must say so in Vary.
func namesAddress(name []byte) bool {
	return slices.ContainsFunc(addressEndings, func(ending string) bool {
		return len(name) >= len(ending) && message.Alike(name[len(name)-len(ending):], ending)
	})
}

// addVariables adds what the route makes of the request.
func (w *wrapper) addVariables(q *query, asked variable.Request) {
	q.text = q.text[:0]
	for _, header := range w.headers {
		var f message.Field
		f, q.text = header.Expand(q.text, asked)
		if len(f.Value) == 0 {
			continue
		}
		q.edited.Fields = append(q.edited.Fields, f)
		q.fields = q.edited.Fields
		if header.keyed {
			q.addContext(f.Name, f.Value)
		}
	}
	// A value that does not fit its place matches nothing that is stored, and the rewrite then refuses it.
	fits := true
	start := len(q.text)
	if w.host != nil {
		q.text, fits = w.host.Append(q.text, asked)
	}
	if w.target != nil && fits {
		q.text, fits = w.target.Append(q.text, asked)
	}
	if !fits {
		q.addContext([]byte("unfit"), nil)
	}
	if len(q.text) > start {
		q.addContext([]byte("rewrite"), q.text[start:])
	}
}

// variantFor is valid until the next call.
func (q *query) variantFor(vary []byte) []byte {
	q.variant = append(q.variant[:0], q.context...)
	if len(vary) > 0 {
		q.variant = rules.AppendVariant(q.variant, vary, q.fields)
	}
	return q.variant
}

// matches reports whether a stored response is for this request.
func (q *query) matches(vary, variant []byte) bool {
	if bytes.Equal(q.variantFor(vary), variant) {
		return true
	}
	q.vary = append(q.vary[:0], vary...)
	q.varied = true
	return false
}

// flightKey names the requests that are likely to get the same response. Those with cookies or credentials go apart,
// so that their private responses do not keep the others from collapsing.
func (q *query) flightKey(vary []byte) []byte {
	variant := q.variantFor(vary)
	var flags byte
	if q.key.Secure {
		flags |= 1
	}
	if q.asks.Personal() {
		flags |= 2
	}
	key := make([]byte, 0, 10+len(q.key.URL)+len(variant))
	key = append(binary.LittleEndian.AppendUint64(key, q.key.Route), flags)
	return append(append(append(key, q.key.URL...), ' '), variant...)
}
