package gateway_test

import (
	"errors"
	"net"
	"net/http"
	"testing"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestSetServersRefusesWhatAFileWould(t *testing.T) {
	g := startQuietly(t, &gateway.Config{
		Listen:    []gateway.Listener{{Address: "127.0.0.1:0"}},
		Upstreams: map[string]gateway.Upstream{"app": {}},
		Routes:    []gateway.Route{{Upstream: "app"}},
	})
	for _, test := range []struct {
		upstream string
		server   gateway.Server
		path     string
	}{
		{"ap", gateway.Server{URL: "http://127.0.0.1:1"}, "upstreams.ap"},
		{"app", gateway.Server{URL: "http://127.0.0.1:1/path"}, "upstreams.app.servers[0].url"},
		{"app", gateway.Server{URL: "tcp://127.0.0.1:1"}, "upstreams.app.servers[0].url"},
		{"app", gateway.Server{URL: "http://127.0.0.1:1", Weight: -1}, "upstreams.app.servers[0].weight"},
		{"app", gateway.Server{URL: "http://127.0.0.1:1", Weight: 1 << 20}, "upstreams.app.servers[0].weight"},
	} {
		err := g.SetServers(test.upstream, []gateway.Server{test.server})
		var problems gateway.Problems
		if !errors.As(err, &problems) || len(problems) != 1 || problems[0].Path != test.path {
			t.Errorf("%+v: got %#v", test, err)
		}
	}
	response := gt.New(t).Dial(g.Addresses()[0].String()).Send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").Reply()
	if response.Status != http.StatusServiceUnavailable {
		t.Errorf("got %d", response.Status)
	}
}

func TestAnEmptyUpstreamSpeaksWhatItsListenerDoes(t *testing.T) {
	for _, protocol := range []gateway.Protocol{gateway.TCP, gateway.Frame} {
		g := startQuietly(t, &gateway.Config{
			Listen:    []gateway.Listener{{Address: "127.0.0.1:0", Protocol: protocol, Upstream: "app"}},
			Upstreams: map[string]gateway.Upstream{"app": {}},
		})
		server, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		t.Cleanup(func() { _ = server.Close() })
		if g.SetServers("app", []gateway.Server{{URL: "http://" + server.Addr().String()}}) == nil {
			t.Errorf("%s took an HTTP server", protocol)
		}
		testenv.Must(t, g.SetServers("app", []gateway.Server{{URL: string(protocol) + "://" + server.Addr().String()}}))
		gt.New(t).Dial(g.Addresses()[0].String()).Send(string(frame.Default.AppendRequest(nil, frame.Default.Submit, 1, nil)))
		conn, err := server.Accept()
		testenv.Must(t, err)
		_ = conn.Close()
	}
}
