package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const (
	offer    = "GET / HTTP/1.1\r\nHost: test\r\nConnection: keep-alive, Upgrade\r\nUpgrade: chat\r\n\r\n"
	switched = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\n"
)

func openTunnel(g *gt.Gateway, b *gt.Backend) (client, server *gt.Wire) {
	client = g.Dial().Send(offer)
	server = b.Accept().Answer(switched)
	return client.Expect(switched), server
}

func TestTunnelCarriesBytesRightBehindTheHandshake(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		client := s.Before(b).Dial().Send(offer + "early")
		server := b.Accept()
		if head := server.Head(); !strings.Contains(head, "Connection: Upgrade\r\nUpgrade: chat\r\n") {
			t.Errorf("the backend got %q", head)
		}
		server.Send(switched + "welcome").Expect("early")
		client.Expect(switched + "welcome")
	})
}

func TestHalfClosePassesThroughATunnel(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		for _, clientFirst := range []bool{true, false} {
			first, second := openTunnel(g, b)
			if !clientFirst {
				first, second = second, first
			}
			for _, pair := range [][2]*gt.Wire{{first, second}, {second, first}} {
				const size = 3 << 20
				go func() {
					_, _ = io.Copy(pair[0], gt.Pattern(1, size))
					_ = pair[0].Conn.(interface{ CloseWrite() error }).CloseWrite()
				}()
				n, err := gt.CheckPattern(1, &halting{Reader: pair[1]})
				equal(t, "tunnelled", fmt.Sprint(n, err), fmt.Sprint(size, nil))
			}
		}
		g.AwaitMetric(0, "client_connections")
		g.AwaitMetric(0, "upstream_connections")
		g.AwaitMetric(0, "errors_total")
	})
}

func TestHalfCloseBeforeTheSwitch(t *testing.T) {
	gt.HTTP1(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		for _, early := range []string{"", "early"} {
			client := g.Dial().Send(offer + early)
			client.CloseWrite()
			server := b.Accept().Answer(switched)
			rest, err := server.Rest()
			equal(t, "the backend read", fmt.Sprint(rest, err), early+"<nil>")
			server.Send("late")
			client.Expect(switched + "late")
		}
	})
}

func TestResetEndsBothSidesOfATunnel(t *testing.T) {
	gt.HTTP1(t, func(_ *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		client, server := openTunnel(g, b)
		client.Reset()
		server.ExpectEnd()
		client, server = openTunnel(g, b)
		server.Reset()
		client.ExpectEnd()
		g.AwaitMetric(0, "requests_in_flight")
	})
}

func TestDeclinedUpgradeOpensNoTunnel(t *testing.T) {
	gt.Drivers(t, func(_ *testing.T, s *gt.Setup) {
		c := s.Start("upstreams: {app: {%s}}\nroutes: {match: {path: /}, upstream: app}", s.Backend(gt.Echo)).Dial()
		c.Send(offer + "GET /private HTTP/1.1\r\nHost: test\r\n\r\n")
		c.Reply().WantStatus(200).WantHeader("Got-Upgrade", "chat")
		c.Reply().WantStatus(404)
		c.Send("GET / HTTP/1.1\r\nHost: test\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n")
		c.Reply().WantStatus(200).WantHeader("Got-Upgrade", "").WantHeader("Got-Http2-Settings", "")
	})
}

func TestWebSocketLibrary(t *testing.T) {
	pairs := []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H1TLS, Server: gt.H2TLS}}
	gt.Each(t, pairs, func(t *testing.T, s *gt.Setup) {
		g := s.Before(s.Backend(echoWebSocket, alsoHTTP1))
		options := &websocket.DialOptions{HTTPClient: g.Client, Subprotocols: []string{"chat"}}
		c, _, err := websocket.Dial(t.Context(), g.URL, options) //nolint:bodyclose // the library does
		testenv.Must(t, err)
		equal(t, "subprotocol", c.Subprotocol(), "chat")
		c.SetReadLimit(-1)
		for _, size := range []int64{0, 5, 1 << 20, 200} {
			sent, _ := io.ReadAll(gt.Pattern(1, size))
			testenv.Must(t, c.Write(t.Context(), websocket.MessageBinary, sent))
			_, got, err := c.Read(t.Context())
			testenv.Must(t, err)
			equal(t, "echoed", string(got) == string(sent), true)
		}
		testenv.Must(t, c.Close(websocket.StatusNormalClosure, ""))
		g.AwaitMetric(1, "requests_total", "code=101")
	})
}

func alsoHTTP1(server *http.Server) { server.Protocols.SetHTTP1(true) }

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	c, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"chat"}})
	if err != nil {
		return
	}
	defer func() { _ = c.CloseNow() }()
	c.SetReadLimit(-1)
	for {
		kind, data, err := c.Read(r.Context())
		if err != nil || c.Write(r.Context(), kind, data) != nil {
			return
		}
	}
}
