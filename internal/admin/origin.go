package admin

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"
)

type forwardedKey struct{}

// judgeOrigin goes by the socket, which no header, name or spelling of an address can disguise. It asks
// at the first request, since at the accept the dialing side may not yet know its own address.
func judgeOrigin(forwarded func(from, to netip.AddrPort) bool) func(context.Context, net.Conn) context.Context {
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
