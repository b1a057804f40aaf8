package nginx

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// streamListeners turns the servers of the stream block into TCP listeners.
func (t *translator) streamListeners() (listeners []listenerSettings) {
	var taken []socket
	for _, l := range t.listeners {
		taken = append(taken, l.socket)
	}
	for _, block := range t.stream.byName["server"] {
		s := t.stream.enter(block)
		name, blocked := t.streamUpstream(s)
		if blocked != nil {
			t.lose(blocked.directive, "%s; its port is left closed", blocked.reason)
			continue
		}
		var own []listenerSettings
		for _, d := range s.byName["listen"] {
			for _, at := range t.socketsOf(d) {
				settings := listenerSettings{Address: at.String(), Protocol: "tcp", Upstream: name}
				hasTLS := slices.Contains(d.Args, "ssl")
				if hasTLS {
					settings.TLS = t.keyPairs(s)
				}
				switch {
				case slices.ContainsFunc(taken, at.overlaps):
					t.lose(d, "another listener has this port")
				case slices.Contains(d.Args, proxyProtocol), hasTLS && settings.TLS == nil:
					t.lose(d, "a TCP listener takes no PROXY header, and TLS only with a certificate; its port is left closed")
				default:
					own, taken = addOrJoin(own, settings, at), append(taken, at)
				}
			}
		}
		listeners = append(listeners, own...)
	}
	return listeners
}

// addOrJoin adds a server's listener, or lets its twin for the other version of IP take both.
func addOrJoin(listeners []listenerSettings, added listenerSettings, at socket) []listenerSettings {
	otherVersion, isWildcard := map[string]string{anyIPv4: anyIPv6, anyIPv6: anyIPv4}[at.host]
	for i, l := range listeners {
		if isWildcard && l.Address == (socket{otherVersion, at.port}).String() && slices.Equal(l.TLS, added.TLS) {
			listeners[i].Address = socket{anyIP, at.port}.String()
			return listeners
		}
	}
	return append(listeners, added)
}

func (t *translator) streamUpstream(s *scope) (string, *obstacle) {
	isRefusal := func(d *conf.Directive) bool { return d.Name == "deny" }
	rules := s.all("allow", "deny")
	pass := s.own("proxy_pass")
	switch guard := cmp.Or(s.lostGuard, s.parent.lostGuard); {
	case slices.ContainsFunc(rules, isRefusal):
		return "", blockedBy(rules[slices.IndexFunc(rules, isRefusal)], "a TCP listener has no access rules")
	case guard != nil:
		return "", blockedBy(guard, "it may control access")
	case s.value("ssl_verify_client", "off") != "off":
		return "", blockedBy(s.find("ssl_verify_client"), "give the TCP listener client_certs by hand")
	case s.isOn("proxy_ssl", false):
		return "", blockedBy(s.find("proxy_ssl"), "a TCP upstream has no TLS")
	case pass == nil || strings.Contains(pass.Args[0], "$"):
		return "", blockedBy(cmp.Or(pass, s.opener), "a TCP listener needs one fixed proxy_pass")
	}
	blocks := t.stream.index("upstream", func(d *conf.Directive) string { return d.Args[0] })
	return t.upstreamFor(destination{pass: pass, scheme: "tcp", address: pass.Args[0], block: blocks[pass.Args[0]]}, s)
}
