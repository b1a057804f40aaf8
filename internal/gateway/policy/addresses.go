package policy

import (
	"net/netip"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func addressGuard(allow, deny []netip.Prefix) step {
	allowed, denied := newAddressSet(allow), newAddressSet(deny)
	return func(p *RequestContext) Verdict {
		if !p.client.IsValid() || denied.has(p.client) || len(allow) > 0 && !allowed.has(p.client) {
			return Verdict{Cause: message.Forbidden, Err: errAddress}
		}
		return Verdict{}
	}
}

// An addressSet holds ranges in order, none inside another, so a long list costs a binary search.
type addressSet []netip.Prefix

func newAddressSet(prefixes []netip.Prefix) (s addressSet) {
	sorted := make([]netip.Prefix, len(prefixes))
	for i, p := range prefixes {
		sorted[i] = p.Masked()
	}
	slices.SortFunc(sorted, netip.Prefix.Compare)
	for _, p := range sorted {
		if len(s) == 0 || !s[len(s)-1].Contains(p.Addr()) {
			s = append(s, p)
		}
	}
	return s
}

func (s addressSet) has(ip netip.Addr) bool {
	i, found := slices.BinarySearchFunc(s, ip, func(p netip.Prefix, ip netip.Addr) int { return p.Addr().Compare(ip) })
	return found || i > 0 && s[i-1].Contains(ip)
}
