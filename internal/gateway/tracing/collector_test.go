package tracing_test

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

// A collector receives OTLP.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	address, url string
	t            *testing.T

	mu           sync.Mutex
	spans        []span
	resource     map[string]string
	path, tenant string // of the latest export
	rejects      int64  // spans of each export
}

// newCollector serves a scheme of tracing.otlp, under TLS with the Setup's certificate.
func newCollector(t *testing.T, s *gatewaytest.Setup, scheme string) *collector {
	listener := testenv.Listen(t)
	c := &collector{t: t, address: listener.Addr().String(), url: scheme + "://" + listener.Addr().String()}
	own := *s
	var options []grpc.ServerOption
	switch scheme {
	case "http", "https":
		own.Server = map[string]gatewaytest.Protocol{"http": gatewaytest.H1, "https": gatewaytest.H2TLS}[scheme]
		own.BackendOn(listener, c.serveHTTP)
		return c
	case "grpcs":
		options = append(options, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{s.Certificate.Certificate}})))
	}
	server := grpc.NewServer(options...)
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return c
}

func (c *collector) serveHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var request collectorpb.ExportTraceServiceRequest
	if err := proto.Unmarshal(body, &request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply, _ := proto.Marshal(c.receive(&request, r.URL.Path, r.Header.Get("Tenant")))
	w.Header().Set("Content-Type", "application/x-protobuf")
	_, _ = w.Write(reply)
}

func (c *collector) Export(ctx context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	tenants := append(metadata.ValueFromIncomingContext(ctx, "tenant"), "")
	return c.receive(request, "", tenants[0]), nil
}

func (c *collector) receive(request *collectorpb.ExportTraceServiceRequest, path, tenant string) *collectorpb.ExportTraceServiceResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.path, c.tenant = path, tenant
	for _, resource := range request.ResourceSpans {
		c.resource = asTexts(resource.Resource.Attributes)
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				c.spans = append(c.spans, span{
					s, c.t, hex.EncodeToString(s.TraceId), hex.EncodeToString(s.SpanId), hex.EncodeToString(s.ParentSpanId), asTexts(s.Attributes),
				})
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{PartialSuccess: &collectorpb.ExportTracePartialSuccess{RejectedSpans: c.rejects}}
}

func asTexts(attributes []*commonpb.KeyValue) map[string]string {
	texts := map[string]string{}
	for _, a := range attributes {
		switch value := a.Value.Value.(type) {
		case *commonpb.AnyValue_IntValue:
			texts[a.Key] = fmt.Sprint(value.IntValue)
		case *commonpb.AnyValue_DoubleValue:
			texts[a.Key] = fmt.Sprint(value.DoubleValue)
		default:
			texts[a.Key] = a.Value.GetStringValue()
		}
	}
	return texts
}

func (c *collector) received() []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// flush closes a gateway once it is idle, and returns the spans in their order, of which there must be count.
func (c *collector) flush(g *gatewaytest.Gateway, count int) []span {
	c.t.Helper()
	testenv.Eventually(c.t, "no request is in flight", func() bool { return g.InFlight() == 0 })
	g.Close()
	return c.await(count)
}

func (c *collector) await(count int) []span {
	c.t.Helper()
	testenv.Eventually(c.t, fmt.Sprint(count, " spans arrive"), func() bool { return len(c.received()) >= count })
	spans := c.received()
	if len(spans) != count {
		c.t.Fatalf("got %d spans, want %d: %v", len(spans), count, spans)
	}
	return spans
}

// A span has its IDs and attributes as text.
type span struct {
	*tracepb.Span
	t                 *testing.T
	trace, id, parent string
	attributes        map[string]string
}

// want takes keys and values in turn. An empty value stands for none.
func (s span) want(name string, kind tracepb.Span_SpanKind, parent string, attributes ...string) {
	s.t.Helper()
	if s.Name != name || s.Kind != kind || s.parent != parent {
		s.t.Errorf("got %v %q below %q, want %v %q below %q", s.Kind, s.Name, s.parent, kind, name, parent)
	}
	for pair := range slices.Chunk(attributes, 2) {
		if got := s.attributes[pair[0]]; got != pair[1] {
			s.t.Errorf("%v %q has %s=%q, want %q", s.Kind, s.Name, pair[0], got, pair[1])
		}
	}
	if isError := s.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR; isError != (s.attributes["error.type"] != "") {
		s.t.Errorf("%v %q has the status %v and error.type %q", s.Kind, s.Name, s.Status, s.attributes["error.type"])
	}
}
