package grpcpool

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func TestBadOptions(t *testing.T) {
	for want, options := range map[string][]grpc.DialOption{
		"WithSize(0)":           {plaintext, WithSize(0)},
		"WithMaxSize(-1)":       {plaintext, WithMaxSize(-1)},
		"only one":              {plaintext, WithSize(2), WithMaxSize(3)},
		"no transport security": {},
		"service config":        {plaintext, grpc.WithDefaultServiceConfig("{")},
	} {
		if _, err := New("127.0.0.1:1", options...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPrefersTheLessBusy(t *testing.T) {
	p := newServer(t).pool(t, WithSize(2))
	p.Connect()
	awaitStats(t, p, Stats{Size: 2, Ready: 2})
	for range 40 {
		hold(t, p)
	}
	if n := p.first.busy.Load(); n != 20 {
		t.Errorf("one of two connections has %d of 40 streams", n)
	}
}

func TestALoneCallerLeavesNoHints(t *testing.T) {
	s := newServer(t)
	for _, options := range [][]grpc.DialOption{nil, {WithSize(1)}} {
		p := s.pool(t, options...)
		for range 20 {
			callAtOnce(t, p, 1, codes.OK)
		}
		if p.recent.Get() != nil {
			t.Errorf("with %d options, a hint is left that no pick would take", len(options))
		}
	}
}

func TestPassesOverBrokenConnections(t *testing.T) {
	s := newServer(t)
	p := s.pool(t, WithSize(3))
	callAtOnce(t, p, 1, codes.OK)
	awaitStats(t, p, Stats{Size: 3, Ready: 3})
	s.allowed.Store(0)
	(<-s.conns).Close()
	(<-s.conns).Close()
	awaitStats(t, p, Stats{Size: 3, Ready: 1})
	callAtOnce(t, p, 20, codes.OK)
	s.allowed.Store(1000)
	awaitStats(t, p, Stats{Size: 3, Ready: 3})
}

func TestWaitForReady(t *testing.T) {
	s := newServer(t, grpc.MaxConcurrentStreams(1))
	s.allowed.Store(0)
	p := s.pool(t, grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	if err := check(t.Context(), p, grpc.WaitForReady(false)); !strings.Contains(err.Error(), "refused by the test") {
		t.Errorf("the cause is missing from %q", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	callers.Go(func() {
		if err := check(ctx, p); status.Code(err) != codes.Canceled {
			t.Errorf("got %v", err)
		}
	})
	for range 3 {
		callers.Go(func() { hold(t, p) })
	}
	awaitStats(t, p, Stats{Size: 1, Waiting: 4})
	cancel()
	awaitStats(t, p, Stats{Size: 1, Waiting: 3})
	s.allowed.Store(1000)
	callers.Wait()
}

func TestServiceConfigTimeoutCoversConnecting(t *testing.T) {
	stall := func(ctx context.Context, _ string) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() }
	p := newServer(t).pool(t, grpc.WithContextDialer(stall),
		grpc.WithDefaultServiceConfig(`{"methodConfig":[{"name":[{}],"timeout":"0.02s"}]}`))
	var finished error
	_, err := pb.NewHealthClient(p).Check(t.Context(), &pb.HealthCheckRequest{}, grpc.OnFinish(func(err error) { finished = err }))
	if status.Code(err) != codes.DeadlineExceeded || status.Code(finished) != codes.DeadlineExceeded {
		t.Errorf("got %v, finished with %v", err, finished)
	}
}

func TestEveryEndOfAStreamIsCounted(t *testing.T) {
	s := newServer(t)
	p := s.pool(t)
	desc := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	idle := Stats{Size: 1, Ready: 1}

	_, abandon := hold(t, p)
	awaitStats(t, p, Stats{Size: 1, Ready: 1, InFlight: 1})
	abandon()
	awaitStats(t, p, idle)

	stream, _ := p.NewStream(t.Context(), desc, "/no.Such/Method")
	if err := stream.RecvMsg(new(pb.HealthCheckResponse)); status.Code(err) != codes.Unimplemented {
		t.Errorf("got %v", err)
	}
	awaitStats(t, p, idle)

	if _, err := p.NewStream(metadata.AppendToOutgoingContext(t.Context(), "bad key", ""), desc, "/a/b"); err == nil {
		t.Error("a stream opened with bad metadata")
	}
	awaitStats(t, p, idle)

	hold(t, p)
	p.Close()
	awaitStats(t, p, Stats{Size: 1})
}

func TestInterceptorsRunOnceInOrder(t *testing.T) {
	var ran []string
	note := func(name string) grpc.UnaryClientInterceptor {
		return func(ctx context.Context, method string, args, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			ran = append(ran, name)
			return next(ctx, method, args, reply, cc, opts...)
		}
	}
	twice := func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, _ ...grpc.CallOption) (grpc.ClientStream, error) {
		if _, err := next(ctx, desc, cc, method); err != nil {
			return nil, err
		}
		return next(ctx, desc, cc, method)
	}
	p := newServer(t, grpc.MaxConcurrentStreams(1)).pool(t,
		grpc.WithChainUnaryInterceptor(note("inner")), grpc.WithUnaryInterceptor(note("outer")), grpc.WithStreamInterceptor(twice))
	_, end := hold(t, p)
	if err := check(t.Context(), p); err != nil || !slices.Equal(ran, []string{"outer", "inner"}) {
		t.Errorf("got %v after %v", err, ran)
	}
	awaitStats(t, p, Stats{Size: 3, Ready: 3, InFlight: 2})
	end()
	awaitStats(t, p, Stats{Size: 3, Ready: 3})
}

func TestCloseWhileCallsRun(t *testing.T) {
	s := newServer(t, grpc.MaxConcurrentStreams(2))
	for range 10 {
		p := s.pool(t)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				err := check(t.Context(), p)
				for err == nil {
					err = check(t.Context(), p)
				}
				// A ClientConn too gives Unavailable if its transport is first to notice.
				if code := status.Code(err); code != codes.Canceled && code != codes.Unavailable {
					t.Errorf("got %v", err)
				}
			})
		}
		callAtOnce(t, p, 1, codes.OK)
		if err := p.Close(); err != nil {
			t.Error(err)
		}
		callers.Wait()
		callAtOnce(t, p, 1, codes.Canceled)
		if s := p.Stats(); p.Close() == nil || s.InFlight+s.Ready+s.Waiting != 0 {
			t.Errorf("after closing: %+v", s)
		}
	}
}
