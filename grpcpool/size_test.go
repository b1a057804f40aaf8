package grpcpool

import (
	"context"
	"crypto/x509"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

func TestLoneCallerNeedsOneConnection(t *testing.T) {
	s := newServer(t, grpc.MaxConcurrentStreams(1))
	p := s.pool(t)
	time.Sleep(20 * time.Millisecond)
	if s.dials.Load() != 0 {
		t.Error("connected before the first call")
	}
	for range 50 {
		if err := check(t.Context(), p); err != nil {
			t.Fatal(err)
		}
	}
	if n := s.dials.Load(); n != 1 {
		t.Errorf("dialled %d times", n)
	}
}

func holdAtOnce(t *testing.T, p *Pool, n int) {
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() { hold(t, p) })
	}
	callers.Wait()
	if s := p.Stats(); s.InFlight != n || s.Size > n/2 {
		t.Errorf("with %d streams, 4 to a connection: %+v", n, s)
	}
}

func TestColdBurstGrowsUnderTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	s := newServer(t, grpc.MaxConcurrentStreams(4), grpc.Creds(credentials.NewServerTLSFromCert(&lender.TLS.Certificates[0])))
	holdAtOnce(t, s.securePool(t, grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, ""))), 40)
}

func TestColdBurstGrowsWithABundle(t *testing.T) {
	s := newServer(t, grpc.MaxConcurrentStreams(4))
	holdAtOnce(t, s.securePool(t, grpc.WithCredentialsBundle(insecure.NewBundle())), 100)
}

func TestCrowdingGrowsWithCores(t *testing.T) {
	p := newServer(t).pool(t)
	p.maxSizeForLoad = 3
	for range 4 * busyThreshold {
		hold(t, p)
		awaitStats(t, p, Stats{Size: len(p.active()), Ready: len(p.active()), InFlight: p.Stats().InFlight})
	}
	awaitStats(t, p, Stats{Size: 3, Ready: 3, InFlight: 4 * busyThreshold})
}

func TestMaxSizeQueues(t *testing.T) {
	p := newServer(t, grpc.MaxConcurrentStreams(1)).pool(t, WithMaxSize(2))
	_, endFirst := hold(t, p)
	_, endSecond := hold(t, p)
	done := make(chan error)
	go func() { done <- check(t.Context(), p) }()
	awaitStats(t, p, Stats{Size: 2, Ready: 2, InFlight: 3})
	endFirst()
	endSecond()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestShrinkingSparesOpenStreams(t *testing.T) {
	p := newServer(t, grpc.MaxConcurrentStreams(1)).pool(t, tuned(func(s *settings) { s.shrinkEvery = 10 * time.Millisecond }))
	var ends []context.CancelFunc
	for range 5 {
		_, end := hold(t, p)
		ends = append(ends, end)
	}
	last, endLast := hold(t, p)
	for _, end := range ends {
		end()
	}
	awaitStats(t, p, Stats{Size: 2, Ready: 2, InFlight: 1})
	if reply, err := last.Recv(); reply.GetStatus() != pb.HealthCheckResponse_SERVING {
		t.Errorf("the open stream got %v, %v", reply, err)
	}
	endLast()
	awaitStats(t, p, Stats{Size: 1, Ready: 1})
}

func TestNoCallFailsWhileTheSizeChanges(t *testing.T) {
	p := newServer(t, grpc.MaxConcurrentStreams(2)).pool(t, tuned(func(s *settings) { s.shrinkEvery = time.Millisecond }))
	for range 20 {
		callAtOnce(t, p, 20, codes.OK)
		time.Sleep(3 * time.Millisecond)
	}
	awaitStats(t, p, Stats{Size: 1, Ready: 1})
}

func callAtOnce(t *testing.T, p *Pool, n int, want codes.Code) {
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() {
			for range 5 {
				if err := check(t.Context(), p); status.Code(err) != want {
					t.Errorf("got %v, want %v", err, want)
				}
			}
		})
	}
	callers.Wait()
}

func TestDeadServerCausesNoGrowth(t *testing.T) {
	s := newServer(t)
	s.allowed.Store(0)
	p := s.pool(t)
	callAtOnce(t, p, 100, codes.Unavailable)
	awaitStats(t, p, Stats{Size: 1})
}

func TestRefusedGrowthFailsNoCall(t *testing.T) {
	s := newServer(t, grpc.MaxConcurrentStreams(2))
	s.allowed.Store(1)
	p := s.pool(t)
	for range 10 {
		callAtOnce(t, p, 10, codes.OK)
	}
	if size := p.Stats().Size; size > 8 {
		t.Errorf("grew to %d", size)
	}
}
