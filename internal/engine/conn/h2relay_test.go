package conn

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/testkit/sim"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// An h2Relay joins server sides straight to one client side.
type h2Relay struct {
	client Client
	ready  chan struct{}
}

func (r *h2Relay) Open(client Stream, _ *Peer) Stream { return r.client.Open(client) }
func (*h2Relay) Refused(message.Cause)                {}
func (*h2Relay) Gone(Client, message.Fault)           {}

func (r *h2Relay) Vacant(c Client) {
	if r.client == nil {
		r.client = c
		close(r.ready)
	}
}

func newH2TestServer(local *Local, h Handler) *Server {
	return &Server{Local: local, Handler: h, Timeouts: ServerTimeouts{Head: h2TestHead, Idle: h2TestIdle}}
}

// startH2Relay relays to a backend over real sockets, and returns its own address.
func startH2Relay(t *testing.T, backend net.Listener, serverTLS, clientTLS *tls.Config) string {
	group, err := loop.NewGroup(loop.Options{Loops: 1, Log: slog.New(slog.NewTextHandler(h2FailOnLog{t}, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(group.Stop)
	local, relay := NewLocal(group.Loops[0]), &h2Relay{ready: make(chan struct{})}
	server := newH2TestServer(local, relay)
	server.TLS = serverTLS
	listener, err := group.Listen("127.0.0.1:0", server.Serve)
	if err != nil {
		t.Fatal(err)
	}
	address := loop.Address{TCP: netip.MustParseAddrPort(backend.Addr().String())}
	local.Dial(&Target{Address: address, Protocol: HTTP2, TLS: HTTP2.ClientTLS(clientTLS, "127.0.0.1")}, time.Minute, relay)
	group.Start()
	select {
	case <-relay.ready:
	case <-time.After(20 * time.Second):
		t.Fatal("the backend did not greet")
	}
	return listener.Address().String()
}

func TestH2BetweenNetHTTPPeers(t *testing.T) {
	cert, listener := testenv.NewCertificate(t, "127.0.0.1"), testenv.Listen(t)
	backend := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for r.URL.Path == "/endless" {
			if _, err := w.Write(make([]byte, 1<<16)); err != nil {
				return
			}
		}
		_, _ = io.Copy(w, r.Body)
		w.Header().Set(http.TrailerPrefix+"Echo", r.Header.Get("Cookie")+r.Trailer.Get("Sum"))
		w.(http.Flusher).Flush()
	})}
	go func() { _ = backend.ServeTLS(listener, cert.CertFile, cert.KeyFile) }()
	defer backend.Close()
	url := "https://" + startH2Relay(t, listener,
		&tls.Config{Certificates: []tls.Certificate{cert.Certificate}, NextProtos: ServerProtocols()}, &tls.Config{RootCAs: cert.Roots})
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: cert.Roots}, ForceAttemptHTTP2: true,
	}}
	defer client.CloseIdleConnections()

	unread, err := client.Get(url + "/endless")
	if err != nil || unread.ProtoMajor != 2 {
		t.Fatalf("got %v, %v", unread, err)
	}
	defer unread.Body.Close()
	var calls sync.WaitGroup
	for _, size := range []int{1, 4080, 16384, 65535, 65536, 1 << 20, 5 << 20} {
		calls.Go(func() {
			body := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(body)
			request, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
			request.Header.Set("Cookie", "a=1; b=2")
			request.Trailer = http.Header{"Sum": {"!"}}
			reply, err := client.Do(request)
			if err != nil {
				t.Error(err)
				return
			}
			defer reply.Body.Close()
			if got, err := io.ReadAll(reply.Body); err != nil || !bytes.Equal(got, body) || reply.Trailer.Get("Echo") != "a=1; b=2!" {
				t.Errorf("%d bytes came back as %d with %v, error %v", size, len(got), reply.Trailer, err)
			}
		})
	}
	calls.Wait()
}

func TestH2BetweenGRPCPeers(t *testing.T) {
	listener, backend, statuses := testenv.Listen(t), grpc.NewServer(), health.NewServer()
	grpc_health_v1.RegisterHealthServer(backend, statuses)
	go func() { _ = backend.Serve(listener) }()
	defer backend.Stop()
	channel, err := grpc.NewClient(startH2Relay(t, listener, nil, nil), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer channel.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := grpc_health_v1.NewHealthClient(channel)
	watch, err := client.Watch(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		t.Fatal(err)
	}
	for range 300 {
		if _, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{}); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("a", 1<<20)}); status.Code(err) != codes.NotFound {
		t.Errorf("an unknown service gives %v", err)
	}
	first, err := watch.Recv()
	statuses.Shutdown()
	if second, _ := watch.Recv(); err != nil || first.GetStatus().String() != "SERVING" || second.GetStatus().String() != "NOT_SERVING" {
		t.Errorf("watched %v and %v, error %v", first, second, err)
	}
}

// An h2Unary is either end of a unary call that allocates nothing itself.
type h2Unary struct {
	Stream
	reply    *message.Head
	trailers []message.Field
	payload  []byte
	answered int
}

func (u *h2Unary) Open(client Stream, _ *Peer) Stream { u.Stream = client; return u }
func (*h2Unary) Refused(message.Cause)                {}
func (*h2Unary) Head(*message.Head, bool)             {}
func (u *h2Unary) Trailers([]message.Field)           { u.answered++ }

func (u *h2Unary) Data(_ []byte, end bool) bool {
	if end {
		u.Stream.Head(u.reply, false)
		u.Stream.Data(u.payload, false)
		u.Stream.Trailers(u.trailers)
	}
	return true
}

// h2Calls returns a function that makes a batch of calls from our client side to our server side.
func h2Calls(tb testing.TB, batch int) func() {
	group, err := loop.NewGroup(loop.Options{Loops: 1})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(group.Stop)
	contentType := message.NewField("content-type", "application/grpc")
	u := &h2Unary{
		reply:    &message.Head{Status: 200, Length: -1, Fields: []message.Field{contentType}},
		trailers: []message.Field{message.NewField("grpc-status", "0"), message.NewField("grpc-message", "")},
		payload:  make([]byte, 64),
	}
	request := &message.Head{
		Method: []byte("POST"), Authority: []byte("backend:50051"), Target: []byte("/pkg.Service/Method"), Length: -1,
		AcceptsTrailers: true, Fields: []message.Field{contentType, message.NewField("user-agent", "grpc-go/1.86.0")},
	}
	local, owner := NewLocal(group.Loops[0]), &h2Relay{ready: make(chan struct{})}
	listener, err := group.Listen("127.0.0.1:0", newH2TestServer(local, u).Serve)
	if err != nil {
		tb.Fatal(err)
	}
	local.Dial(&Target{Address: loop.Address{TCP: listener.Address()}, Protocol: HTTP2}, time.Minute, owner)
	for owner.client == nil {
		local.Loop.Turn(loop.Never)
	}
	return func() {
		for range batch {
			s := owner.client.Open(u)
			s.Head(request, false)
			s.Data(u.payload, true)
		}
		for u.answered = 0; u.answered < batch; {
			local.Loop.Turn(loop.Never)
		}
	}
}

func TestH2CallsDoNotAllocate(t *testing.T) {
	const batch = 100
	calls := h2Calls(t, batch)
	calls()
	// The portable driver allocates a little for each write, which a batch shares.
	if n := testing.AllocsPerRun(50, calls); n >= batch/4 || n > 0 && runtime.GOOS == "linux" {
		t.Errorf("%v allocations for %d calls", n, batch)
	}
}

func BenchmarkH2HundredCalls(b *testing.B) {
	calls := h2Calls(b, 100)
	b.ReportAllocs()
	for b.Loop() {
		calls()
	}
}

// An h2Echo returns a request's body, with back-pressure.
type h2Echo struct{ Stream }

func (h2Echo) Open(client Stream, _ *Peer) Stream { return h2Echo{client} }
func (h2Echo) Refused(message.Cause)              {}
func (e h2Echo) Head(_ *message.Head, end bool)   { e.Stream.Head(h2Status(200), end) }
func (h2Echo) Reset(message.Fault)                {}

func TestH2OnABadNetwork(t *testing.T) {
	whole := 0
	for seed := range uint64(40) {
		n := sim.New(seed, slog.New(slog.NewTextHandler(h2FailOnLog{t}, nil)))
		local, owner := NewLocal(n.Loop), &h2Relay{ready: make(chan struct{})}
		listener, _ := n.Group.Listen("127.0.0.1:80", newH2TestServer(local, h2Echo{}).Serve)
		local.Dial(&Target{Address: loop.Address{TCP: listener.Address()}, Protocol: HTTP2}, time.Minute, owner)
		n.Run(time.Second)
		n.Faults = sim.Faults{Latency: time.Millisecond, Split: 0.3, ShortWrite: 0.3, Stall: 0.02, StallTime: time.Second}
		if seed%2 == 1 {
			n.Faults.Reset, n.Faults.Cut = 0.004, 0.004
		}
		b, sent := &h2Bench{client: owner.client}, map[*h2Party][]byte{}
		for i := 0; i < 12 && b.client.Room() > 0; i++ {
			body := make([]byte, n.Rand.IntN(200000))
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(body)
			p := b.call("POST", false)
			p.Data(body, true)
			n.Run(time.Millisecond)
			if i%5 == 4 && !slices.Contains(p.log, "end") && p.fault.Cause == message.Finished {
				p.Reset(message.Fault{Cause: message.ClientGone})
			} else {
				sent[p] = body
			}
		}
		n.Run(10 * time.Minute)
		for p, body := range sent {
			if slices.Contains(p.log, "end") && bytes.Equal(p.body, body) {
				whole++
			} else if seed%2 == 0 || p.fault.Cause == message.Finished || !bytes.HasPrefix(body, p.body) {
				t.Errorf("seed %d: %d of %d bytes came back, with %q", seed, len(p.body), len(body), p.log)
			}
		}
		if n.Loop.Sockets() != 1 || n.Loop.Buffers.Lent() != 0 || local.h2.lent != 0 {
			t.Errorf("seed %d leaks: %d sockets, %d buffers, %d of window", seed, n.Loop.Sockets()-1, n.Loop.Buffers.Lent(), local.h2.lent)
		}
		n.Group.Stop()
	}
	if whole == 0 {
		t.Error("no exchange finished")
	}
}
