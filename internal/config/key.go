package config

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// FindKey finds the key in a request's head, or returns nil.
func FindKey(k Key, h *message.Head) []byte {
	path, query, _ := bytes.Cut(h.Target, []byte{'?'})
	switch k.From {
	case FromPath:
		return path
	case FromQuery:
		return pairValue(query, '&', k.Name)
	}
	for i := range h.Fields {
		f := &h.Fields[i]
		if k.From == FromHeader && message.EqualFold(f.Name, k.Name) {
			return f.Value
		}
		if k.From == FromCookie && f.Kind == message.Cookie {
			if value := pairValue(f.Value, ';', k.Name); value != nil {
				return value
			}
		}
	}
	if k.From == FromHeader && message.EqualFold([]byte("host"), k.Name) { // HTTP/2 has no such field
		return h.Authority
	}
	return nil
}

// pairValue finds name=value in a list.
func pairValue(list []byte, separator byte, name string) []byte {
	for len(list) > 0 {
		var pair []byte
		pair, list, _ = bytes.Cut(list, []byte{separator})
		if left, value, _ := bytes.Cut(message.TrimSpace(pair), []byte{'='}); string(left) == name {
			return value
		}
	}
	return nil
}

// checkSpreads refuses the keys that only a rate limit can go by.
func (k Key) checkSpreads(r *report, at place, key string) {
	if k.From == FromRoute || k.From == FromAPIKey {
		r.addf(at.key(key), "%s is for rate limits; %s takes client_ip, path, header:NAME, cookie:NAME or query:NAME", keySources[k.From], key)
	}
}
