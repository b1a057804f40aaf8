package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const collectorRole = "collector"

var (
	exportedSpans = regexp.MustCompile(`(?m)^fullbore_spans_exported_total (\S+)`)
	droppedSpans  = regexp.MustCompile(`(?m)^fullbore_spans_dropped_total\S* (\S+)`)
)

// traced sends the same traffic through a gateway without tracing, and through one that exports 1% of it.
func traced(t traffic) func(*rig) error {
	return func(r *rig) error {
		s, err := r.newSite(t)
		if err != nil {
			return err
		}
		collector, err := freeAddress()
		if err != nil {
			return err
		}
		if _, err := r.serve(r.cores.support, collector, r.role(collectorRole, collector)...); err != nil {
			return err
		}
		scheme := "http"
		if t.GRPC {
			scheme = "grpc"
		}
		yaml := fmt.Sprintf("upstreams: {origin: {servers: '%s://%s'}}\nroutes: {upstream: origin}\n", scheme, s.Origin)
		plain, err := r.startConfigured(yaml)
		if err != nil {
			return err
		}
		tracing, err := r.startConfigured(yaml + fmt.Sprintf("tracing: {otlp: 'http://%s', sample: 0.01}", collector))
		if err != nil {
			return err
		}
		if err := r.noteRatio([]contender{r.through("plain", plain, t), r.through("traced", tracing, t)}, 1.05); err != nil {
			return err
		}
		return r.noteSpans(tracing)
	}
}

// noteSpans fails if the gateway saved itself the work of exporting.
func (r *rig) noteSpans(gateway *server) error {
	time.Sleep(2 * time.Second) // for the last batch
	metrics, err := r.scrape(gateway)
	if err != nil {
		return err
	}
	exported := sumOf(exportedSpans, metrics)
	if exported == 0 || sumOf(droppedSpans, metrics) > 0 {
		return errors.New("the gateway dropped spans, or exported none")
	}
	r.note("spans exported", figure.Number(exported))
	return nil
}

// serveCollector takes every export of OTLP over HTTP.
func serveCollector(args []string) error {
	return http.ListenAndServe(args[0], http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the gateway counts what failed
	}))
}
