package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

// mirror sends back the pattern that it was sent, and says which version of the file it belongs to. With
// faults, it fails some requests before the reply and some in the middle of it.
func mirror(t *testing.T, version string, faults bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		seed, _ := strconv.Atoi(r.Header.Get("X-Seed"))
		size, err := gt.CheckPattern(seed, r.Body)
		if errors.Is(err, gt.ErrWrongBytes) {
			t.Errorf("request %d: %v", seed, err)
		}
		if routed := r.Header.Get("X-Version"); version != "both" && routed != version {
			t.Errorf("request %d passed the route of version %s, and reached a server of version %s", seed, routed, version)
		}
		switch {
		case faults && seed%5 == 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		case faults && seed%5 == 1:
			_, _ = io.Copy(gt.Flushing(w), gt.Pattern(seed, size/2))
			panic(http.ErrAbortHandler)
		case err != nil, faults && seed%5 == 2:
			panic(http.ErrAbortHandler)
		default:
			_, _ = io.Copy(w, gt.Pattern(seed, size))
		}
	}
}

// exchangeChecked reports whether the reply came whole. It may fail, but never be wrong.
func exchangeChecked(t *testing.T, g *gt.Gateway, seed int) bool {
	size := int64(seed * 7919 % 80_000)
	reply, err := g.Client.Do(g.Request("PUT", "/", gt.Pattern(seed, size), fmt.Sprint("X-Seed: ", seed)))
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return false
	}
	got, err := gt.CheckPattern(seed, reply.Body)
	if errors.Is(err, gt.ErrWrongBytes) || err == nil && got != size {
		t.Errorf("reply %d: %d bytes of %d, error %v", seed, got, size, err)
	}
	return err == nil
}

func TestThousandReloadsMixNothingUp(t *testing.T) {
	const reloads, clients = 1000, 6
	gt.Each(t, []gt.Pair{{Client: gt.H1, Server: gt.H2}, {Client: gt.H2TLS, Server: gt.H1}}, func(t *testing.T, s *gt.Setup) {
		const file = `upstreams: {app: {%s, retry: {statuses: [503], budget_percent: 100}, ejection: {off: true}}}
			routes: {upstream: app, request_headers: {set: {X-Version: %s}}}`
		s.Loops = 2
		stays := s.Backend(mirror(t, "both", true))
		servers := func(version string) string {
			return gt.Servers(stays, s.Backend(mirror(t, version, true)), s.Backend(mirror(t, version, false)))
		}
		a := servers("a")
		g := s.Start(file, a, "a")
		versions := []*config.Config{s.Config(file, servers("b"), "b"), s.Config(file, a, "a")}

		var seeds, whole atomic.Int64
		var stop atomic.Bool
		var running sync.WaitGroup
		finished := make(chan struct{}, 1)
		for range clients {
			running.Go(func() {
				for !stop.Load() {
					if exchangeChecked(t, g, int(seeds.Add(1))) {
						whole.Add(1)
					}
					select {
					case finished <- struct{}{}:
					default:
					}
				}
			})
		}
		for i := range reloads {
			if i%2 == 0 {
				<-finished // so that the traffic keeps pace
			}
			equal(t, "the reload's error", reload(g, versions[i%2]), nil)
		}
		stop.Store(true)
		running.Wait()
		if whole.Load() < seeds.Load()/3 {
			t.Errorf("only %d of %d replies came whole", whole.Load(), seeds.Load())
		}
		g.AwaitMetric(0, "requests_in_flight")
	})
}
