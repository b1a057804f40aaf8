package admin

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
)

type forwardedKey struct{}

// markForwarded lets a request ask whether its connection comes from the gateway itself. The socket's
// addresses decide, since no header or name can disguise them. They are checked at the first request,
// because at the accept the dialing side may not yet know its own address.
func markForwarded(forwarded func(from, to netip.AddrPort) bool) func(context.Context, net.Conn) context.Context {
	return func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, forwardedKey{}, sync.OnceValue(func() bool {
			return forwarded(c.RemoteAddr().(*net.TCPAddr).AddrPort(), c.LocalAddr().(*net.TCPAddr).AddrPort())
		}))
	}
}

func refuseForwarded(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(forwardedKey{}).(func() bool)() {
			http.Error(w, "the admin port is not served through the gateway's own listeners", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// refuseForeignHosts protects a loopback port from the scripts of web pages. A site that points its own name
// at 127.0.0.1 (DNS rebinding) can read the replies, but the browser still sends that name as the Host.
func (p *Port) refuseForeignHosts(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
		if p.Address().Addr().IsLoopback() && isPublicName(host) && !strings.EqualFold(host, p.host) {
			http.Error(w, "an admin port on loopback is not served under a public name; ask for it by address, or as localhost", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// isPublicName reports whether a stranger could own a host's name. Nobody can register one label, or a
// name under .localhost (RFC 6761 §6.3) or .internal.
func isPublicName(host string) bool {
	_, notIP := netip.ParseAddr(host)
	return notIP != nil && strings.Contains(host, ".") && !strings.HasSuffix(host, ".localhost") && !strings.HasSuffix(host, ".internal")
}
