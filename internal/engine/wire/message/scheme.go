package message

import "bytes"

// ForwardedScheme is "http" or "https", by a request's X-Forwarded-Proto. Once the gateway has set that,
// it is what the client used, which a trusted proxy may have had to say.
func (h *Head) ForwardedScheme() string {
	if f := Find(h.Fields, XForwardedProto); f != nil {
		first, _, _ := bytes.Cut(f.Value, []byte{','})
		first = TrimSpace(first)
		if EqualFold(first, "https") || EqualFold(first, "wss") {
			return "https"
		}
	}
	return "http"
}
