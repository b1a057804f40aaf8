package policy

import (
	"bytes"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// notSentToAuth are headers in which auth services look for the request in question, besides those of
// message.ClaimsOrigin, so that a client who set one would have another request judged. The rest would
// change how the service answers.
var notSentToAuth = newNameSet(
	"X-Original-Method", "X-Original-Uri", "X-Original-Url", "X-Rewrite-Url",
	"Host", "Content-Length", "Expect", "Trailer", "Content-Type", "Grpc-Timeout",
	"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since",
)

// A authRequest is what an auth service is asked about a request.
type authRequest struct {
	header http.Header
	// methods holds each that the server could take the request for. All need an approval.
	methods []string
	// configured holds, for each method, the headers that take the place of any with their names.
	configured map[string][]message.Field
	// logsIn says that the service may take all later questions on the connection for the same user's.
	logsIn bool
}

// newAuthRequest describes the request as it was routed, whatever a proxy passed on from the client. It
// fails if the service could judge another request than the server serves.
func (p *RequestContext) newAuthRequest() (q authRequest, ok bool) {
	h := p.head
	if h.Target[0] == '/' && p.local.paths.IsAmbiguous(h.Target) {
		return q, false
	}
	override, ok := p.local.paths.MethodOverride(h)
	if !ok || len(override) > 0 && !message.IsToken(override) {
		return q, false
	}
	for _, method := range [][]byte{override, bytes.ToUpper(h.Method)} {
		if len(method) > 0 && !bytes.Equal(method, h.Method) {
			q.methods = append(q.methods, string(method))
		}
	}
	q.methods = append(q.methods, string(h.Method))
	q.logsIn = message.LogsInConnection(h.Fields)

	client := "unknown" // without any, the service would judge the gateway's own address
	if p.client.IsValid() {
		client = p.client.String()
	}
	q.header = http.Header{"X-Forwarded-Uri": {plainTarget(h.Target)}, "X-Forwarded-For": {client}, "X-Forwarded-Proto": {h.ForwardedScheme()}}
	if len(h.Authority) > 0 {
		q.header.Set("X-Forwarded-Host", routedHost(h.Authority))
	}
	for _, f := range h.Fields {
		if !notSentToAuth.has(f.Name) && !message.ClaimsOrigin(f.Name) && !message.OverridesMethod(f.Name) {
			q.header.Add(string(f.Name), string(f.Value))
		}
	}
	return q, true
}

// routedHost is an authority without the case and final dot that routing ignores.
func routedHost(authority []byte) string {
	host, port := strings.ToLower(string(authority)), ""
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host, port = host[:colon], host[colon:]
	}
	return strings.TrimRight(host, ".") + port
}

// plainTarget decodes what a path never needs to escape (RFC 3986 §6.2.2.2), so that /%61dmin is judged
// as /admin. It leaves the tilde, which some clients escape and then sign.
func plainTarget(target []byte) string {
	path, _, _ := bytes.Cut(target, []byte{'?'})
	var plain []byte
	for i := 0; i < len(path); i++ {
		c := path[i]
		if c == '%' && i+2 < len(path) {
			decoded, err := hex.DecodeString(string(path[i+1 : i+3]))
			if err == nil && (message.IsAlphanumeric(decoded[0]) || bytes.ContainsAny(decoded, "-._")) {
				c = decoded[0]
				i += 2
			}
		}
		plain = append(plain, c)
	}
	return string(append(plain, target[len(path):]...))
}
