package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var proxyClaims = []string{
	"X-Real-IP", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Forwarded-Ssl", "X-Forwarded-Scheme", "X-Forwarded-User", "x-forwarded-anything",
	"True-Client-IP", "CF-Connecting-IP", "X-Client-IP", "Client-IP", "X-Cluster-Client-IP", "Front-End-Https", "X-Url-Scheme", "X-Script-Name",
}

func withValue(names []string) (fields []string) {
	for _, name := range names {
		fields = append(fields, name+": 1")
	}
	return fields
}

func TestOnlyATrustedProxyMakesClaims(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		neverPassed := []string{"X_Real_IP", "x.forwarded.port", "X-Forwarded_Prefix", "SCRIPT_NAME", "Proxy"}
		ordinary := []string{"X-Real-Name: 1", "X-Forwarder: 1", "Client-Id: 1"}
		fields := append(append(withValue(proxyClaims), withValue(neverPassed)...), ordinary...)
		_, got, _ := relayHeads(s, "/", fields, nil)
		wantFields(t, s, got, append(ordinary, forwardingFields(s)...))

		reply := s.Start("trusted_proxies: 127.0.0.1\nupstreams: {app: {%s}}", s.Backend(gt.Echo)).Get("/", fields...)
		for _, name := range proxyClaims {
			reply.WantHeader("Got-"+name, "1")
		}
		for _, name := range neverPassed {
			reply.WantHeader("Got-"+name, "")
		}
	})
}

func TestTrailersMakeNoClaims(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("trusted_proxies: 127.0.0.1\nupstreams: {app: {%s}}", s.Backend(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_ = r.Trailer.Write(w)
		}))
		request := g.Request("POST", "/", io.MultiReader(strings.NewReader("body")))
		request.Trailer = http.Header{"Kept": {"1"}}
		for _, name := range append([]string{"X_Forwarded_For", "X-HTTP-Method-Override"}, proxyClaims...) {
			request.Trailer.Set(name, "1")
		}
		g.Do(request).Want(200, "Kept: 1\r\n")
	})
}

func TestViaKeepsEarlierHops(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		reply := s.Proxy(gt.Echo).Dial().Send("GET / HTTP/1.0\r\nVia: 1.1 a\r\nVia:\r\nvia: 2 b (c)\r\n\r\n").Reply().WantHeader("Via", "")
		equal(t, "Via", viaID.ReplaceAllString(strings.Join(reply.Header["Got-Via"], "|"), "fullbore"), "1.1 a, 2 b (c), 1.0 fullbore")
	})
}

func TestRouteToItselfEnds(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H2, Server: gt.H2}, {Client: gt.H2TLS, Server: gt.H2TLS}}, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(gt.Echo)
		testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config("upstreams: {app: {%s}}", s.At(g.Address)), nil }))
		for range 3 {
			g.Get("/").WantFault(508, "proxy_loop_detected")
			g.Post("/", "body", "Via: 1.1 outer").WantFault(508, "proxy_loop_detected")
		}
		g.AwaitMetric(6*6, "requests_total")
	})
}

func TestLoopThroughAnotherProxyEnds(t *testing.T) {
	for name, c := range map[string]struct {
		replicas bool
		passes   int64
	}{"one gateway": {false, 5}, "many replicas": {true, 20}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var passes atomic.Int64
			var back atomic.Pointer[url.URL]
			proxy := httputil.ReverseProxy{Transport: &http.Transport{DisableKeepAlives: true}, Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(back.Load())
				n := passes.Add(1)
				if c.replicas {
					r.Out.Header.Set("Via", viaID.ReplaceAllString(r.In.Header.Get("Via"), fmt.Sprint("fullbore-other", n)))
				}
			}}
			g := gt.New(t).Proxy(proxy.ServeHTTP)
			back.Store(&url.URL{Scheme: "http", Host: g.Address})
			g.Get("/").WantFault(508, "proxy_loop_detected")
			equal(t, "passes", passes.Load(), c.passes)
		})
	}
}

func TestChainsAndSecondPassesAreNoLoop(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	backend := s.Backend(gt.Echo)
	inner := s.Before(backend)
	testenv.Must(t, inner.Reload(func() (*config.Config, error) {
		return s.Config(`upstreams: {app: {%s}, self: {%s}}
			routes: [{match: {path_prefix: /again}, strip_prefix: true, upstream: self}, {upstream: app}]`, backend, s.At(inner.Address)), nil
	}))
	others := strings.Repeat("1.1 fullbore-other, ", 10) + strings.Repeat("1.1 cdn, ", 30) + "1.1 last"
	s.Before(s.At(inner.Address)).Get("/again/again/x", "Via: "+others).Want(200, "").WantHeader("Got-Target", "/x")
}
