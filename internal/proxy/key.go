package proxy

import (
	"bytes"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// hash is the request's place under the Hash rule. One that lacks the key goes by its client's
// address, so that all such do not land on one server.
func (x *exchange) hash(key *config.Key, client netip.Addr) uint64 {
	if text := keyText(&x.head, key); len(text) > 0 {
		return upstream.HashKey(text)
	}
	address := client.As16()
	return upstream.HashKey(address[:])
}

// keyText finds a key in a request's head, or returns nil.
func keyText(h *message.Head, key *config.Key) []byte {
	path, query, _ := bytes.Cut(h.Target, []byte{'?'})
	switch key.From {
	case config.FromPath:
		return path
	case config.FromQuery:
		return pairValue(query, '&', key.Name)
	}
	for i := range h.Fields {
		f := &h.Fields[i]
		if key.From == config.FromHeader && message.EqualFold(f.Name, key.Name) {
			return f.Value
		}
		if key.From == config.FromCookie && f.Kind == message.Cookie {
			if value := pairValue(f.Value, ';', key.Name); value != nil {
				return value
			}
		}
	}
	if key.From == config.FromHeader && message.EqualFold([]byte("host"), key.Name) { // HTTP/2 has no such field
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
