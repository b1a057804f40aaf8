package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// holding sends its name at once, and keeps a reply to /hold open until the client leaves.
func holding(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(gt.Flushing(w), name)
		if r.URL.Path == "/hold" {
			<-r.Context().Done()
		}
	}
}

func threeServers(s *gt.Setup) []*gt.Backend {
	return []*gt.Backend{s.Backend(holding("a")), s.Backend(holding("b")), s.Backend(holding("c"))}
}

func TestRoundRobin(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s, balance: round_robin}}", gt.Servers(threeServers(s)...))
		var order string
		for range 9 {
			order += g.Get("/").Body
		}
		equal(t, "order", order, "abcabcabc")
	})
}

func TestLeastRequestsAvoidsBusyServers(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s}}", gt.Servers(threeServers(s)...))
		idle := "abc"
		for range 2 {
			name, _ := io.ReadAll(io.LimitReader(g.Open(g.Request("GET", "/hold", nil)), 1))
			idle = strings.ReplaceAll(idle, string(name), "")
		}
		for range 10 {
			g.Get("/").Want(200, idle)
		}
		equal(t, "idle servers", len(idle), 1)
	})
}

func TestHashKeepsKeysOnTheirServers(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		s.Loops = 2
		servers := threeServers(s)
		for by, request := range map[string]string{
			"header:X-User": "/N|x-user: KEY", "cookie:id": "/|Cookie: xid=N; id=KEY", "query:id": "/?xid=N&id=KEY|A: b",
			"path": "/KEY?N|A: b", "client_ip": "/|X-Forwarded-For: 192.0.2.N, 198.51.100.KEY",
		} {
			const file = "trusted_proxies: 127.0.0.1\nupstreams: {app: {%s, balance: hash, hash_by: %q}}"
			all, fewer := s.Start(file, gt.Servers(servers...), by), s.Start(file, gt.Servers(servers[1], servers[0]), by)
			used := map[string]bool{}
			for key := range 50 {
				ask := func(g *gt.Gateway, noise string) gt.Reply {
					target, field, _ := strings.Cut(strings.NewReplacer("KEY", fmt.Sprint(key), "N", noise).Replace(request), "|")
					return g.Get(target, field)
				}
				home := ask(all, "1").Body
				used[home] = true
				ask(all, "2").Want(200, home)
				if home != "c" {
					ask(fewer, "3").Want(200, home)
				}
			}
			equal(t, "servers used by "+by, len(used), 3)
		}
	})
}

// This runs alone: beside the parallel tests, 500 dials can outlast the first connection's timeouts.
func TestBurstsCauseNoChurn(t *testing.T) {
	for _, driver := range []loop.NewDriver{loop.Native, loop.Portable} {
		const clients = 500
		s := gt.New(t)
		s.Driver = driver
		var burst sync.WaitGroup
		b := s.Backend(func(http.ResponseWriter, *http.Request) { burst.Done(); burst.Wait() })
		g := s.Before(b)
		var wires []*gt.Wire
		for range clients {
			wires = append(wires, g.Dial())
		}
		for range 3 {
			burst.Add(clients)
			for _, c := range wires {
				c.Send(get)
			}
			for _, c := range wires {
				c.Reply().WantStatus(200)
			}
		}
		equal(t, "upstream connections", b.Accepted(), clients)
	}
}

func TestClientsThatCloseShareOneUpstreamConnection(t *testing.T) {
	gt.Each(t, fromH1, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Say("ok"))
		g := s.Before(b)
		for range 10 {
			g.Get("/", "Connection: close").Want(200, "ok")
		}
		equal(t, "client connections", g.Metric("client_connections_total"), 10)
		equal(t, "upstream connections", b.Accepted(), 1)
	})
}

func TestBackendThatClosesKeepsTheClientConnected(t *testing.T) {
	gt.Each(t, toH1, func(t *testing.T, s *gt.Setup) {
		g := s.Before(s.Backend(pathAndBody, func(server *http.Server) { server.SetKeepAlivesEnabled(false) }))
		for range 5 {
			g.Post("/", "body").Want(200, "/body")
		}
		equal(t, "client connections", g.Metric("client_connections_total"), 1)
		equal(t, "replays", g.Metric("replays_total"), 0)
	})
}

func twoStreams(server *http.Server) { server.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 2} }

func TestPoolShrinksToWhatTrafficNeeds(t *testing.T) {
	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		var burst sync.WaitGroup
		burst.Add(10)
		b := s.Backend(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/burst" {
				burst.Done()
				burst.Wait()
			}
		}, twoStreams)
		g := s.Start("upstreams: {app: {%s, connections: {idle_timeout: 200ms}}}", b)
		var waits []func() gt.Reply
		for range 10 {
			waits = append(waits, g.Go(g.Request("GET", "/burst", nil)))
		}
		for _, wait := range waits {
			wait().WantStatus(200)
		}
		testenv.Eventually(t, "one connection serves a trickle", func() bool {
			time.Sleep(20 * time.Millisecond)
			g.Get("/").WantStatus(200)
			return g.Metric("upstream_connections") == 1
		})
		g.AwaitMetric(0, "upstream_connections")
	})
}

func TestMinimumSpreadsStreams(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(func(w http.ResponseWriter, r *http.Request) { holding(r.RemoteAddr+"\n")(w, r) })
		g := s.Start("upstreams: {app: {%s, connections: {min: 3, idle_timeout: 50ms}}}", b)
		testenv.Eventually(t, "the minimum is open", func() bool { return g.Get("/").Status == 200 && g.Metric("upstream_connections") == 3 })
		time.Sleep(150 * time.Millisecond)
		streams := map[string]int{}
		for range 9 {
			var from string
			_, _ = fmt.Fscanln(g.Open(g.Request("GET", "/hold", nil)), &from)
			streams[from]++
		}
		for from, n := range streams {
			equal(t, "streams from "+from, n, 3)
		}
		equal(t, "connections", b.Accepted(), 3)
	})
}

// Behind one virtual address, callers that take turns must not all land on one backend.
func TestMinimumSpreadsRequestsThatTakeTurns(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
		g := s.Start("upstreams: {app: {%s, connections: {min: 3}}}", b)
		testenv.Eventually(t, "the minimum is open", func() bool { return g.Get("/").Status == 200 && g.Metric("upstream_connections") == 3 })
		used := map[string]bool{}
		for range 60 {
			used[g.Get("/").Body] = true
		}
		equal(t, "connections used", len(used), 3)
	})
}

func TestMaxAgeReplacesConnectionsUnseen(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Echo)
		g := s.Start("upstreams: {app: {%s, connections: {max_age: 40ms}}}", b)
		upload, send := io.Pipe()
		go fmt.Fprint(send, "first")
		long := g.Open(g.Request("POST", "/", upload))
		testenv.Eventually(t, "connections were replaced", func() bool { return g.Post("/", "x").Want(200, "x").Err != nil || b.Accepted() > 4 })
		fmt.Fprint(send, "last")
		testenv.Must(t, send.Close())
		gt.Expect(t, long, "firstlast")
	})
}

// A fakeDNS answers with one address, or fails while it has none.
type fakeDNS struct {
	address atomic.Pointer[netip.Addr]
	lookups atomic.Int64
}

func (d *fakeDNS) resolve(context.Context, string) ([]netip.Addr, error) {
	defer d.lookups.Add(1)
	if address := d.address.Load(); address != nil {
		return []netip.Addr{*address}, nil
	}
	return nil, errors.New("no such host")
}

func (d *fakeDNS) set(t *testing.T, address *netip.Addr) {
	d.address.Store(address)
	seen := d.lookups.Load()
	testenv.Eventually(t, "the name is looked up again", func() bool { return d.lookups.Load() > seen+2 })
}

func TestTrafficFollowsAName(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("skipped: needs a second loopback address")
	}
	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		old := s.Backend(holding("old"))
		first := netip.MustParseAddrPort(old.Address)
		second := netip.AddrPortFrom(first.Addr().Next(), first.Port())
		listener, err := net.Listen("tcp", second.String())
		testenv.Must(t, err)
		s.BackendOn(listener, holding("new"))
		var dns fakeDNS
		s.Resolver = dns.resolve
		g := s.Start("upstreams: {app: {%s, resolve_interval: 10ms}}", s.At(fmt.Sprint("app.test:", first.Port())))
		g.Get("/").WantFault(503, "destination_unavailable")

		dns.set(t, new(first.Addr()))
		held := g.Open(g.Request("GET", "/hold", nil))
		dns.set(t, nil)
		g.Get("/").Want(200, "old")
		dns.set(t, new(second.Addr()))
		g.Get("/").Want(200, "new")
		gt.Expect(t, held, "old")
		equal(t, "requests in flight", g.Metric("requests_in_flight"), 1)
		testenv.Must(t, held.Close())
		g.AwaitMetric(1, "upstream_connections")
	})
}

// shortTempDir is TempDir with a name that leaves room for a socket's.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "fullbore")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestUnixSocketServer(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		path := filepath.Join(shortTempDir(t), "app.sock")
		g := s.Start("upstreams: {app: {servers: 'unix://%s'}}", path)
		g.Get("/").WantStatus(502)
		listener, err := net.Listen("unix", path)
		testenv.Must(t, err)
		s.BackendOn(listener, patterns)
		exchangePatterns(t, g, 1, 3<<20, 3<<20, "slow")
		g.Dial().Send("GET /?size=0 HTTP/1.0\r\n\r\n").Reply().Want(200, "")
	})
}
