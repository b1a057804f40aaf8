package tracing

import (
	"context"
	"fmt"
	"math"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"golang.org/x/time/rate"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const (
	maxQueueBytes = 8 << 20
	// maxBatchBytes stays well under the 4 MiB that a gRPC server takes by default.
	maxBatchBytes        = 1 << 20
	defaultDelay         = time.Second
	defaultExportTimeout = 10 * time.Second
	// flushTimeout is how long an exporter that is being closed may go on.
	flushTimeout = 2 * time.Second
	// logEvery is the least time between two lines about the same trouble.
	logEvery = time.Minute
)

// An exporter is the goroutine that sends spans to one collector.
type exporter struct {
	holder         *Holder
	collector      config.Collector
	client         otlptrace.Client
	queue          queue
	spans          *spanBuilder
	delay, timeout time.Duration

	closing, done chan struct{}
	abort         context.CancelFunc

	failureLog, overflowLog rate.Sometimes
	loggedOverflow          uint64
}

func (h *Holder) startExporter(collector config.Collector, env environment) (*exporter, error) {
	env.checkPropagators()
	e := &exporter{
		holder: h, collector: collector, client: newClient(collector), spans: newSpanBuilder(env),
		delay:   env.milliseconds("OTEL_BSP_SCHEDULE_DELAY", defaultDelay),
		timeout: env.milliseconds("OTEL_BSP_EXPORT_TIMEOUT", defaultExportTimeout),
		closing: make(chan struct{}), done: make(chan struct{}),
		failureLog: rate.Sometimes{Interval: logEvery}, overflowLog: rate.Sometimes{Interval: logEvery},
		loggedOverflow: h.overflowed.Load(),
	}
	maxSpans := env.count("OTEL_BSP_MAX_QUEUE_SIZE", math.MaxInt32)
	e.queue.capacity = size{maxSpans, maxQueueBytes}
	e.queue.batch = size{min(env.count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", maxSpans), maxSpans/2), maxBatchBytes}
	e.queue.batchReady = make(chan struct{}, 1)
	if err := e.client.Start(context.Background()); err != nil {
		return nil, err
	}
	ctx, abort := context.WithCancel(context.Background())
	e.abort = abort
	go e.run(ctx)
	return e, nil
}

// add is the only method that loops call.
func (e *exporter) add(trace *Trace, r *record.Request, route string, notable bool) {
	added := e.queue.add(trace, r, route, notable)
	if !added {
		e.holder.overflowed.Add(uint64(1 + len(r.Attempts)))
	}
}

func (e *exporter) run(ctx context.Context) {
	defer close(e.done)
	ticker := time.NewTicker(e.delay)
	defer ticker.Stop()
	for {
		select {
		case <-e.queue.batchReady:
			e.exportQueue(ctx, false)
		case <-ticker.C:
			e.exportQueue(ctx, false)
			e.exportBatch(ctx, true)
		case <-e.closing:
			e.exportQueue(ctx, true)
			_ = e.client.Stop(ctx) // each upload has reported its own failure
			return
		}
	}
}

func (e *exporter) exportQueue(ctx context.Context, partial bool) {
	for more := true; more; {
		more = e.exportBatch(ctx, partial)
	}
}

// exportBatch reports false if the queue had no batch.
func (e *exporter) exportBatch(ctx context.Context, partial bool) bool {
	batch, spans := e.queue.take(partial)
	if len(batch) == 0 {
		return false
	}
	err := e.upload(ctx, batch)
	e.queue.recycle(batch)
	lost := lostSpans(err, spans)
	e.holder.exported.Add(uint64(spans - lost))
	e.holder.failed.Add(uint64(lost))
	if err != nil {
		e.failureLog.Do(func() { // the error may hold a whole page from the collector
			e.holder.log.Warn("cannot export spans", "collector", e.collector.Host, "dropped", lost, "error", fmt.Sprintf("%.400v", err))
		})
	}
	if overflowed := e.holder.overflowed.Load(); overflowed > e.loggedOverflow {
		e.overflowLog.Do(func() {
			e.holder.log.Warn("spans come faster than the collector takes them", "collector", e.collector.Host, "dropped", overflowed-e.loggedOverflow)
			e.loggedOverflow = overflowed
		})
	}
	return true
}

func (e *exporter) upload(ctx context.Context, batch []*finished) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	return e.client.UploadTraces(ctx, e.spans.build(batch))
}

// close sends what is queued, and after flushTimeout drops the rest. No loop may use the exporter any more.
func (e *exporter) close() {
	defer e.abort()
	timer := time.AfterFunc(flushTimeout, e.abort)
	defer timer.Stop()
	close(e.closing)
	<-e.done
}
