package policy_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func transportOf(g *gatewaytest.Gateway) *http.Transport {
	g.Client = g.NewClient()
	return g.Client.Transport.(*http.Transport)
}

func present(g *gatewaytest.Gateway, c testenv.Certificate) {
	transportOf(g).TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &c.Certificate, nil
	}
}

func TestClientCertificates(t *testing.T) {
	pairs := []gatewaytest.Pair{{Client: gatewaytest.H1TLS, Server: gatewaytest.H2}, {Client: gatewaytest.H2TLS, Server: gatewaytest.H1}}
	gatewaytest.Each(t, pairs, func(t *testing.T, s *setup) {
		billing, web, stranger := testenv.NewCertificate(t, "billing.test", "B.test"), testenv.NewCertificate(t, "web.test"), testenv.NewCertificate(t, "b.test")
		const file = `listen: {%s, client_certs: {ca: %q, optional: %v}}
			upstreams: {app: {%s}}
			routes:
			- {match: {path: /any}, upstream: app, auth: {client_cert: {names: "*"}}}
			- {match: {path: /billing}, upstream: app, auth: {client_cert: {names: b.test}}}
			- {upstream: app}`
		authorities := testenv.TempFile(t, "ca.pem", testenv.ReadFile(t, billing.CertFile)+testenv.ReadFile(t, web.CertFile))
		backend := s.Backend(gatewaytest.Echo)
		g := s.Start(file, s.Listener(), authorities, true, backend)
		forged := []string{"X-Client-Subject: CN=root", "X_Client_Names: DNS:b.test", "Client-Cert: :AA==:"}
		g.Get("/", forged...).WantStatus(200).WantHeader("Got-X-Client-Subject", "").WantHeader("Got-X_client_names", "").WantHeader("Got-Client-Cert", "")
		g.Get("/any", forged...).WantStatus(403)
		present(g, web)
		g.Get("/any").WantStatus(200)
		g.Get("/billing", forged...).WantStatus(403)
		present(g, billing)
		for range 2 {
			g.Get("/billing", forged...).WantStatus(200).WantHeader("Got-X-Client-Subject", "CN=billing.test").
				WantHeader("Got-X-Client-Names", "DNS:billing.test,DNS:b.test").
				WantHeader("Got-X-Client-Fingerprint", fmt.Sprintf("%x", sha256.Sum256(billing.Leaf.Raw)))
		}
		present(g, stranger)
		if g.Get("/").Err == nil {
			t.Error("a certificate from another authority was accepted")
		}
		strict := s.Start(file, s.Listener(), authorities, false, backend)
		if strict.Get("/").Err == nil {
			t.Error("a client without a certificate was let in")
		}
		present(strict, web)
		strict.Get("/").WantStatus(200)
	})
}

// A balanced connection sends a header before its first bytes: with them, or else a byte at a time.
type balanced struct {
	net.Conn
	header  string
	dribble bool
}

func (c *balanced) Write(p []byte) (int, error) {
	for ; c.dribble && len(c.header) > 0; c.header = c.header[1:] {
		_, _ = c.Conn.Write([]byte{c.header[0]})
		time.Sleep(100 * time.Microsecond)
	}
	_, err := c.Conn.Write(append([]byte(c.header), p...))
	c.header = ""
	return len(p), err
}

func TestProxyProtocol(t *testing.T) {
	const binary = "\r\n\r\n\x00\r\nQUIT\n"
	var pairs []gatewaytest.Pair
	for _, client := range []gatewaytest.Protocol{gatewaytest.H1, gatewaytest.H1TLS, gatewaytest.H2, gatewaytest.H2TLS} {
		pairs = append(pairs, gatewaytest.Pair{Client: client, Server: gatewaytest.H1})
	}
	gatewaytest.Each(t, pairs, func(t *testing.T, s *setup) {
		const file = "listen: {%s, proxy_protocol: %s}\nupstreams: {app: {%s}}"
		get := func(g *gatewaytest.Gateway, header string, dribble bool) gatewaytest.Reply {
			transportOf(g).DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
				c, err := net.Dial(network, address)
				return &balanced{c, header, dribble}, err
			}
			return g.Get("/")
		}
		backend := s.Backend(gatewaytest.Echo)
		g := s.Start(file, s.Listener(), "127.0.0.1", backend)
		for header, want := range map[string]string{
			"PROXY TCP4 192.0.2.1 10.0.0.1 5000 443\r\n": "192.0.2.1",
			"PROXY TCP6 2001:db8::1 ::1 5000 443\r\n":    "2001:db8::1",
			"PROXY UNKNOWN\r\n":                          "127.0.0.1",
			binary + "\x21\x11\x00\x10\xc0\x00\x02\x09\x0a\x00\x00\x01\x13\x88\x01\xbb\x04\x00\x01x": "192.0.2.9",
			binary + "\x20\x00\x00\x00": "127.0.0.1",
		} {
			get(g, header, false).WantStatus(200).WantHeader("Got-X-Forwarded-For", want)
			get(g, header, true).WantStatus(200).WantHeader("Got-X-Forwarded-For", want)
		}
		if r := get(g, "", false); r.Err == nil {
			t.Errorf("a balancer sent no header, and got %d", r.Status)
		}
		direct := s.Start(file, s.Listener(), "10.0.0.0/8", backend)
		direct.Get("/").WantStatus(200)
		if r := get(direct, "PROXY TCP4 192.0.2.1 10.0.0.1 5000 443\r\n", false); r.Status == 200 {
			t.Errorf("a stranger's header was believed: %v", r.Header)
		}
	})
}

func TestSilentBalancerIsClosed(t *testing.T) {
	s := alone(t)
	g := s.Start("listen: {%s, proxy_protocol: 127.0.0.1, timeouts: {head: 50ms}}\nroutes: {respond: 204}", s.Listener())
	g.Dial().Send("PROXY TCP4 ").ExpectEnd()
}
