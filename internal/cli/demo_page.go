package cli

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

// A shopServer is a sample backend. Its times vary by half in each direction.
type shopServer struct {
	beforeHeaders, beforeBody time.Duration
	failureRate               float64
}

// A shopRoute is a part of the sample shop, with an upstream of the same name.
type shopRoute struct {
	name     string
	method   string
	interval time.Duration // between requests
	servers  []shopServer
	cache    *gateway.RouteCache
}

var shopRoutes = []shopRoute{
	{"products", http.MethodGet, 20 * time.Millisecond, []shopServer{
		{beforeHeaders: 8 * time.Millisecond, beforeBody: 6 * time.Millisecond},
		{beforeHeaders: 250 * time.Millisecond, beforeBody: 6 * time.Millisecond},
		{beforeHeaders: 8 * time.Millisecond, beforeBody: 6 * time.Millisecond},
	}, nil},
	{"checkout", http.MethodPost, 100 * time.Millisecond, []shopServer{{beforeHeaders: 30 * time.Millisecond, failureRate: 0.05}}, nil},
	{"images", http.MethodGet, 50 * time.Millisecond, []shopServer{{beforeHeaders: 4 * time.Millisecond, beforeBody: 20 * time.Millisecond}},
		&gateway.RouteCache{DefaultTTL: 10 * time.Second}},
}

func (s shopServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	work := func(usual time.Duration) { wait.For(r.Context(), time.Duration(float64(usual)*(0.5+rand.Float64()))) }
	work(s.beforeHeaders)
	if rand.Float64() < s.failureRate {
		w.WriteHeader(http.StatusInternalServerError)
	}
	if s.beforeBody > 0 {
		_ = http.NewResponseController(w).Flush()
		work(s.beforeBody)
	}
	_, _ = io.WriteString(w, "ok\n")
}

// runPageDemo sends light traffic through a gateway to a shop that has a slow server and a failing one, until ctx ends.
func runPageDemo(ctx context.Context, out io.Writer) error {
	cfg := &gateway.Config{
		Listen: []gateway.Listener{{Name: "shop", Address: anyLoopback}}, Admin: gateway.Admin{Address: anyLoopback},
		Upstreams: map[string]gateway.Upstream{},
	}
	for _, route := range shopRoutes {
		upstream := gateway.Upstream{Balance: gateway.RoundRobin}
		for _, handler := range route.servers {
			listener, err := net.Listen("tcp", anyLoopback)
			if err != nil {
				return err
			}
			server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
			go func() { _ = server.Serve(listener) }() // it ends only with Close
			defer server.Close()
			upstream.Servers = append(upstream.Servers, gateway.Server{URL: "http://" + listener.Addr().String()})
		}
		cfg.Upstreams[route.name] = upstream
		cfg.Routes = append(cfg.Routes, gateway.Route{
			Name: route.name, Match: gateway.Match{PathPrefix: "/" + route.name}, Upstream: route.name, Cache: route.cache,
		})
	}
	g, err := gateway.Start(cfg, nil)
	if err != nil {
		return err
	}
	defer g.Close()
	fmt.Fprintf(out, "A sample shop is getting traffic. One of its servers is slow, and another fails now and then.\n"+
		"The status page shows which, and why:\n\n  http://%s/\n\nCtrl-C stops it.\n", g.AdminAddress())

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()
	var shoppers sync.WaitGroup
	for _, route := range shopRoutes {
		shoppers.Go(func() {
			for ctx.Err() == nil {
				url := fmt.Sprintf("http://%s/%s/%d", g.Addresses()[0], route.name, 1000+rand.IntN(30))
				shoppers.Go(func() { visit(ctx, client, route.method, url) })
				wait.For(ctx, route.interval)
			}
		})
	}
	shoppers.Wait()
	return nil
}

// visit ignores errors, which are for the status page to show.
func visit(ctx context.Context, client *http.Client, method, url string) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return
	}
	request.Host = "shop.example"
	response, err := client.Do(request)
	if err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}
