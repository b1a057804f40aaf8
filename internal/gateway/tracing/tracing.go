// Package tracing makes the gateway take part in W3C Trace Context, and exports OpenTelemetry spans.
//
// On a loop, a request gets its IDs and headers (trace.go), and at its end a copy of its record is queued if it
// is to be exported. A goroutine turns records into spans (spans.go), and sends them with the SDK's OTLP
// clients (exporter.go). No span exists before its request has ended, so a slow or failed one is exported
// even if it was not sampled.
package tracing

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// A Holder keeps what outlives a gateway's configurations.
type Holder struct {
	log         *slog.Logger
	ownsProcess bool
	closing     sync.WaitGroup

	exported, overflowed, failed atomic.Uint64
}

// NewHolder starts nothing. OpenTelemetry's global logger is left alone unless the gateway owns its process.
func NewHolder(log *slog.Logger, ownsProcess bool) *Holder {
	return &Holder{log: log, ownsProcess: ownsProcess}
}

// A Tracer traces requests under one configuration. All loops share it.
type Tracer struct {
	sampler  sampler
	exporter *exporter
}

// Prepare returns nil if neither the settings nor the environment turn tracing on. It does not wait for the
// collector. former is the Tracer in force, or nil, whose queue and connection are kept if they still fit.
func (h *Holder) Prepare(settings config.Tracing, former *Tracer) (*Tracer, error) {
	env := environment{h.log}
	collector, on := env.collector(settings)
	if !on {
		return nil, nil
	}
	t := &Tracer{sampler: env.sampler(settings.Sample)}
	if former != nil && former.exporter.collector == collector && !env.namesCertificates() {
		t.exporter = former.exporter
		return t, nil
	}
	if h.ownsProcess { // the SDK reports there what it cannot read of its variables
		otel.SetLogger(logr.FromSlogHandler(h.log.Handler()))
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { h.log.Warn("tracing ignores a setting", "error", err) }))
	}
	var err error
	t.exporter, err = h.startExporter(collector, env)
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	return t, nil
}

// Release flushes and stops, in the background, what t does not share with kept. Either may be nil.
func (h *Holder) Release(t, kept *Tracer) {
	if t != nil && (kept == nil || kept.exporter != t.exporter) {
		h.closing.Go(t.exporter.close)
	}
}

// Close releases the last Tracer, and waits up to flushTimeout for the spans that are still queued.
func (h *Holder) Close(last *Tracer) {
	h.Release(last, nil)
	h.closing.Wait()
}

// Counts say what became of spans.
type Counts struct {
	// Overflowed ones found the queue full, and Failed ones were not taken by the collector.
	Exported, Overflowed, Failed uint64
}

// Counts are those since the gateway started.
func (h *Holder) Counts() Counts {
	return Counts{Exported: h.exported.Load(), Overflowed: h.overflowed.Load(), Failed: h.failed.Load()}
}
