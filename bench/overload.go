package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	narrowOriginRole = "narrow-origin"
	narrowWorkers    = 20
	narrowWork       = 20 * time.Millisecond
)

// serveNarrowOrigin works on a few requests at a time and queues the rest, even those whose clients have left.
func serveNarrowOrigin(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	workers := make(chan struct{}, narrowWorkers)
	return http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		workers <- struct{}{}
		time.Sleep(narrowWork)
		<-workers
	}))
}

// A loadResult is part of what fullbore load prints.
type loadResult struct {
	Requests, Failed int
	Goodput          float64
	Latency          struct{ P99 float64 } `json:"latency_ms"`
}

// load runs fullbore load on the support core.
func (r *rig) load(args ...string) (result loadResult, err error) {
	cmd, err := r.command(r.cores.support, append([]string{r.fullbore, "load", "--json"}, args...))
	if err != nil {
		return result, err
	}
	output, exitErr := cmd.Output() // it exits with 1 if nothing succeeded, which is a result too
	if json.Unmarshal(output, &result) != nil {
		return result, fmt.Errorf("fullbore load printed no result: %w", exitErr)
	}
	return result, nil
}

// overload offers a backend three times its peak, and then half of it. The limit is given time to settle first.
func overload(maxRequests string, settle time.Duration) func(*rig) error {
	return func(r *rig) error { return measureOverload(r, maxRequests, settle) }
}

func measureOverload(r *rig, maxRequests string, settle time.Duration) error {
	address, err := freeAddress()
	if err != nil {
		return err
	}
	if _, err := r.serve(r.cores.support, address, r.role(narrowOriginRole, address)...); err != nil {
		return err
	}
	gateway, err := r.startConfigured(fmt.Sprintf("upstreams: {origin: {servers: 'http://%s', max_requests: %s}}\nroutes: {upstream: origin}", address, maxRequests))
	if err != nil {
		return err
	}
	url := "http://" + gateway.address
	peak, err := r.load(url, "-c", strconv.Itoa(narrowWorkers*5/4), "-d", "2s")
	if err != nil {
		return err
	}
	offer := func(share float64, duration string) (loadResult, error) {
		return r.load(url, "-R", fmt.Sprintf("%.0f", peak.Goodput*share), "-c", "256", "-d", duration, "--timeout", "1s")
	}
	if settle > 0 {
		if _, err := offer(3, settle.String()); err != nil {
			return err
		}
	}
	flooded, err := offer(3, "4s")
	if err != nil {
		return err
	}
	after, err := offer(0.5, "1s")
	if err != nil {
		return err
	}
	r.note("peak goodput, a second", figure.Number(peak.Goodput))
	r.noteUnder("goodput lost at three times that", max(0, 1-flooded.Goodput/peak.Goodput), 0.1, percent)
	r.noteUnder("requests that fail in the second after", float64(after.Failed)/float64(after.Requests), 0.01, percent)
	r.note("their p99, where the work takes 20 ms", figure.Number(after.Latency.P99)+" ms")
	return nil
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
