package proxy

import (
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/upstream"
)

// hash is the request's place under the Hash rule. One that lacks the key goes by its client's
// address, so that all such do not land on one server.
func (x *exchange) hash(key *config.Key, client netip.Addr) uint64 {
	if text := config.FindKey(*key, &x.head); len(text) > 0 {
		return upstream.HashKey(text)
	}
	address := client.As16()
	return upstream.HashKey(address[:])
}
