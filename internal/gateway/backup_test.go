package gateway_test

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func eachBalance(t *testing.T, test func(t *testing.T, s *gt.Setup, balance string)) {
	t.Parallel()
	for name, keys := range map[string]string{"least_requests": "", "round_robin": "", "hash": ", hash_by: path"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, gt.New(t), "balance: "+name+keys)
		})
	}
}

// postMany counts the bodies of the answers to requests with different paths, which are not safe to repeat.
func postMany(g *gt.Gateway) map[string]int {
	counts := map[string]int{}
	for i := range 60 {
		counts[g.Post("/"+strconv.Itoa(i), "x").WantStatus(200).Body]++
	}
	return counts
}

func TestBackupsServeOnlyWhileNoPrimaryCan(t *testing.T) {
	eachBalance(t, func(t *testing.T, s *gt.Setup, balance string) {
		first, free := s.Refusing()
		second, _ := s.Refusing()
		g := s.Start("upstreams: {app: {servers: [{url: %q, backup: true}, %q, %q, {url: %q, backup: true}], %s}}",
			s.Backend(gt.Say("x")).URL, first.URL, second.URL, s.Backend(gt.Say("y")).URL, balance)
		if counts := postMany(g); counts["x"] == 0 || counts["y"] == 0 {
			t.Errorf("the backups shared the requests as %v", counts)
		}
		free()
		s.Revive(first, gt.Say("primary"))
		g.AwaitMetric(3, "upstream_servers", "state=up")
		equal(t, "answers of the primary that is back", postMany(g)["primary"], 60)
	})
}

func TestBackupStandsInForAnUnhealthyPrimary(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	var sick atomic.Bool
	primary := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		if sick.Load() && r.URL.Path == "/health" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "primary")
	})
	g := s.Start("upstreams: {app: {servers: [%q, {url: %q, backup: true}], health: {path: /health, interval: 20ms, timeout: 20s}}}",
		primary.URL, s.Backend(gt.Say("backup")).URL)
	g.Get("/").Want(200, "primary")
	sick.Store(true)
	g.AwaitMetric(1, "upstream_servers", "state=unhealthy")
	g.Get("/").Want(200, "backup")
	sick.Store(false)
	g.AwaitMetric(0, "upstream_servers", "state=unhealthy")
	g.Get("/").Want(200, "primary")
}

func TestBackupTakesOverFromPrimariesThatFailEveryRequest(t *testing.T) {
	eachBalance(t, func(t *testing.T, s *gt.Setup, balance string) {
		fail := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }
		down, _ := s.Refusing()
		for primaries := 1; primaries <= 2; primaries++ {
			g := s.Start("upstreams: {app: {servers: [%s %q, {url: %q, backup: true}], ejection: {duration: 1h}, %s}}",
				failingServers(s, primaries, fail), down.URL, s.Backend(gt.Say("backup")).URL, balance)
			for i := range 100 {
				g.Post("/"+strconv.Itoa(i), "x")
			}
			equal(t, "answers of the backup", postMany(g)["backup"], 60)
		}
	})
}

// failingServers spells the start of a list of n servers.
func failingServers(s *gt.Setup, n int, fail http.HandlerFunc) (list string) {
	for range n {
		list += strconv.Quote(s.Backend(fail).URL) + ","
	}
	return list
}

func TestBackupTakesOverFromAPrimaryThatClientsGiveUpOn(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	var hangs atomic.Bool
	hangs.Store(true)
	primary := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		if hangs.Load() {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, "primary")
	})
	g := s.Start("upstreams: {app: {servers: [%q, {url: %q, backup: true}], ejection: {after: 1, duration: 100ms}}}",
		primary.URL, s.Backend(gt.Say("backup")).URL)
	awaitAnswer := func(want string) {
		for range 30 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			got := g.Do(g.Request("GET", "/", nil).WithContext(ctx)).Body
			cancel()
			if got == want {
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
		t.Fatalf("the %s never answered", want)
	}
	awaitAnswer("backup")
	hangs.Store(false)
	awaitAnswer("primary")
}

func TestRequestsThatFailEverywhereLeaveTheTrafficWithThePrimary(t *testing.T) {
	eachBalance(t, func(t *testing.T, s *gt.Setup, balance string) {
		server := func(name string) string {
			return s.Backend(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/bad" {
					w.WriteHeader(http.StatusInternalServerError)
				}
				_, _ = io.WriteString(w, name)
			}).URL
		}
		g := s.Start("upstreams: {app: {servers: [%q, {url: %q, backup: true}], %s}}", server("primary"), server("backup"), balance)
		for range 50 {
			g.Get("/bad").WantStatus(500)
		}
		if counts := postMany(g); counts["primary"] < 55 {
			t.Errorf("the good requests went to %v", counts)
		}
	})
}

func TestRetryOfAStatusReachesTheBackup(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	primary := s.Backend(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	g := s.Start("upstreams: {app: {servers: [%q, {url: %q, backup: true}], retry: {statuses: 503}}}", primary.URL, s.Backend(gt.Say("backup")).URL)
	g.Get("/").Want(200, "backup")
}

func TestGoAwayOfThePrimaryDoesNotReachTheBackup(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Server = gt.H2
	primary, backup := s.Scripted(), s.Backend(gt.Say("backup"))
	g := s.Start("upstreams: {app: {servers: [%q, {url: %q, backup: true}]}}", primary.URL, backup.URL)
	var server *gt.Frames
	for _, leaves := range []bool{false, true} {
		reply := g.Go(g.Request("GET", "/", nil))
		if server == nil {
			server = primary.AcceptFrames()
		}
		stream := server.Expect(http2.FrameHeaders).Stream
		if leaves {
			testenv.Must(t, server.WriteGoAway(stream-2, http2.ErrCodeNo, nil))
			server = primary.AcceptFrames()
			stream = server.Expect(http2.FrameHeaders).Stream
		}
		server.Headers(stream, true, ":status: 204")
		reply().WantStatus(204)
	}
	equal(t, "connections to the backup", backup.Accepted(), 0)
}

func TestDrainedServerFinishesItsRequestsAndGetsNoMore(t *testing.T) {
	eachBalance(t, func(t *testing.T, s *gt.Setup, balance string) {
		arrived, finish := make(chan bool, 100), make(chan bool)
		old := s.Backend(func(w http.ResponseWriter, _ *http.Request) {
			arrived <- true
			<-finish
			_, _ = io.WriteString(w, "old")
		})
		g := s.Start("upstreams: {app: {%s, %s}}", old, balance)
		inFlight := g.Go(g.Request("GET", "/", nil))
		gt.Receive(t, arrived)

		testenv.Must(t, reload(g, s.Config("upstreams: {app: {servers: [{url: %q, weight: 0}, %q], %s}}", old.URL, s.Backend(gt.Say("new")).URL, balance)))
		close(finish)
		equal(t, "answers of the other server", postMany(g)["new"], 60)
		inFlight().Want(200, "old")
		equal(t, "servers that drain", g.Metric("upstream_servers", "state=draining"), 1)
		equal(t, "the status page says so", strings.Contains(g.Admin("/").Body, ">draining<"), true)
		g.AwaitMetric(1, "upstream_connections")
	})
}

func TestSetServersDrainsAndRestoresAGRPCServer(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
	a, b := s.GRPCBackend(&gt.Service{Name: "a"}), s.GRPCBackend(&gt.Service{Name: "b"})
	g := s.Before(a)
	client := pb.NewTestServiceClient(g.DialGRPC())
	stream, err := client.FullDuplexCall(t.Context())
	testenv.Must(t, err)
	for _, step := range []struct {
		servers []config.Server
		want    string
	}{
		{[]config.Server{{URL: a.URL}, {URL: b.URL, Backup: true}}, "a"},
		{[]config.Server{{URL: a.URL, Drain: true}, {URL: b.URL, Backup: true}}, "b"},
		{[]config.Server{{URL: a.URL, Drain: true}}, ""},
		{[]config.Server{{URL: a.URL}, {URL: b.URL, Drain: true}}, "a"},
	} {
		testenv.Must(t, g.SetServers("app", step.servers))
		for range 10 {
			reply, _ := client.UnaryCall(t.Context(), &pb.SimpleRequest{})
			equal(t, "the server of a new call", reply.GetServerId(), step.want)
		}
		testenv.Must(t, stream.Send(&pb.StreamingOutputCallRequest{}))
		_, err = stream.Recv()
		testenv.Must(t, err)
	}
}

func TestOnlyAWrittenZeroDrains(t *testing.T) {
	t.Parallel()
	cfg := gt.New(t).Config("upstreams: {app: {servers: [{url: 'http://a', weight: 0}, {url: 'http://b', weight: null}, 'http://c', {url: 'http://d', weight: 2}]}}")
	for i, server := range cfg.Upstreams["app"].Servers {
		equal(t, server.URL+" drains", server.Drain, i == 0)
	}
}
