package loadtest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

// A heldClock is an observer whose delay the server sets.
type heldClock struct {
	delay     atomic.Int64
	latencies chan time.Duration
}

func (c *heldClock) Delay() time.Duration                   { return time.Duration(c.delay.Load()) }
func (c *heldClock) Finished(latency time.Duration, _ bool) { c.latencies <- latency }

func TestASustainedLoadFollowsItsObserversClock(t *testing.T) {
	clock := &heldClock{latencies: make(chan time.Duration, 1000)}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { clock.delay.Store(int64(time.Hour)) }))
	defer server.Close()
	subject, err := Request{}.Subject(t.Context(), server.URL)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	first := make(chan time.Duration, 1)
	go func() {
		first <- <-clock.latencies
		time.AfterFunc(100*time.Millisecond, stop)
	}()
	done, err := (&Load{Connections: []int{1}, Rate: 200}).Sustain(ctx, subject, clock)
	if err != nil {
		t.Fatal(err)
	}
	if latency := <-first; done.Requests != 1 || latency != 0 {
		t.Errorf("with the clock held for an hour, there were %d requests, and the first took %v", done.Requests, latency)
	}
}
