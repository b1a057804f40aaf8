package tracing

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	oteltrace "go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// usualRequest returns a function that takes a request through a Tracer.
func usualRequest(tracer *Tracer, extra ...message.Field) (run func(), r *record.Request) {
	fields := append(extra, message.NewField("user-agent", "grpc-go/1.86.0"), message.NewField("content-type", "application/grpc"),
		message.NewField("accept-encoding", "gzip"), message.NewField("x-forwarded-for", "192.0.2.7"), message.NewField("via", "2 fullbore"))
	h := message.Head{Method: []byte("POST"), Authority: []byte("api.test"), Target: []byte("/shop.Orders/Get"), Fields: slices.Clone(fields)}
	peer := conn.Peer{Address: netip.MustParseAddrPort("192.0.2.7:50000")}
	r = &record.Request{Listener: "main", Route: "orders", Upstream: "app", GRPC: true, Status: 200, Timing: record.Timing{record.PhaseUpstream: time.Millisecond}}
	r.NoteHead(&h, peer.Address.Addr())
	r.BeginAttempt("10.0.0.1:9000", nil, 0).Status = 200
	var trace Trace
	return func() {
		h.Fields = append(h.Fields[:0], fields...)
		sampled := tracer.Begin(&trace, &h, &peer, r)
		trace.BeginAttempt(&h, r, false)
		if sampled || r.IsNotable() {
			tracer.Export(&trace, r, "")
		}
	}, r
}

// queueing is a Tracer whose queue nobody empties.
func queueing(ratio float64, spans int) *Tracer {
	e := &exporter{holder: &Holder{}}
	e.queue.capacity = size{spans, 1 << 30}
	e.queue.batch = e.queue.capacity
	return &Tracer{sampler{ratio: ratio}, e}
}

func TestARequestThatIsNotQueuedAllocatesNothing(t *testing.T) {
	continued := []message.Field{traceparentField.With([]byte("00" + someIDs + "00")), tracestateField.With([]byte("a=1, b=2"))}
	for _, tracer := range []*Tracer{queueing(0, 1000), queueing(1, 0)} {
		for _, fields := range [][]message.Field{nil, continued} {
			run, _ := usualRequest(tracer, fields...)
			if n := testing.AllocsPerRun(100, run); n > 0 {
				t.Errorf("%v allocations at a ratio of %v, with %d headers", n, tracer.sampler.ratio, len(fields))
			}
		}
	}
}

func TestAFullQueueStillTakesFailures(t *testing.T) {
	tracer := queueing(1, 80)
	run, r := usualRequest(tracer)
	for _, c := range []struct{ status, queued int }{{200, 60}, {502, 80}} {
		r.Status = c.status
		for range 50 {
			run()
		}
		if got := tracer.exporter.queue.size.spans; got != c.queued {
			t.Errorf("%d spans are queued after status %d, want %d", got, c.status, c.queued)
		}
	}
	if got := tracer.exporter.holder.Counts().Overflowed; got != 120 {
		t.Errorf("%d spans count as dropped, want 120", got)
	}
}

func TestSamplingAgreesWithTheSDK(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, ratio := range []float64{0, 0.01, 0.5, 1} {
		theirs := sdktrace.TraceIDRatioBased(ratio)
		for range 10_000 {
			var id record.TraceID
			_, _ = random.Read(id[:])
			result := theirs.ShouldSample(sdktrace.SamplingParameters{ParentContext: t.Context(), TraceID: oteltrace.TraceID(id)})
			if got := (sampler{ratio: ratio}).samples(&id); got != (result.Decision == sdktrace.RecordAndSample) {
				t.Fatalf("at %v, sampling %x is %v", ratio, id, got)
			}
		}
	}
}

func BenchmarkUnsampled(b *testing.B) {
	for name, fields := range map[string][]message.Field{"new": nil, "continued": {traceparentField.With([]byte("00" + someIDs + "00"))}} {
		run, _ := usualRequest(queueing(0, 0), fields...)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}

// An encodingClient does the part of an upload that grows with the spans.
type encodingClient struct{ otlptrace.Client }

func (encodingClient) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	_, err := proto.Marshal(spans[0])
	return err
}

// BenchmarkExport turns 100 requests into bytes: as the gateway does, and through the SDK's Tracer, which is even
// given its attributes ready-made.
func BenchmarkExport(b *testing.B) {
	const requests = 100
	tracer := queueing(1, 1000)
	run, _ := usualRequest(tracer)
	for range requests {
		run()
	}
	batch, _ := tracer.exporter.queue.take(true)
	builder := newSpanBuilder(environment{slog.Default()})
	b.Run("direct", func(b *testing.B) {
		for b.Loop() {
			_ = encodingClient{}.UploadTraces(b.Context(), builder.build(batch))
		}
	})

	builder.forJSON = true
	var attributes [2][]attribute.KeyValue
	for i, s := range builder.build(batch[:1])[0].ScopeSpans[0].Spans {
		for _, a := range s.Attributes {
			attributes[i] = append(attributes[i], attribute.String(a.Key, a.Value.GetStringValue()))
		}
	}
	b.Run("tracer", func(b *testing.B) {
		ended := tracetest.NewSpanRecorder()
		theirs := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(ended)).Tracer(scopeName)
		for b.Loop() {
			for range requests {
				ctx, request := theirs.Start(b.Context(), "request", oteltrace.WithAttributes(attributes[0]...))
				_, attempt := theirs.Start(ctx, "attempt", oteltrace.WithAttributes(attributes[1]...))
				attempt.End()
				request.End()
			}
			_ = otlptrace.NewUnstarted(encodingClient{}).ExportSpans(b.Context(), ended.Ended())
			ended.Reset()
		}
	})
}
