package nginx

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// A clientIPSource is how the realip module finds the client's address. The gateway has one for all routes.
type clientIPSource struct {
	// header is in lower case. It is empty if the address is the connection's.
	header  string
	proxies []string
}

const (
	forwardedFor  = "x-forwarded-for"
	proxyProtocol = "proxy_protocol"
)

func (c clientIPSource) trustedProxies() []string {
	if c.header != forwardedFor {
		return nil
	}
	return c.proxies
}

func (c clientIPSource) balancers() []string {
	if c.header != proxyProtocol {
		return nil
	}
	return c.proxies
}

func (c clientIPSource) equal(other clientIPSource) bool {
	return c.header == other.header && slices.Equal(c.proxies, other.proxies)
}

func (t *translator) clientIPSourceOf(s *scope) (source clientIPSource) {
	for _, d := range s.all("set_real_ip_from") {
		if prefix, ok := parseRange(d.Args[0]); ok {
			source.proxies = append(source.proxies, formatRange(prefix))
		} else {
			t.lose(d, "trusted_proxies takes addresses and ranges")
		}
	}
	if source.proxies != nil {
		source.header = strings.ToLower(s.value("real_ip_header", "X-Real-IP"))
	}
	return source
}

// readClientIPSource takes the first server's that the gateway can follow.
func (t *translator) readClientIPSource() clientIPSource {
	for _, s := range t.servers {
		if source := t.clientIPSourceOf(s.scope); source.header == forwardedFor || source.header == proxyProtocol {
			return source
		}
	}
	return clientIPSource{}
}

// lostClientIP says why the gateway would see another address for this request than nginx did, or returns nil.
func (r *request) lostClientIP() *obstacle {
	source := r.clientIPSourceOf(r.scope)
	switch {
	case source.equal(r.clientIP):
		return nil
	case source.header == "" && r.clientIP.header == proxyProtocol && !r.listener.hasProxyProtocol():
		return nil
	case source.header == "":
		return blockedBy(r.server.opener, "it has no set_real_ip_from, but the gateway trusts the same proxies for all servers")
	case source.header == forwardedFor || source.header == proxyProtocol:
		return blockedBy(r.scope.find("set_real_ip_from"), "the gateway trusts the same proxies for all servers, and has taken the first one's")
	}
	d := cmp.Or(r.scope.find("real_ip_header"), r.scope.find("set_real_ip_from"))
	return blockedBy(d, "the gateway takes a client's address only from X-Forwarded-For or the PROXY protocol, not from %s", source.header)
}

func parseRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
		return netip.PrefixFrom(address, address.BitLen()), !address.Is4In6()
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil && !prefix.Addr().Is4In6()
}

func formatRange(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}
