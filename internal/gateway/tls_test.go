package gateway_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var secured = []gt.Pair{{Client: gt.H1, Server: gt.H1TLS}, {Client: gt.H1, Server: gt.H2TLS}}

func handshake(address string, config *tls.Config) (tls.ConnectionState, error) {
	c, err := tls.DialWithDialer(&net.Dialer{Timeout: gt.Patience}, "tcp", address, config)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer c.Close()
	return c.ConnectionState(), nil
}

func TestCertificateIsChosenByName(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		var pairs []string
		for _, name := range []string{"first.test", "*.wild.test", "exact.wild.test"} {
			c := testenv.NewCertificate(t, name)
			pairs = append(pairs, fmt.Sprintf("{cert: %q, key: %q}", c.CertFile, c.KeyFile))
		}
		g := s.Start("listen: {address: '127.0.0.1:0', tls: [%s]}\nupstreams: {app: {%s}}", strings.Join(pairs, ", "), s.Scripted())
		for asked, want := range map[string]string{
			"EXACT.wild.test": "exact.wild.test", "a.wild.test": "*.wild.test", "a.b.wild.test": "first.test", "unknown": "first.test", "": "first.test",
		} {
			state, err := handshake(g.Address, &tls.Config{ServerName: asked, InsecureSkipVerify: true})
			testenv.Must(t, err)
			equal(t, "certificate for "+asked, state.PeerCertificates[0].Subject.CommonName, want)
		}
	})
}

func TestHandshakesWithClients(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		s.Client = gt.H1TLS
		g := s.Proxy(gt.Say("ok"))
		for offered, want := range map[string]string{"": "", "http/1.1": "http/1.1", "http/1.1 h2": "h2", "spdy/3 http/1.1": "http/1.1", "http/1.0": "http/1.0"} {
			for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
				state, err := handshake(g.Address, &tls.Config{RootCAs: s.Certificate.Roots, NextProtos: strings.Fields(offered), MaxVersion: version})
				equal(t, "protocol for "+offered, fmt.Sprint(state.NegotiatedProtocol, err), want+"<nil>")
			}
		}
		_, err := handshake(g.Address, &tls.Config{RootCAs: s.Certificate.Roots, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11})
		equal(t, "TLS 1.1 is refused", err != nil, true)
		plain := g.Dial().TCP()
		fmt.Fprint(plain, get)
		g.AwaitMetric(2, "client_errors_total", "cause=client_tls_error")
		g.Get("/").Want(200, "ok")
	})
}

func TestStalledHandshakesHoldUpNobody(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		s.Client = gt.H1TLS
		g := s.Start("listen: {%s, timeouts: {head: 1h}}\nupstreams: {app: {%s}}", s.Listener(), s.Backend(gt.Say("ok")))
		for range 300 {
			fmt.Fprint(g.Dial().TCP(), "\x16\x03\x01\x02\x00\x01")
		}
		g.Go(g.Request("GET", "/", nil))().Want(200, "ok")
	})
}

func TestSessionsResumeOnBothSides(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H1TLS, Server: gt.H1TLS}}, func(t *testing.T, s *gt.Setup) {
		s.Loops = 2
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Connection", "close")
			fmt.Fprint(w, r.TLS.DidResume)
		})
		config := &tls.Config{RootCAs: s.Certificate.Roots, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
		g.Client.Transport.(*http.Transport).TLSClientConfig = config
		g.Get("/", "Connection: close").Want(200, "false")
		g.Get("/", "Connection: close").Want(200, "true")
		state, err := handshake(g.Address, config)
		testenv.Must(t, err)
		equal(t, "the client resumed", state.DidResume, true)
	})
}

func TestServersAreVerified(t *testing.T) {
	gt.Each(t, secured, func(t *testing.T, s *gt.Setup) {
		s.Resolver = func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
		b := s.Backend(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "sni=", r.TLS.ServerName) })
		start := func(host, keys string) *gt.Gateway {
			return s.Start("upstreams: {app: {servers: %q, http_version: auto, tls: {%s}}}", strings.Replace(b.URL, "127.0.0.1", host, 1), keys)
		}
		ca := fmt.Sprintf("ca: %q", s.Certificate.CertFile)
		start("127.0.0.1", ca).Get("/").Want(200, "sni=")
		start("localhost", ca).Get("/", "Host: elsewhere").Want(200, "sni=localhost")
		start("alias.test", ca+", server_name: localhost").Get("/").Want(200, "sni=localhost")
		start("alias.test", "insecure_skip_verify: true").Get("/").Want(200, "sni=alias.test")

		stranger := fmt.Sprintf("ca: %q", testenv.NewCertificate(t, "other").CertFile)
		for cause, g := range map[string]*gt.Gateway{"alias.test": start("alias.test", ca), "unknown authority": start("localhost", stranger), "x509": start("localhost", "")} {
			g.Post("/", "secret").WantFault(502, "tls_certificate_error")
			equal(t, "the log names "+cause, strings.Contains(g.Log(), cause), true)
		}
	})
}

func TestClientCertificateForAServer(t *testing.T) {
	gt.Each(t, secured, func(t *testing.T, s *gt.Setup) {
		ours := testenv.NewCertificate(t, "gateway")
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			b := s.Backend(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName)
			}, func(server *http.Server) {
				server.TLSConfig.ClientAuth = tls.RequireAndVerifyClientCert
				server.TLSConfig.ClientCAs = ours.Roots
				server.TLSConfig.MaxVersion = version
			})
			s.Before(b).Get("/").WantFault(502, "tls_protocol_error")
			s.Start("upstreams: {app: {servers: %q, http_version: auto, tls: {ca: %q, cert: %q, key: %q}}}",
				b.URL, s.Certificate.CertFile, ours.CertFile, ours.KeyFile).Get("/").Want(200, "gateway")
		}
	})
}

func TestHTTPVersionOfSecureServers(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		s.Server = gt.H1TLS
		onlyH1 := s.Backend(holding("held"))
		old := s.Backend(gt.Echo)
		s.Server = gt.H2TLS
		both := s.Backend(gt.Echo, alsoHTTP1)
		start := func(b *gt.Backend, version string) *gt.Gateway {
			return s.Start("upstreams: {app: {servers: %q, http_version: %s, tls: {ca: %q}}}", b.URL, version, s.Certificate.CertFile)
		}
		start(both, "1.1").Get("/").WantHeader("Got-Proto", "HTTP/1.1")
		start(both, "2").Get("/").WantHeader("Got-Proto", "HTTP/2.0")
		start(both, "auto").Get("/").WantHeader("Got-Proto", "HTTP/2.0")
		start(old, "auto").Get("/").WantHeader("Got-Proto", "HTTP/1.1")
		start(old, "2").Get("/").WantFault(502, "tls_protocol_error")

		// A first burst was counted on one shared connection, and needs one each.
		g := start(onlyH1, "auto")
		var clients []*gt.Wire
		for range 5 {
			clients = append(clients, g.Dial().Send("GET /hold HTTP/1.1\r\nHost: test\r\n\r\n"))
		}
		for _, c := range clients {
			c.Expect("HTTP/1.1 200")
		}
	})
}
