// Package admin serves the port for operators: metrics, health and profiles.
package admin

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Options say what the port serves.
type Options struct {
	Address string
	// Pprof serves profiles even on an address that other machines can reach.
	Pprof   bool
	Metrics prometheus.Collector
	// Ready says whether new traffic is welcome.
	Ready func() bool
}

// A Port is a running admin port.
type Port struct {
	server  *http.Server
	address netip.AddrPort
}

// Start opens the port. It runs on net/http, beside the loops.
func Start(options Options) (*Port, error) {
	listener, err := net.Listen("tcp", options.Address)
	if err != nil {
		return nil, fmt.Errorf("admin port: %w", err)
	}
	address := listener.Addr().(*net.TCPAddr).AddrPort()

	registry := prometheus.NewRegistry()
	registry.MustRegister(options.Metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(func() bool { return true }))
	mux.Handle("GET /readyz", probe(options.Ready))
	if options.Pprof || address.Addr().IsLoopback() {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends only with Close
	return &Port{server, address}, nil
}

func probe(good func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !good() {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}

// Address is where the port was bound.
func (p *Port) Address() netip.AddrPort { return p.address }

// Close frees the port and cuts its connections.
func (p *Port) Close() { _ = p.server.Close() }
