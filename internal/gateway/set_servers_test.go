package gateway_test

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func serversAt(backends ...*gt.Backend) (servers []config.Server) {
	for _, b := range backends {
		servers = append(servers, config.Server{URL: b.URL})
	}
	return servers
}

func TestSetServersKeepsThoseThatStay(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		s.Loops = 1
		a, b, c := s.Backend(gt.Say("a")), s.Backend(gt.Say("b")), s.Backend(gt.Say("c"))
		g := s.Start("upstreams: {app: {%s, balance: round_robin}}", gt.Servers(a, b))
		tally(g, 4)

		testenv.Must(t, g.SetServers("app", serversAt(b, c)))
		counts := tally(g, 10)
		equal(t, "responses from b and c", [2]int{counts["b"], counts["c"]}, [2]int{5, 5})
		equal(t, "connections to the server that stayed", b.Accepted(), 1)
		g.AwaitMetric(2, "upstream_connections")
		equal(t, "servers in the metrics", g.Metric("upstream_servers"), 2)
		equal(t, "responses in the metrics", g.Metric("upstream_responses_total"), 14)
		page := g.Admin("/?find=app").Body // without the samples, which name former servers too
		equal(t, "the status page shows a and c", [2]bool{strings.Contains(page, a.Address), strings.Contains(page, c.Address)}, [2]bool{false, true})
	})
}

func TestUpstreamWithoutServersAnswers503(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Say("hello"))
		g := s.Before(b)
		g.Get("/").Want(200, "hello")
		testenv.Must(t, g.SetServers("app", nil))
		g.AwaitMetric(0, "upstream_connections")
		g.Get("/").WantFault(503, "destination_unavailable")
		testenv.Must(t, g.SetServers("app", serversAt(b)))
		g.Get("/").Want(200, "hello")
	})
}

func TestReloadReplacesTheServersThatWereSet(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	const file = "upstreams: {app: {%s}}"
	inFile, set := s.Backend(gt.Say("file")), s.Backend(gt.Say("set"))
	g := s.Start(file, inFile)
	testenv.Must(t, g.SetServers("app", serversAt(set)))
	if g.Reload(func() (*config.Config, error) { return nil, errors.New("a bad file") }) == nil {
		t.Fatal("the reload did not fail")
	}
	g.Get("/").Want(200, "set")
	testenv.Must(t, reload(g, s.Config(file, inFile)))
	g.Get("/").Want(200, "file")

	testenv.Must(t, g.SetServers("app", serversAt(set)))
	g.Get("/").Want(200, "set")
	testenv.Must(t, reload(g, s.Config(file, set)))
	g.Get("/").Want(200, "set")
	g.AwaitMetric(1, "upstream_connections")
}

func TestSetServersLooksUpNamesFirst(t *testing.T) {
	t.Parallel()
	s, dns := gt.New(t), newGate()
	s.Resolver = dns.resolve
	g := s.Proxy(gt.Say("old"))
	_, port, _ := net.SplitHostPort(s.Backend(gt.Say("new")).Address)
	done := make(chan error, 1)
	go func() { done <- g.SetServers("app", []config.Server{{URL: "http://app.test:" + port}}) }()
	gt.Receive(t, dns.arrived)
	g.Get("/").Want(200, "old")
	close(dns.opened)
	testenv.Must(t, gt.Receive(t, done))
	g.Get("/").Want(200, "new")
}

func TestServersThatWereSetAreChecked(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	good, bad := &moody{name: "good"}, &moody{name: "bad"}
	first := good.start(s, 200)
	g := s.Start("upstreams: {app: {%s, health: {path: /healthz, interval: 10ms, timeout: 20s}}}", first)
	testenv.Must(t, g.SetServers("app", serversAt(first, bad.start(s, 500))))
	g.AwaitMetric(1, "upstream_servers", "state=unhealthy")
	equal(t, "responses from the healthy server", tally(g, 10)["good"], 10)
}

func TestSetServersMovesNewTunnels(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	old, next := s.Scripted(), s.Scripted()
	g := s.Start("listen: {address: '127.0.0.1:0', protocol: tcp, upstream: raw}\nupstreams: {raw: {servers: 'tcp://%s'}}\nroutes: []", old.Address)
	client := g.Dial().Send("one")
	server := old.Accept()
	server.Expect("one")
	testenv.Must(t, g.SetServers("raw", []config.Server{{URL: "tcp://" + next.Address}}))
	g.Dial().Send("two")
	next.Accept().Expect("two")
	client.Send("three")
	server.Expect("three")
}

func TestBadServersChangeNothing(t *testing.T) {
	t.Parallel()
	g := gt.New(t).Proxy(gt.Say("hello"))
	for _, bad := range [][2]string{{"apq", "http://127.0.0.1:1"}, {"app", "http://127.0.0.1:1/path"}, {"app", "tcp://127.0.0.1:1"}} {
		if g.SetServers(bad[0], []config.Server{{URL: bad[1]}}) == nil {
			t.Errorf("%q was accepted", bad)
		}
		g.Get("/").Want(200, "hello")
	}
	g.Close()
	if g.SetServers("app", nil) == nil {
		t.Error("a closed gateway took servers")
	}
}
