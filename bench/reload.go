package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const reloaderRole = "reloader"

// reloadCosts are the mean CPU time of the whole process for one change, the garbage collector's included.
type reloadCosts struct{ AddRoute, SetServers time.Duration }

// reloading changes an embedded gateway with 5,000 routes, in a process of its own.
func reloading(r *rig) error {
	cmd, err := r.command(r.cores.subject, r.role(reloaderRole))
	if err != nil {
		return err
	}
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return err
	}
	var costs reloadCosts
	if err := json.Unmarshal(output, &costs); err != nil {
		return err
	}
	milliseconds := func(seconds float64) string { return figure.Number(1000*seconds) + " ms" }
	r.noteUnder("CPU to add one route to 5,000", costs.AddRoute.Seconds(), 0.020, milliseconds)
	r.noteUnder("CPU to set the servers of one upstream", costs.SetServers.Seconds(), 0.001, milliseconds)
	return nil
}

func measureReloads([]string) error {
	const routes, upstreams, reloads, serverChanges = 5000, 500, 40, 1000
	cfg := &gateway.Config{Listen: []gateway.Listener{{Address: "127.0.0.1:0"}}, Upstreams: map[string]gateway.Upstream{}}
	origins, err := startNumberedOrigins(3)
	if err != nil {
		return err
	}
	for i := range upstreams {
		cfg.Upstreams[fmt.Sprint("service", i)] = gateway.Upstream{Servers: origins[:1]}
	}
	addRoute := func() {
		i := len(cfg.Routes)
		cfg.Routes = append(cfg.Routes, gateway.Route{Match: gateway.Match{PathPrefix: routePrefix(i)}, Upstream: fmt.Sprint("service", i%upstreams)})
	}
	for range routes {
		addRoute()
	}
	g, err := gateway.Start(cfg, &gateway.Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer g.Close()

	var costs reloadCosts
	costs.AddRoute, err = meanCPU(reloads, func(int) error {
		addRoute()
		return g.Reload(cfg)
	})
	if err != nil {
		return err
	}
	if err := expectOrigin(g, len(cfg.Routes)-1, "0"); err != nil {
		return err
	}
	costs.SetServers, err = meanCPU(serverChanges, func(i int) error {
		return g.SetServers("service0", []gateway.Server{origins[1+i%2]})
	})
	if err != nil {
		return err
	}
	if err := expectOrigin(g, 0, "2"); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(costs)
}

// meanCPU ends with a collection, so that all the garbage of the calls is paid for.
func meanCPU(calls int, call func(i int) error) (time.Duration, error) {
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return 0, err
	}
	runtime.GC()
	before, err := cpuTime(self)
	if err != nil {
		return 0, err
	}
	for i := range calls {
		if err := call(i); err != nil {
			return 0, err
		}
	}
	runtime.GC()
	after, err := cpuTime(self)
	return (after - before) / time.Duration(calls), err
}

// startNumberedOrigins starts servers that each answer with their index, until the process ends.
func startNumberedOrigins(count int) ([]gateway.Server, error) {
	var origins []gateway.Server
	for i := range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, i) })
		go func() { _ = http.Serve(listener, answer) }()
		origins = append(origins, gateway.Server{URL: "http://" + listener.Addr().String()})
	}
	return origins, nil
}

// expectOrigin checks that a change took effect.
func expectOrigin(g *gateway.Gateway, route int, want string) error {
	response, err := http.Get("http://" + g.Addresses()[0].String() + routePrefix(route))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if string(body) != want {
		return fmt.Errorf("route %d answered %q, not %q", route, body, want)
	}
	return nil
}
