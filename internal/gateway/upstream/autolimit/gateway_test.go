package autolimit_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gt.Main(m) }

// A crowd is clients that post one request after another, and check that each body comes back.
type crowd struct {
	answered, refused, wrong atomic.Int64
	stop                     func()
}

func newCrowd(t *testing.T, clients int, client func(context.Context, *crowd)) *crowd {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	c := &crowd{stop: func() {
		cancel()
		running.Wait()
	}}
	t.Cleanup(c.stop)
	for range clients {
		running.Go(func() { client(ctx, c) })
	}
	return c
}

func startCrowd(t *testing.T, g *gt.Gateway, clients int, upload time.Duration) *crowd {
	idle := make(chan *http.Client, clients)
	for range clients {
		idle <- g.NewClient()
	}
	return newCrowd(t, clients, func(ctx context.Context, c *crowd) {
		client := <-idle
		for ctx.Err() == nil {
			c.post(ctx, client, g.URL, upload)
		}
	})
}

func (c *crowd) call(ctx context.Context, client pb.TestServiceClient) {
	_, err := client.UnaryCall(ctx, &pb.SimpleRequest{})
	switch status.Code(err) {
	case codes.OK, codes.Canceled:
	case codes.Unavailable:
		c.refused.Add(1)
		time.Sleep(100 * time.Millisecond)
	default:
		c.wrong.Add(1)
	}
}

// overloadUntilLimited returns a gateway whose limit is well under the crowd's 40 clients. A stall of the machine
// can spoil the latencies that one gateway learns from, so it may start another.
func overloadUntilLimited(t *testing.T, s *gt.Setup, backend *gt.Backend, start func(*gt.Gateway) *crowd) (*gt.Gateway, *crowd) {
	t.Helper()
	for range 4 {
		g := s.Start("upstreams: {app: {%s, max_requests: auto}}", backend)
		c := start(g)
		for range 60 {
			time.Sleep(200 * time.Millisecond)
			limit := g.Metric("upstream_max_requests", "upstream=app")
			if limit > 0 && limit < 20 && c.refused.Load() > 0 {
				return g, c
			}
		}
		c.stop()
		g.AwaitMetric(0, "requests_in_flight")
	}
	t.Fatal("no gateway found a limit well under the number of clients")
	return nil, nil
}

// A pause is an empty part of a body that takes time.
type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

func (c *crowd) post(ctx context.Context, client *http.Client, url string, upload time.Duration) {
	var content io.Reader = strings.NewReader("hello")
	if upload > 0 {
		content = io.MultiReader(content, pause(upload))
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, content)
	response, err := client.Do(request)
	var body []byte
	if err == nil {
		body, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	switch {
	case ctx.Err() != nil:
	case err == nil && string(body) == "hello":
		c.answered.Add(1)
	case err == nil && response.StatusCode == http.StatusServiceUnavailable:
		c.refused.Add(1)
		time.Sleep(100 * time.Millisecond)
	default:
		c.wrong.Add(1)
	}
}

func echoAfter(work func()) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		work()
		_, _ = w.Write(body)
	}
}

var pairs = []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H2, Server: gt.H2}}

func TestAGatewayFindsTheLimitAndKeepsItOverAReload(t *testing.T) {
	gt.Each(t, pairs, func(t *testing.T, s *gt.Setup) {
		s.Loops = 2
		workers := make(chan struct{}, 4)
		backend := s.Backend(echoAfter(func() {
			workers <- struct{}{}
			time.Sleep(40 * time.Millisecond)
			<-workers
		}))
		g, c := overloadUntilLimited(t, s, backend, func(g *gt.Gateway) *crowd { return startCrowd(t, g, 40, 0) })
		changed := s.Config("upstreams: {app: {%s, max_requests: AUTO, balance: round_robin}}", backend)
		testenv.Must(t, g.Reload(func() (*config.Config, error) { return changed, nil }))
		if g.Metric("upstream_max_requests") == 0 {
			t.Error("the reload lifted the limit")
		}
		c.stop()
		g.AwaitMetric(0, "requests_in_flight")
		g.Get("/").WantStatus(http.StatusOK)
		if c.wrong.Load() > 0 || !strings.Contains(g.Admin("/requests").Body, "begun to queue") {
			t.Errorf("%d wrong responses; the samples are %s", c.wrong.Load(), g.Admin("/requests").Body)
		}
	})
}

func TestAGatewayFindsTheLimitOfAGRPCServer(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H2, Server: gt.H2}}, func(t *testing.T, s *gt.Setup) {
		workers := make(chan struct{}, 4)
		queue := grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			workers <- struct{}{}
			time.Sleep(40 * time.Millisecond)
			<-workers
			return handle(ctx, request)
		})
		g, c := overloadUntilLimited(t, s, s.GRPCBackend(&gt.Service{}, queue), func(g *gt.Gateway) *crowd {
			client := pb.NewTestServiceClient(g.DialGRPC())
			return newCrowd(t, 40, func(ctx context.Context, c *crowd) {
				for ctx.Err() == nil {
					c.call(ctx, client)
				}
			})
		})
		c.stop()
		g.AwaitMetric(0, "requests_in_flight")
		_, err := pb.NewTestServiceClient(g.DialGRPC()).UnaryCall(t.Context(), &pb.SimpleRequest{})
		if err != nil || c.wrong.Load() > 0 {
			t.Errorf("%d calls went wrong, and the one after them gives %v", c.wrong.Load(), err)
		}
	})
}

func TestAGatewayRefusesNothingToABackendThatTurnsSlow(t *testing.T) {
	gt.Each(t, pairs, func(t *testing.T, s *gt.Setup) {
		s.Loops = 2
		var served atomic.Int64
		g := s.Start("upstreams: {app: {%s, max_requests: auto}}", s.Backend(echoAfter(func() {
			if served.Add(1) > 40 {
				time.Sleep(200 * time.Millisecond)
			}
		})))
		c := startCrowd(t, g, 20, 0)
		testenv.Eventually(t, "many slow responses", func() bool { return c.answered.Load() > 300 })
		if c.refused.Load() > 0 || c.wrong.Load() > 0 {
			t.Errorf("%d were refused, and %d went wrong", c.refused.Load(), c.wrong.Load())
		}
	})
}

// A held request's body arrives while it waits, so timing the upload too would make it look like a queue.
func TestAGatewayDoesNotTakeSlowUploadsForAQueue(t *testing.T) {
	gt.Each(t, pairs, func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s, max_requests: auto}}", s.Backend(echoAfter(func() {})))
		g.Get("/").WantStatus(http.StatusOK)
		c := startCrowd(t, g, 30, 150*time.Millisecond)
		testenv.Eventually(t, "many responses", func() bool { return c.answered.Load() > 700 })
		if c.refused.Load() > 0 || c.wrong.Load() > 0 {
			t.Errorf("%d were refused, and %d went wrong", c.refused.Load(), c.wrong.Load())
		}
	})
}

func TestWhereAutoIsRefused(t *testing.T) {
	for upstream, want := range map[string]string{
		"servers: 'tcp://127.0.0.1:1', max_requests: auto":         "auto is for HTTP and gRPC",
		"servers: 'http://127.0.0.1:1', max_requests: automatic":   "neither a whole number nor auto",
		"servers: 'http://127.0.0.1:1', max_requests: -2147483648": "neither a whole number nor auto",
		"servers: 'http://127.0.0.1:1', max_requests: -1":          "cannot be negative",
	} {
		_, err := config.Load(testenv.TempFile(t, "fullbore.yaml", "listen: :0\nupstreams: {app: {"+upstream+"}}\nroutes: {upstream: app}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", upstream, err, want)
		}
	}
}
