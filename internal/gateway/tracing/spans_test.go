package tracing_test

import (
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const (
	server, client = tracepb.Span_SPAN_KIND_SERVER, tracepb.Span_SPAN_KIND_CLIENT

	traceID, parentID  = "5e1f00d2c3b4a5968778695a4b3c2d1e", "c0ffee0123456789"
	sampled, unsampled = "00-" + traceID + "-" + parentID + "-01", "00-" + traceID + "-" + parentID + "-00"
)

func TestSpansLieBetweenTheClientsAndTheServers(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		c, b := newCollector(t, s, "http"), s.Backend(gatewaytest.Echo)
		g := s.Start(`tracing: {otlp: %q, sample: 0}
			upstreams: {app: {%s}}
			routes: {name: shop, match: {path_prefix: /shop}, strip_prefix: true, upstream: app}`, c.url, b)
		began := uint64(time.Now().Add(-time.Second).UnixNano())
		reply := g.Post("/shop/cart?token=SECRET", "hello", "Traceparent: "+sampled, "Tracestate: a=1", "Tracestate: b=2",
			"Cookie: id=SECRET", "Authorization: Bearer SECRET", "User-Agent: bad\xffbyte", "Host: shop.test:81")
		spans := c.flush(g, 2)

		scheme, _, _ := strings.Cut(g.URL, ":")
		host, port, _ := net.SplitHostPort(b.Address)
		spans[0].want("POST /shop/*", server, parentID, "http.request.method", "POST", "http.route", "/shop/*", "url.path", "/shop/cart",
			"url.scheme", scheme, "http.response.status_code", "200", "http.request.body.size", "5", "server.address", "shop.test", "server.port", "81",
			"client.address", "127.0.0.1", "user_agent.original", "bad\uFFFDbyte", "fullbore.route", "shop", "fullbore.upstream", "app", "error.type", "")
		spans[1].want("POST", client, spans[0].id, "url.full", strings.Replace(b.URL, "h2c", "http", 1)+"/cart", "server.address", host, "server.port", port,
			"http.response.status_code", "200", "http.request.resend_count", "", "error.type", "")
		reply.Want(200, "hello").WantHeader("Got-Traceparent", "00-"+traceID+"-"+spans[1].id+"-01").WantHeader("Got-Tracestate", "a=1,b=2")
		for _, span := range spans {
			if span.trace != traceID || span.TraceState != "a=1,b=2" || strings.Contains(span.String(), "SECRET") {
				t.Errorf("a span has the wrong trace, or a secret: %v", span)
			}
			if span.StartTimeUnixNano < began || span.EndTimeUnixNano > uint64(time.Now().Add(time.Second).UnixNano()) {
				t.Errorf("a span is not of the present: %v", span)
			}
			wantPhasesAddUp(t, span)
		}
	})
}

func wantPhasesAddUp(t *testing.T, s span) {
	t.Helper()
	var sum float64
	for key, value := range s.attributes {
		if strings.HasPrefix(key, "fullbore.timing_ms.") {
			ms, _ := strconv.ParseFloat(value, 64)
			sum += ms
		}
	}
	if duration := float64(s.EndTimeUnixNano-s.StartTimeUnixNano) / 1e6; math.Abs(sum-duration) > 0.001 {
		t.Errorf("the phases of a span of %v ms add up to %v: %v", duration, sum, s.attributes)
	}
}

func TestEachAttemptIsItsServersParent(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		c, parents := newCollector(t, s, "grpc"), make(chan string, 2)
		handler := func(w http.ResponseWriter, r *http.Request) {
			parents <- strings.Join(r.Header["Traceparent"], "|")
			if len(parents) == 1 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
		g := s.Start("tracing: %s\nupstreams: {app: {%s, retry: {statuses: [503]}}}", c.url, gatewaytest.Servers(s.Backend(handler), s.Backend(handler)))
		g.Get("/").WantStatus(200)
		spans := c.flush(g, 3)
		spans[0].want("GET", server, "", "error.type", "", "http.route", "")
		spans[1].want("GET", client, spans[0].id, "error.type", "503", "http.request.resend_count", "")
		spans[2].want("GET", client, spans[0].id, "error.type", "", "http.request.resend_count", "1")
		for _, attempt := range spans[1:] {
			if got, want := <-parents, "00-"+spans[0].trace+"-"+attempt.id+"-01"; got != want {
				t.Errorf("a server got %s, want %s", got, want)
			}
			wantPhasesAddUp(t, attempt)
		}
		if spans[1].id == spans[2].id || spans[1].EndTimeUnixNano != spans[2].StartTimeUnixNano {
			t.Errorf("the attempts are not one after the other: %v", spans)
		}
	})
}

func TestGRPCCallsFollowTheRPCConventions(t *testing.T) {
	gatewaytest.HTTP2(t, func(t *testing.T, s *gatewaytest.Setup) {
		c := newCollector(t, s, "grpc")
		g := s.Start("tracing: %s\nupstreams: {app: {%s}}", c.url, s.GRPCBackend(&gatewaytest.Service{}))
		ctx, connection := metadata.AppendToOutgoingContext(t.Context(), "traceparent", sampled), g.DialGRPC()
		for _, code := range []int32{0, 5, 13} {
			_, _ = pb.NewTestServiceClient(connection).UnaryCall(ctx, &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: code, Message: "SECRET"}})
		}
		_ = connection.Invoke(ctx, "/made.Up/Name", &pb.Empty{}, &pb.Empty{})
		spans := c.flush(g, 8)
		const method = "grpc.testing.TestService/UnaryCall"
		for i, want := range []struct{ name, method, code, serverError, clientError string }{
			{method, method, "OK", "", ""},
			{method, method, "NOT_FOUND", "", "NOT_FOUND"},
			{method, method, "INTERNAL", "INTERNAL", "INTERNAL"},
			{"grpc", "_OTHER", "UNIMPLEMENTED", "UNIMPLEMENTED", "UNIMPLEMENTED"},
		} {
			spans[2*i].want(want.name, server, parentID, "rpc.system.name", "grpc", "rpc.method", want.method, "rpc.status_code", want.code, "error.type", want.serverError)
			spans[2*i+1].want(want.name, client, spans[2*i].id, "rpc.status_code", want.code, "error.type", want.clientError, "url.full", "")
		}
		if strings.Contains(fmt.Sprint(spans), "SECRET") {
			t.Errorf("a span has the server's message: %v", spans)
		}
	})
}

func TestSlowAndFailedRequestsAreExportedUnsampled(t *testing.T) {
	t.Parallel()
	s := gatewaytest.New(t)
	c := newCollector(t, s, "http")
	b := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(gatewaytest.Flushing(w), "data: 1\n\n")
		}
		time.Sleep(1100 * time.Millisecond)
	})
	dead, _ := s.Refusing()
	g := s.Start(`tracing: {otlp: %q, sample: 0}
		upstreams: {app: {%s}, dead: {%s}}
		routes: [{upstream: app}, {match: {path_prefix: /dead}, upstream: dead, rewrite: {prefix: /SECRET}}, {match: {path: /missing}, respond: {status: 404}}]`, c.url, b, dead)
	g.Get("/missing").WantStatus(404)
	g.Do(g.Request("BREW", "/dead", nil)).WantStatus(502)
	began := time.Now()
	events := g.Open(g.Request("GET", "/events", nil))
	headersWereSlow := time.Since(began) > time.Second
	g.Get("/slow", "Traceparent: "+unsampled).WantStatus(200)
	_, _ = io.Copy(io.Discard, events)
	if headersWereSlow {
		t.Skip("the machine made the stream's headers slow")
	}
	spans := c.flush(g, 4)
	spans[0].want("HTTP /dead/*", server, "", "error.type", "connection_refused", "http.response.status_code", "502",
		"http.request.method", "_OTHER", "http.request.method_original", "BREW")
	spans[1].want("HTTP", client, spans[0].id, "error.type", "connection_refused", "http.response.status_code", "", "url.full", dead.URL)
	spans[2].want("GET", server, parentID, "url.path", "/slow", "error.type", "")
	if detail := spans[0].Status.Message; !strings.Contains(detail, dead.Address) {
		t.Errorf("the status %q does not name the server", detail)
	}
}

func TestTraceContextOnTheWire(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		b, c := s.Backend(gatewaytest.Echo), newCollector(t, s, "http")
		headers := []string{"Traceparent: " + sampled, "Traceparent: nonsense", "Tracestate: A = 1", "Tracestate: b=2"}
		s.Before(b).Get("/", headers...).WantHeader("Got-Traceparent", sampled+"|nonsense").WantHeader("Got-Tracestate", "A = 1|b=2")

		g := s.Start("tracing: %s\nupstreams: {app: {%s}}", c.url, b)
		reply := g.Get("/", headers...)
		spans := c.flush(g, 2)
		reply.WantHeader("Got-Traceparent", "00-"+spans[0].trace+"-"+spans[1].id+"-01").WantHeader("Got-Tracestate", "")
		if spans[0].trace == traceID || spans[0].parent != "" {
			t.Errorf("the trace did not start anew: %v", spans[0])
		}
	})
}

func TestTheLogAndAnAuthServiceShareTheTrace(t *testing.T) {
	t.Parallel()
	s, parents, log := gatewaytest.New(t), make(chan string, 1), testenv.TempFile(t, "access.log", "")
	c := newCollector(t, s, "http")
	auth := s.Backend(func(_ http.ResponseWriter, r *http.Request) { parents <- r.Header.Get("Traceparent") })
	g := s.Start("tracing: %s\naccess_log: %q\nroutes: {auth: {forward: {url: %q}}, respond: {body: hi}}", c.url, log, auth.URL)
	g.Get("/").Want(200, "hi")
	span := c.flush(g, 1)[0]
	if got, want := <-parents, "00-"+span.trace+"-"+span.id+"-01"; got != want {
		t.Errorf("the auth service got %s, want %s", got, want)
	}
	if line := testenv.ReadFile(t, log); !strings.Contains(line, `"trace_id":"`+span.trace+`"`) {
		t.Errorf("the log lacks the trace %s: %s", span.trace, line)
	}
}
