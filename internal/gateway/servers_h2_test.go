package gateway_test

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// An h2Server starts a real server that speaks h2c and has a handler behind it.
type h2Server func(t *testing.T, s *gt.Setup, handler http.HandlerFunc) *gt.Backend

var h2Servers = map[string]h2Server{
	"net_http": func(_ *testing.T, s *gt.Setup, handler http.HandlerFunc) *gt.Backend { return s.Backend(handler) },
	"nginx":    nginxH2(1000),
	"haproxy":  haproxyH2,
}

// eachH2Server runs a test in parallel for each of h2Servers, with clients that speak HTTP/2.
func eachH2Server(t *testing.T, test func(*testing.T, *gt.Setup, h2Server)) {
	for name, start := range h2Servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, h2Setup(t), start)
		})
	}
}

func h2Setup(t *testing.T) *gt.Setup {
	s := gt.New(t)
	s.Client, s.Server = gt.H2, gt.H2
	return s
}

// nginxH2 is an nginx that ends each connection after so many requests.
func nginxH2(requests int) h2Server {
	return func(t *testing.T, s *gt.Setup, handler http.HandlerFunc) *gt.Backend {
		dir, address := shortTempDir(t), testenv.FreeAddress(t)
		testenv.WriteFile(t, dir, "nginx.conf", fmt.Sprintf(`
			daemon off; master_process off; pid nginx.pid; events {}
			http {
				access_log off; keepalive_requests %d; client_max_body_size 0;
				client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
				proxy_http_version 1.1; proxy_request_buffering off; proxy_buffering off; proxy_set_header Connection "";
				upstream app { server %s; keepalive 64; }
				server { listen %s http2; location / { proxy_pass http://app; } }
			}`, requests, gt.New(t).Backend(handler).Address, address))
		runServer(t, address, "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
		return s.At(address)
	}
}

// haproxyH2 passes on one request for /queue at a time.
func haproxyH2(t *testing.T, s *gt.Setup, handler http.HandlerFunc) *gt.Backend {
	address := testenv.FreeAddress(t)
	file := testenv.TempFile(t, "haproxy.cfg", fmt.Sprintf(`
		global
			maxconn 400
		defaults
			mode http
			timeout connect 1m
			timeout client 1m
			timeout server 1m
		listen app
			bind %s proto h2
			use_backend single if { path /queue }
			server app %s
		backend single
			server app %[2]s maxconn 1
`, address, gt.New(t).Backend(handler).Address))
	runServer(t, address, "haproxy", "-db", "-f", file)
	return s.At(address)
}

func runServer(t *testing.T, address, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Eventually(t, program+" listens", func() bool {
		c, err := net.Dial("tcp", address)
		return err == nil && c.Close() == nil
	})
}
