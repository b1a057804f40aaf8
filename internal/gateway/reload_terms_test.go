package gateway_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// withTerms is a file with more keys on the listener main, and one upstream.
const withTerms = "listen: {%s, %s}\nupstreams: {app: {%s}}"

func clientCerts(authority testenv.Certificate) string {
	return fmt.Sprintf("client_certs: {ca: %q}", authority.CertFile)
}

func optionalClientCerts(authority testenv.Certificate) string {
	return fmt.Sprintf("client_certs: {ca: %q, optional: true}", authority.CertFile)
}

// tighten reloads so that the Setup's clients are no longer let in.
func tighten(t *testing.T, s *gt.Setup, g *gt.Gateway, b *gt.Backend, more string) {
	t.Helper()
	secure := *s
	secure.Client = gt.H1TLS
	terms := ""
	if s.Client.IsTLS() {
		terms = clientCerts(testenv.NewCertificate(t, "clients"))
	}
	testenv.Must(t, reload(g, s.Config(withTerms+"\n%s", secure.Listener(), terms, b, more)))
}

// secureClient remembers sessions, and shows a certificate if it is given one.
func secureClient(g *gt.Gateway, own ...tls.Certificate) *http.Client {
	client := g.NewClient()
	secure := client.Transport.(*http.Transport).TLSClientConfig
	secure.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	if len(own) > 0 {
		secure.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own[0], nil }
	}
	return client
}

var overTLS = []gt.Pair{{Client: gt.H1TLS, Server: gt.H1}, {Client: gt.H2TLS, Server: gt.H1}}

func TestNewClientCertsShutOutOldConnectionsAndSessions(t *testing.T) {
	gt.Each(t, overTLS, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Say("hello"))
		old, other := testenv.NewCertificate(t, "clients"), testenv.NewCertificate(t, "clients")
		for name, c := range map[string]struct {
			before, after string
			own           []tls.Certificate
		}{
			"added":            {"", clientCerts(old), nil},
			"required":         {optionalClientCerts(old), clientCerts(old), nil},
			"another CA":       {clientCerts(old), clientCerts(other), []tls.Certificate{old.Certificate}},
			"another optional": {optionalClientCerts(old), optionalClientCerts(other), []tls.Certificate{old.Certificate}},
		} {
			g := s.Start(withTerms, s.Listener(), c.before, b)
			g.Client = secureClient(g, c.own...)
			g.Get("/").Want(200, "hello")
			testenv.Must(t, reload(g, s.Config(withTerms, s.Listener(), c.after, b)))
			for range 2 { // on the old connection, and then with its ticket
				if reply := g.Get("/"); reply.Err == nil {
					t.Errorf("%s: the client was served %q", name, reply.Body)
				}
			}
			g.AwaitMetric(0, "client_connections")
		}
	})
}

func TestCAFileReplacedInPlaceShutsOutItsClients(t *testing.T) {
	gt.Each(t, overTLS, func(t *testing.T, s *gt.Setup) {
		b, dir := s.Backend(gt.Say("hello")), t.TempDir()
		old, next := testenv.NewCertificate(t, "old"), testenv.NewCertificate(t, "next")
		trust := func(authorities ...testenv.Certificate) string {
			var bundle string
			for _, authority := range authorities {
				bundle += testenv.ReadFile(t, authority.CertFile)
			}
			return fmt.Sprintf("client_certs: %q", testenv.WriteFile(t, dir, "ca.pem", bundle))
		}
		g := s.Start(withTerms, s.Listener(), trust(old), b)
		first, second := secureClient(g, old.Certificate), secureClient(g, next.Certificate)
		g.Client = first
		g.Get("/").Want(200, "hello")

		testenv.Must(t, reload(g, s.Config(withTerms, s.Listener(), trust(old, next), b)))
		g.Get("/").Want(200, "hello")
		g.Client = second
		g.Get("/").Want(200, "hello")
		testenv.Must(t, reload(g, s.Config(withTerms, s.Listener(), trust(next), b)))
		g.Get("/").Want(200, "hello")
		equal(t, "connections, since those of a trusted CA stay", g.Metric("client_connections_total"), 2)
		g.Client = first
		if g.Get("/").Err == nil {
			t.Error("the client of the removed CA was served")
		}
	})
}

func TestReloadKeepsConnectionsAndResumption(t *testing.T) {
	gt.Each(t, overTLS, func(t *testing.T, s *gt.Setup) {
		b, own := s.Backend(gt.Say("hello")), testenv.NewCertificate(t, "clients")
		for _, terms := range []string{"", clientCerts(own)} {
			for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
				s.Certificate = testenv.NewCertificate(t, "127.0.0.1")
				g := s.Start(withTerms, s.Listener(), terms, b)
				g.Client = secureClient(g, own.Certificate)
				g.Client.Transport.(*http.Transport).TLSClientConfig.MaxVersion = version
				g.Get("/").Want(200, "hello")

				s.Certificate = testenv.NewCertificate(t, "127.0.0.1") // renewed
				testenv.Must(t, reload(g, s.Config(withTerms, s.Listener(), terms, b)))
				g.Get("/").Want(200, "hello")
				equal(t, "connections", g.Metric("client_connections_total"), 1)

				c, err := tls.Dial("tcp", g.Address, g.Client.Transport.(*http.Transport).TLSClientConfig)
				testenv.Must(t, err)
				equal(t, "resumed", c.ConnectionState().DidResume, true)
				_ = c.Close()
			}
		}
	})
}

func TestNewTermsFinishAnHTTP1RequestAndServeNoOther(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		waiting := g.Dial().Send(get + get)
		silent := b.Accept()
		silent.Head()
		replying := g.Dial().Send(get + get)
		begun := b.Accept().Answer(ok[:len(ok)-1])
		replying.Head()
		halfSent, unused := g.Dial().Send(get[:9]), g.Dial().Send("")
		g.AwaitMetric(4, "client_connections")

		tighten(t, s, g, b, "")
		silent.Send(ok)
		waiting.Reply().Want(200, "ok")
		waiting.ExpectEnd()
		begun.Send("k")
		replying.Expect("ok").ExpectEnd()
		_, _ = io.WriteString(halfSent, get[9:])
		halfSent.ExpectEnd()
		wantNoService(unused)
		equal(t, "requests", g.Metric("requests_total"), 2)
	})
}

func TestNewTermsFinishAnHTTP2StreamAndServeNoOther(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H2, Server: gt.H1}, {Client: gt.H2TLS, Server: gt.H1}}, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		client := g.DialFrames()
		client.Request(1, true, "GET", "/")
		server := b.Accept()
		server.Head()

		tighten(t, s, g, b, "")
		client.Request(3, true, "GET", "/") // before it has read the GOAWAY
		equal(t, "the last stream", client.Expect(http2.FrameGoAway).Stream, 1)
		equal(t, "the new stream's end", client.Expect(http2.FrameRSTStream).Code, http2.ErrCodeRefusedStream)
		server.Send(ok)
		client.Expect(http2.FrameHeaders, ":status: 200")
		equal(t, "the body", client.Expect(http2.FrameData).Data, "ok")
		g.AwaitMetric(0, "client_connections")
	})
}

func TestNewTermsCutTunnels(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		client, server := openTunnel(g, b)
		asking := g.Dial().Send(offer)
		b.Accept().Head()
		testenv.Must(t, reload(g, s.Config("upstreams: {app: {%s}}", b)))
		client.Send("still open")
		server.Expect("still open")

		tighten(t, s, g, b, "shutdown: {timeout: 1h}")
		wantNoService(client)
		server.ExpectEnd()
		asking.ExpectEnd()
	})
}

func TestNewTermsCutAStreamAfterTheShutdownTimeout(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(holding("begun"))
		g := s.Before(b)
		stream := g.Open(g.Request("GET", "/hold", nil))
		tighten(t, s, g, b, "shutdown: {timeout: 50ms}")
		g.AwaitMetric(0, "requests_in_flight")
		if _, err := io.ReadAll(stream); err == nil {
			t.Error("the cut stream looks whole")
		}
	})
}

// pausedConn holds back its reads until the gate opens.
type pausedConn struct {
	net.Conn
	t    *testing.T
	gate *gate
}

func (c pausedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.gate.pass(c.t.Context())
	return n, err
}

func TestNewTermsEndAHandshakeInFlight(t *testing.T) {
	gt.Each(t, overTLS[:1], func(t *testing.T, s *gt.Setup) {
		b, pause, served := s.Backend(gt.Say("hello")), newGate(), make(chan []byte)
		g := s.Before(b)
		c := tls.Client(pausedConn{g.Dial().TCP(), t, pause}, &tls.Config{RootCAs: s.Certificate.Roots, ServerName: "localhost"})
		go func() {
			_, _ = io.WriteString(c, "GET / HTTP/1.0\r\n\r\n")
			reply, _ := io.ReadAll(c)
			served <- reply
		}()
		gt.Receive(t, pause.arrived) // the gateway has answered the hello, and asked for no certificate
		tighten(t, s, g, b, "")
		close(pause.opened)
		equal(t, "the reply", string(gt.Receive(t, served)), "")
	})
}

func TestProxyProtocolChangeDrainsOnlyThePeersItIsAbout(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		const header = "PROXY TCP4 203.0.113.9 10.0.0.1 1234 80\r\n"
		b := s.Backend(gt.Say("hello"))
		g := s.Before(b)
		trust := func(balancers string) {
			testenv.Must(t, reload(g, s.Config(withTerms, s.Listener(), "proxy_protocol: "+balancers, b)))
		}
		direct := g.Dial()
		direct.Send(get).Reply().WantStatus(200)
		trust("[10.0.0.0/8]")
		direct.Send(get).Reply().WantStatus(200)
		trust("[127.0.0.1]")
		wantNoService(direct)

		relayed, unnamed := g.Dial(), g.Dial()
		relayed.Send(header + get).Reply().WantStatus(200)
		g.AwaitMetric(2, "client_connections")
		trust("[127.0.0.1, 10.0.0.0/8]")
		relayed.Send(get).Reply().WantStatus(200)
		trust("[10.0.0.0/8]")
		wantNoService(relayed)
		_, _ = io.WriteString(unnamed, header)
		wantNoService(unnamed)
	})
}

func TestProtocolChangeDrainsHTTPClients(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Say("hello"))
		g := s.Before(b)
		client := g.Dial()
		client.Send(get).Reply().WantStatus(200)
		testenv.Must(t, reload(g, s.Config(`listen: [{%s, protocol: tcp, upstream: raw}, "localhost:0"]
			upstreams: {app: {%s}, raw: {servers: "tcp://%s"}}`, s.Listener(), b, b.Address)))
		wantNoService(client)

		tunnel := g.Dial()
		tunnel.Send(get).Reply().WantStatus(200)
		testenv.Must(t, reload(g, s.Config("upstreams: {app: {%s}}", b)))
		wantNoService(tunnel)
	})
}
