package grpcpool

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server is a real health service, reached through a dialer that can refuse.
type server struct {
	*grpc.Server
	address string
	allowed atomic.Int64 // how many more dials succeed
	dials   atomic.Int64
	conns   chan net.Conn
}

func newServer(t *testing.T, options ...grpc.ServerOption) *server {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &server{Server: grpc.NewServer(options...), address: listener.Addr().String(), conns: make(chan net.Conn, 1000)}
	s.allowed.Store(1000)
	pb.RegisterHealthServer(s, health.NewServer())
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	return s
}

func (s *server) dial(ctx context.Context, address string) (net.Conn, error) {
	s.dials.Add(1)
	if s.allowed.Add(-1) < 0 {
		return nil, errors.New("refused by the test")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		s.conns <- conn
	}
	return conn, err
}

var plaintext = grpc.WithTransportCredentials(insecure.NewCredentials())

func (s *server) pool(t *testing.T, options ...grpc.DialOption) *Pool {
	return s.securePool(t, append(options, plaintext)...)
}

func (s *server) securePool(t *testing.T, options ...grpc.DialOption) *Pool {
	const delay = 10 * time.Millisecond
	retry := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: delay, Multiplier: 1, MaxDelay: delay}, MinConnectTimeout: time.Minute,
	})
	p, err := New(s.address, append([]grpc.DialOption{grpc.WithContextDialer(s.dial), retry}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

func tuned(tune func(*settings)) grpc.DialOption {
	return option{set: func(s *settings) error { tune(s); return nil }}
}

func check(ctx context.Context, p *Pool, opts ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	_, err := pb.NewHealthClient(p).Check(ctx, &pb.HealthCheckRequest{}, opts...)
	return err
}

// hold opens a stream that stays open until the returned function is called.
func hold(t *testing.T, p *Pool) (pb.Health_WatchClient, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	stream, err := pb.NewHealthClient(p).Watch(ctx, &pb.HealthCheckRequest{})
	if err != nil {
		t.Error(err)
	}
	return stream, cancel
}

func awaitStats(t *testing.T, p *Pool, want Stats) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); p.Stats() != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("got %+v, want %+v", p.Stats(), want)
		}
	}
}
