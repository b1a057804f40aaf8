// Package admin serves the port for operators: a status page, metrics, health and profiles.
package admin

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Sources are what the port shows.
type Sources struct {
	Metrics prometheus.Collector
	// Ready says whether new traffic is welcome.
	Ready func() bool
	// Status, if set, is the page at /.
	Status http.Handler
	// Requests and Servers, if set, answer /requests and /servers.
	Requests, Servers http.Handler
	// Forwarded, if set, says whether a connection comes from this process's own forwarder. Its
	// requests are refused, so that no configuration can publish the port.
	Forwarded func(from, to netip.AddrPort) bool
	// Log, if set, gets net/http's errors. By default they go to package log, which can block the accept loop.
	Log *slog.Logger
}

// A Port is an admin port. It runs on net/http, off the event loops.
type Port struct {
	listener *net.TCPListener
	host     string // as configured
	server   *http.Server
	pprof    atomic.Bool
	handOver handOver
}

// Start is Listen and Serve.
func Start(address string, sources Sources) (*Port, error) {
	p, err := Listen(address)
	if err == nil {
		p.Serve(sources)
	}
	return p, err
}

// Listen takes the port. Connections wait until Serve.
func Listen(address string) (*Port, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("admin port: %w", err)
	}
	return Adopt(listener.(*net.TCPListener), address), nil
}

// Adopt is Listen for a socket that is already open. address is how it was configured.
func Adopt(listener *net.TCPListener, address string) *Port {
	host, _, _ := net.SplitHostPort(address)
	return &Port{listener: listener, host: host, server: &http.Server{ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}}
}

// Serve answers on the port, in the background, until Close.
func (p *Port) Serve(sources Sources) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(sources.Metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	private := http.NewServeMux()
	private.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	private.Handle("/debug/pprof/", p.profiles(pprof.Index))
	private.Handle("/debug/pprof/profile", p.profiles(pprof.Profile))
	private.Handle("/debug/pprof/symbol", p.profiles(pprof.Symbol))
	private.Handle("/debug/pprof/trace", p.profiles(pprof.Trace))
	for pattern, handler := range map[string]http.Handler{"GET /{$}": sources.Status, "GET /requests": sources.Requests, "GET /servers": sources.Servers} {
		if handler != nil {
			private.Handle(pattern, handler)
		}
	}
	mux := http.NewServeMux()
	mux.Handle("/", p.refuseForeignHosts(private))
	mux.Handle("GET /healthz", probe(func() bool { return true }))
	mux.Handle("GET /readyz", probe(sources.Ready))
	p.server.Handler = mux
	if sources.Log != nil {
		p.server.ErrorLog = slog.NewLogLogger(sources.Log.Handler(), slog.LevelWarn)
	}
	if sources.Forwarded != nil {
		p.server.Handler = refuseForwarded(mux)
		p.server.ConnContext = markForwarded(sources.Forwarded)
	}
	p.handOver.serve(p.server, p.listener)
}

// AllowPprof says whether to serve profiles even on an address that other machines can reach.
func (p *Port) AllowPprof(allow bool) { p.pprof.Store(allow) }

func (p *Port) profiles(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !p.pprof.Load() && !p.Address().Addr().IsLoopback() {
			http.Error(w, "profiles are served on a loopback address, or with admin.pprof: true", http.StatusNotFound)
			return
		}
		serve(w, r)
	}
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
func (p *Port) Address() netip.AddrPort { return p.listener.Addr().(*net.TCPAddr).AddrPort() }

// Close frees the port and cuts its connections.
func (p *Port) Close() {
	_ = p.server.Close()
	_ = p.listener.Close() // in case it was never served
}
