package admin_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestAdminPortIsNotServedThroughAListener(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		s.Loops = 2
		s.Resolver = func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
		for admin, hosts := range map[string][]string{
			"127.0.0.1:0": {"127.0.0.1", "localhost", "0.0.0.0", "[::ffff:127.0.0.1]", "disguise.test"},
			"[::1]:0":     {"[::1]", "[::]"},
		} {
			probe, err := net.Listen("tcp", admin)
			if err != nil {
				t.Logf("skipped: %v", err)
				continue
			}
			_ = probe.Close()
			const file = "admin: %q\nupstreams: {app: {servers: ['http://%s:%d']}}"
			g := s.Start("admin: %q\nupstreams: {app: {%s}}", admin, s.Backend(gt.Say("public")))
			for _, host := range hosts {
				// The file says port 0, so only the port itself can tell.
				if err := g.Reload(func() (*config.Config, error) { return s.Config(file, admin, host, g.AdminAddress().Port()), nil }); err != nil {
					t.Fatal(err)
				}
				for _, path := range []string{"/", "/metrics", "/readyz", "/debug/pprof/"} {
					g.Get(path).WantStatus(http.StatusForbidden)
				}
			}
			g.Do(direct(t, g.AdminAddress())).Want(http.StatusOK, "ok\n")
		}
	})
}

// A tunnel adds no header by which the port could know it.
func TestAdminPortIsNotServedThroughATunnel(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		const file = "listen: {%s, protocol: tcp, upstream: app}\nupstreams: {app: {servers: ['tcp://%s']}}\nroutes: []"
		g := s.Start(file, s.Listener(), s.Backend(gt.Say("public")).Address)
		if err := g.Reload(func() (*config.Config, error) { return s.Config(file, s.Listener(), g.AdminAddress()), nil }); err != nil {
			t.Fatal(err)
		}
		g.Get("/metrics").WantStatus(http.StatusForbidden)
	})
}

func direct(t *testing.T, admin netip.AddrPort) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("http://%s/readyz", admin), nil)
	if err != nil {
		t.Fatal(err)
	}
	return request
}

func TestAnotherGatewayMayStandBeforeTheAdminPort(t *testing.T) {
	s := gt.New(t)
	inner := s.Proxy(gt.Say("public"))
	s.Before(s.At(inner.AdminAddress().String())).Get("/readyz").Want(http.StatusOK, "ok\n")
}

func TestAFileThatNamesTheAdminPortIsRefused(t *testing.T) {
	for _, c := range []struct {
		admin, server string
		refused       bool
	}{
		{"127.0.0.1:9901", "http://127.0.0.1:9901", true},
		{"127.0.0.1:9901", "http://LocalHost:9901", true},
		{"localhost:9901", "h2c://0.0.0.0:9901", true},
		{":9901", "http://[::1]:9901", true},
		{"0.0.0.0:80", "http://127.0.0.9", true},
		{"10.0.0.1:9901", "http://10.0.0.1:9901", true},
		{":9901", "http://10.0.0.1:9901", false},
		{"127.0.0.1:9901", "http://127.0.0.2:9901", false},
		{"127.0.0.1:9901", "http://127.0.0.1:9902", false},
	} {
		err := (&config.Config{
			Listen: []config.Listener{{Address: ":8080"}}, Admin: config.Admin{Address: c.admin},
			Upstreams: map[string]config.Upstream{"app": {Servers: []config.Server{{URL: c.server}}}},
			Routes:    []config.Route{{Upstream: "app"}},
		}).Validate()
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "own admin port") {
			t.Errorf("admin %s, server %s: %v", c.admin, c.server, err)
		}
	}
}

func TestALoopbackAdminPortIsNotServedUnderAPublicName(t *testing.T) {
	s := gt.New(t)
	g := s.Proxy(gt.Say("public"))
	ask := func(host, path string) gt.Reply {
		return s.Dial(g.AdminAddress().String()).Send("GET " + path + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n").Reply()
	}
	for _, host := range []string{"127.0.0.1:1234", "10.1.2.3", "[::1]:9901", "LocalHost.:1234", "gw.localhost", "gateway-7:9901", "host.docker.internal:9901"} {
		ask(host, "/metrics").WantStatus(http.StatusOK)
	}
	for _, host := range []string{"rebind.example:9901", "127.0.0.1.rebind.example", "localhost.rebind.example."} {
		for _, path := range []string{"/", "/metrics", "/debug/pprof/", "/debug/pprof/heap"} {
			ask(host, path).WantStatus(http.StatusForbidden)
		}
		ask(host, "/healthz").WantStatus(http.StatusOK)
		ask(host, "/readyz").WantStatus(http.StatusOK)
	}
}
