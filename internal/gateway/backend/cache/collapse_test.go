package cache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

const request = "GET / HTTP/1.1\r\nHost: test\r\n\r\n"

func TestAThousandMissesMakeOneRequest(t *testing.T) {
	const clients = 1000
	s := gatewaytest.New(t)
	s.Loops = 4
	proceed := make(chan struct{})
	o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, n int64) {
		<-proceed
		fmt.Fprint(w, n)
	})
	g := s.Start(cachedRoute, o)
	var wires []*gatewaytest.Wire
	for range clients {
		wires = append(wires, g.Dial().Send(request))
	}
	awaitInFlight(t, g, clients)
	close(proceed)
	for _, w := range wires {
		w.Reply().Want(200, "1")
	}
	o.wantRequests(t, 1)
}

func TestWaitersStreamAndOutliveTheFirstClient(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		s.Loops = 2
		pieces := make(chan string)
		o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, _ int64) {
			for piece := range pieces {
				fmt.Fprint(gatewaytest.Flushing(w), piece)
			}
		})
		g := s.Start(cachedRoute, o)
		ctx, leave := context.WithCancel(t.Context())
		first := g.Go(g.Request("GET", "/", nil).WithContext(ctx))
		await(t, "the first request", func() bool { return o.requests.Load() == 1 })
		second := g.Go(g.Request("GET", "/", nil))
		awaitInFlight(t, g, 2)
		leave()
		first()
		awaitInFlight(t, g, 1)
		pieces <- "one "
		late := g.Open(g.Request("GET", "/", nil))
		gatewaytest.Expect(t, late, "one ")
		pieces <- "two"
		gatewaytest.Expect(t, late, "two")
		close(pieces)
		wantStatus(t, second().Want(200, "one two"), "fwd=uri-miss; fwd-status=200; collapsed")
		wantStatus(t, g.Get("/").Want(200, "one two"), "hit")
		o.wantRequests(t, 1)
	})
}

// The origin answers a group of requests only once all have come, so any that waited for another would hang.
func TestWaitersGetOnlyWhatIsForThem(t *testing.T) {
	const clients, users = 12, 3
	for target, later := range map[string]int{"/?Vary=User": users - 1, "/?Cache-Control=private": clients - 1, "/?Set-Cookie=a=b": clients - 1} {
		s := gatewaytest.New(t)
		s.Loops = 2
		proceed := make(chan struct{})
		var arrived sync.WaitGroup
		o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, n int64) {
			if n == 1 {
				<-proceed
			} else {
				arrived.Done()
				arrived.Wait()
			}
			fmt.Fprint(w, r.Header.Get("User"))
		})
		g := s.Start(cachedRoute, o)
		ask := func() (replies []func() gatewaytest.Reply) {
			for i := range clients {
				replies = append(replies, g.Go(g.Request("GET", target, nil, fmt.Sprint("User: ", i%users))))
			}
			return replies
		}
		check := func(replies []func() gatewaytest.Reply) {
			for i, reply := range replies {
				reply().Want(200, fmt.Sprint(i%users))
			}
		}
		arrived.Add(later)
		replies := ask()
		awaitInFlight(t, g, clients)
		close(proceed)
		check(replies)
		o.wantRequests(t, int64(1+later))
		if later == clients-1 {
			arrived.Add(clients)
			check(ask())
		}
	}
}

func TestACutBodyIsNeitherStoredNorWhole(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		cut := make(chan struct{})
		o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, n int64) {
			fmt.Fprint(gatewaytest.Flushing(w), n)
			if n == 1 {
				<-cut
				panic(http.ErrAbortHandler)
			}
		})
		g := s.Start(cachedRoute, o)
		bodies := []io.Reader{g.Open(g.Request("GET", "/", nil)), g.Open(g.Request("GET", "/", nil))}
		close(cut)
		for _, body := range bodies {
			if text, err := io.ReadAll(body); err == nil {
				t.Errorf("a cut body reads as the whole %q", text)
			}
		}
		g.Get("/").Want(200, "2")
	})
}

func TestSlowClientsAndLargeBodies(t *testing.T) {
	for _, c := range []struct {
		name, maxObject string
		size            int64
		declared        bool
		changes         bool // each response is another
		requests        int64
	}{
		{name: "stored", maxObject: "16MiB", size: 12 << 20, requests: 1},
		{name: "declared too large", maxObject: "1MiB", size: 12 << 20, declared: true, requests: 3},
		{name: "found too large", maxObject: "1MiB", size: 12 << 20, requests: 1},
		{name: "left behind", maxObject: "1MiB", size: 48 << 20, requests: 2},
		{name: "left behind for good", maxObject: "1MiB", size: 48 << 20, changes: true, requests: 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := gatewaytest.New(t)
			s.Loops = 2
			proceed := make(chan struct{})
			o := newOrigin(s, func(w http.ResponseWriter, _ *http.Request, n int64) {
				if c.declared {
					w.Header().Set("Content-Length", fmt.Sprint(c.size))
				}
				w.(http.Flusher).Flush()
				<-proceed
				seed := 1
				if c.changes {
					seed = int(n)
				}
				_, _ = io.Copy(w, gatewaytest.Pattern(seed, c.size))
			})
			g := s.Start(`
				cache: {max_object: %s}
				upstreams: {app: {%s}}
				routes: [{upstream: app, cache: true}]`, c.maxObject, o)
			slow, fast, leaving := g.Open(g.Request("GET", "/", nil)), g.Open(g.Request("GET", "/", nil)), g.Open(g.Request("GET", "/", nil))
			_ = leaving.Close()
			close(proceed)
			if size, err := gatewaytest.CheckPattern(1, fast); size != c.size || err != nil {
				t.Errorf("the fast client got %d bytes: %v", size, err)
			}
			size, err := gatewaytest.CheckPattern(1, slow)
			if cut := err != nil && !errors.Is(err, gatewaytest.ErrWrongBytes); c.changes && !cut || !c.changes && (size != c.size || err != nil) {
				t.Errorf("the slow client got %d bytes: %v", size, err)
			}
			o.wantRequests(t, c.requests)
		})
	}
}

// Few URLs and little memory make fills, purges, evictions and departures meet on all loops.
func TestManyLoopsAtOnce(t *testing.T) {
	const clients, requests, size = 8, 60, 150 << 10
	s := gatewaytest.New(t)
	s.Loops = 4
	o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, _ int64) {
		seed, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Surrogate-Key", "all")
		_, _ = io.Copy(w, gatewaytest.Pattern(seed, int64(seed)*size))
	})
	g := s.Start(`
		cache: {memory: 1MiB, max_object: 500KiB, purge_from: [127.0.0.1]}
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true}]`, o)
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(client)))
			for range requests {
				seed := 1 + random.IntN(5)
				target := fmt.Sprint("/", seed)
				switch random.IntN(10) {
				case 0:
					purge(g, target)
				case 1:
					purge(g, target, "Surrogate-Key: all")
				case 2:
					ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
					g.Do(g.Request("GET", target, nil).WithContext(ctx))
					cancel()
				default:
					if n, err := gatewaytest.CheckPattern(seed, strings.NewReader(g.Get(target).Body)); n != int64(seed)*size || err != nil {
						t.Errorf("%s has %d right bytes: %v", target, n, err)
					}
				}
			}
		})
	}
	all.Wait()
	g.Close()
	if mapped := g.CacheStats().Mapped; mapped != 0 {
		t.Errorf("objects in %d bytes are still held", mapped)
	}
}

func TestALateWaiterDoesNotShareATimeout(t *testing.T) {
	const timeout = 2 * time.Second
	s := gatewaytest.New(t)
	o := newOrigin(s, func(w http.ResponseWriter, r *http.Request, n int64) {
		if n == 1 {
			<-r.Context().Done()
		}
		fmt.Fprint(w, n)
	})
	g := s.Start(`
		upstreams: {app: {%s}}
		routes: [{upstream: app, cache: true, timeouts: {response: %s}}]`, o, timeout)
	first := g.Go(g.Request("GET", "/", nil))
	await(t, "the first request", func() bool { return o.requests.Load() == 1 })
	time.Sleep(timeout * 9 / 10)
	g.Get("/").Want(200, "2")
	first().WantStatus(504)
}
