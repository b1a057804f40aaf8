// Package inspect answers /requests and /servers on the admin port.
package inspect

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/accesslog"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

const (
	// format changes only when a key is removed or changes its meaning.
	format = 1
	// maxSamples bounds each list of /requests.
	maxSamples = 100
)

type requestsDocument struct {
	Format  int               `json:"format"`
	Slowest []json.RawMessage `json:"slowest"`
	Failed  []json.RawMessage `json:"failed"`
}

// Requests serves the slowest and the failed requests of the last minute.
func Requests(fill func(*metrics.Snapshot)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := metrics.Snapshot{Samples: new(recent.Samples)}
		fill(&s)
		query := r.URL.Query()
		filter := recent.Filter{Route: query.Get("route"), Upstream: query.Get("upstream"), Server: query.Get("server")}
		writeJSON(w, requestsDocument{format, logLines(s.Samples.Slowest(filter, maxSamples)), logLines(s.Samples.Failed(filter, maxSamples))})
	}
}

func logLines(samples []recent.Sample) []json.RawMessage {
	lines := make([]json.RawMessage, len(samples))
	for i, sample := range samples {
		lines[i] = accesslog.Line(sample.Time, sample.Request)
	}
	return lines
}

type serversDocument struct {
	Format  int      `json:"format"`
	Servers []server `json:"servers"`
}

type server struct {
	Upstream      string         `json:"upstream"`
	Address       string         `json:"address"`
	State         upstream.State `json:"state"`
	Backup        bool           `json:"backup,omitempty"`
	InFlight      int            `json:"in_flight"`
	Requests      uint64         `json:"requests"`
	Failed        uint64         `json:"failed"`
	P50           float64        `json:"p50_ms"`
	P99           float64        `json:"p99_ms"`
	LastError     string         `json:"last_error"`
	LastErrorTime time.Time      `json:"last_error_time,omitzero"`
}

// Servers serves each server's state, work, latency and last error.
func Servers(fill func(*metrics.Snapshot)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		s := metrics.Snapshot{ListsUnused: true}
		fill(&s)
		servers := []server{}
		for name, u := range s.Upstreams() {
			for i := range u.Servers {
				servers = append(servers, describe(name, &u.Servers[i]))
			}
		}
		slices.SortStableFunc(servers, func(a, b server) int { return cmp.Compare(a.Upstream, b.Upstream) })
		writeJSON(w, serversDocument{format, servers})
	}
}

func describe(upstreamName string, s *metrics.Server) server {
	lastError, at := s.LastError()
	return server{
		Upstream: upstreamName, Address: s.Name, State: s.State, Backup: s.Backup,
		InFlight: s.Requests, Requests: s.Attempts, Failed: s.Failed,
		P50: milliseconds(s.Recent.Latencies.Quantile(0.5)), P99: milliseconds(s.Recent.Latencies.Quantile(0.99)),
		LastError: lastError, LastErrorTime: at.UTC().Truncate(time.Millisecond),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func writeJSON[Document requestsDocument | serversDocument](w http.ResponseWriter, document Document) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(document) // it fails only if the reader has left
}
