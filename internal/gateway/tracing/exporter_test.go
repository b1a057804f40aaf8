package tracing_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.uber.org/goleak"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const answersItself = "\nroutes: {respond: {body: hi}}"

func setVariables(t *testing.T, assignments string) {
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestVariablesAloneTurnTracingOn(t *testing.T) {
	for _, c := range []struct{ scheme, variables, path string }{
		{"http", "EXPORTER_OTLP_ENDPOINT=http://HOST", "/v1/traces"},
		{"http", "EXPORTER_OTLP_ENDPOINT=http://HOST/otlp/", "/otlp/v1/traces"},
		{"http", "EXPORTER_OTLP_ENDPOINT=http://HOST/other EXPORTER_OTLP_TRACES_ENDPOINT=http://HOST/spans", "/spans"},
		{"https", "EXPORTER_OTLP_ENDPOINT=https://HOST", "/v1/traces"},
		{"grpc", "EXPORTER_OTLP_ENDPOINT=http://HOST EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_COMPRESSION=gzip", ""},
		{"grpc", "EXPORTER_OTLP_ENDPOINT=HOST EXPORTER_OTLP_TRACES_PROTOCOL=grpc EXPORTER_OTLP_INSECURE=true", ""},
		{"grpcs", "EXPORTER_OTLP_ENDPOINT=https://HOST EXPORTER_OTLP_PROTOCOL=grpc", ""},
		{"grpcs", "EXPORTER_OTLP_ENDPOINT=grpcs://HOST", ""},
	} {
		t.Run(c.variables, func(t *testing.T) {
			s := gatewaytest.New(t)
			to := newCollector(t, s, c.scheme)
			setVariables(t, strings.ReplaceAll(c.variables, "HOST", to.address))
			setVariables(t, "EXPORTER_OTLP_HEADERS=tenant=a%20b SERVICE_NAME=edge RESOURCE_ATTRIBUTES=zone=west ATTRIBUTE_VALUE_LENGTH_LIMIT=4")
			t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", s.Certificate.CertFile)
			g := s.Start(answersItself)
			g.Get("/abcdef").Want(200, "hi")
			to.flush(g, 1)[0].want("GET", server, "", "url.path", "/abc")
			if to.path != c.path || to.tenant != "a b" || to.resource["service.name"] != "edge" || to.resource["zone"] != "west" {
				t.Errorf("the export went to %q for the tenant %q, from %v", to.path, to.tenant, to.resource)
			}
		})
	}
}

func TestVariablesDecideWhatIsExported(t *testing.T) {
	for _, c := range []struct{ variables, sample, exported, log string }{
		{"", "", "/new /sampled", ""},
		{"", ", sample: 0", "/sampled", ""},
		{"EXPORTER_OTLP_ENDPOINT=nonsense EXPORTER_OTLP_PROTOCOL=grpc", "", "/new /sampled", ""},
		{"TRACES_SAMPLER=always_on", "", "/new /sampled /unsampled", ""},
		{"TRACES_SAMPLER=always_off", "", "", ""},
		{"TRACES_SAMPLER=parentbased_always_off", ", sample: 1", "/new /sampled", ""},
		{"TRACES_SAMPLER=traceidratio", ", sample: 0", "", ""},
		{"TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0", "", "/sampled", ""},
		{"TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=NaN", "", "/new /sampled", "variable=OTEL_TRACES_SAMPLER_ARG"},
		{"TRACES_SAMPLER=xray", "", "/new /sampled", "variable=OTEL_TRACES_SAMPLER"},
		{"SDK_DISABLED=TRUE", "", "", "OTEL_SDK_DISABLED is true"},
		{"TRACES_EXPORTER=none", "", "", "OTEL_TRACES_EXPORTER"},
	} {
		t.Run(c.variables+c.sample, func(t *testing.T) {
			setVariables(t, c.variables)
			s := gatewaytest.New(t)
			to := newCollector(t, s, "http")
			g := s.Start("tracing: {otlp: %q%s}"+answersItself, to.url, c.sample)
			g.Get("/new")
			g.Get("/sampled", "Traceparent: "+sampled)
			g.Get("/unsampled", "Traceparent: "+unsampled)
			paths := strings.Fields(c.exported)
			for i, span := range to.flush(g, len(paths)) {
				if got := span.attributes["url.path"]; got != paths[i] {
					t.Errorf("%s was exported, want %s", got, paths[i])
				}
			}
			if log := g.Log(); !strings.Contains(log, c.log) {
				t.Errorf("the log lacks %q:\n%s", c.log, log)
			}
		})
	}
}

func TestJSONHasTheAttributes(t *testing.T) {
	s, bodies := gatewaytest.New(t), make(chan string, 1)
	to := s.Backend(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	})
	setVariables(t, "EXPORTER_OTLP_PROTOCOL=http/json BSP_SCHEDULE_DELAY=10 SPAN_ATTRIBUTE_COUNT_LIMIT=3 EXPORTER_OTLP_ENDPOINT="+to.URL)
	s.Start(answersItself).Get("/cart", "Traceparent: "+sampled)
	body := gatewaytest.Receive(t, bodies)
	if !strings.Contains(body, `"/cart"`) || !strings.Contains(strings.ToLower(body), traceID) || strings.Contains(body, "fullbore.route") {
		t.Errorf("want the trace's ID and only the first three attributes: %s", body)
	}
}

func TestReloadsChangeTracing(t *testing.T) {
	t.Parallel()
	s, arrived, release := gatewaytest.New(t), make(chan bool), make(chan bool)
	first, second := newCollector(t, s, "http"), newCollector(t, s, "grpc")
	b := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			arrived <- true
			<-release
		}
		gatewaytest.Echo(w, r)
	})
	g := s.Before(b)
	reload := func(tracing string) {
		testenv.Eventually(t, "the last request is reported", func() bool { return g.InFlight() <= 1 })
		cfg := s.Config("tracing: {%s}\nupstreams: {app: {%s}}", tracing, b)
		testenv.Must(t, g.Reload(func() (*config.Config, error) { return cfg, nil }))
	}
	reload("otlp: '" + first.url + "'")
	g.Get("/first")
	held := g.Go(g.Request("GET", "/held", nil))
	gatewaytest.Receive(t, arrived)
	reload("otlp: '" + second.url + "', sample: 0")
	close(release)
	held().WantStatus(200)
	g.Get("/unsampled")
	reload("")
	g.Get("/off").WantHeader("Got-Traceparent", "")
	first.flush(g, 2)[0].want("GET", server, "", "url.path", "/first")
	second.await(2)[0].want("GET", server, "", "url.path", "/held")
}

func TestAStuckCollectorCostsNoRequest(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "grpc"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			s := gatewaytest.New(t)
			silent := testenv.Listen(t) // the kernel accepts for it
			g := s.Start("tracing: %s://%s"+answersItself, scheme, silent.Addr())
			long := strings.Repeat("x", 1000)
			for range 2000 { // 9 MiB of spans
				g.Get("/"+long, "Host: "+long, "User-Agent: "+long, "X-Request-Id: "+long).Want(200, "hi")
			}
			if g.Metric("spans_dropped_total") == 0 || g.Metric("spans_exported_total") != 0 {
				t.Error("the metrics show no dropped spans, or exported ones")
			}
			began := time.Now()
			g.Close()
			if took := time.Since(began); took > 8*time.Second {
				t.Errorf("closing took %v", took)
			}
			if log := g.Log(); strings.Count(log, "cannot export spans") != 1 || strings.Count(log, "spans come faster") != 1 {
				t.Errorf("want one line for each trouble:\n%s", log)
			}
		})
	}
}

func TestSpansThatAreRefusedAreCounted(t *testing.T) {
	t.Parallel()
	s := gatewaytest.New(t)
	g := s.Start("tracing: %s"+answersItself, s.Backend(http.NotFound).URL)
	g.Get("/")
	for _, scheme := range []string{"http", "grpc"} {
		c := newCollector(t, s, scheme)
		c.mu.Lock()
		c.rejects = 1
		c.mu.Unlock()
		g := s.Start("tracing: %s\nupstreams: {app: {%s}}", c.url, s.Backend(gatewaytest.Echo))
		g.Get("/")
		defer g.AwaitMetric(1, "spans_dropped_total", "reason=export_failed")
		defer g.AwaitMetric(1, "spans_exported_total")
	}
	g.AwaitMetric(1, "spans_dropped_total", "reason=export_failed")
}

func TestAnEmbeddedGatewayLeavesNothingBehind(t *testing.T) {
	provider, handler := otel.GetTracerProvider(), otel.GetErrorHandler()
	for _, scheme := range []string{"http", "grpc"} {
		s := gatewaytest.New(t)
		c := newCollector(t, s, scheme)
		g := s.Start("tracing: %s"+answersItself, c.url)
		g.Get("/")
		c.flush(g, 1)
		others := []goleak.Option{goleak.IgnoreAnyFunction("testing.tRunner"), goleak.IgnoreAnyFunction("net.(*TCPListener).Accept")}
		goleak.VerifyNone(t, others...)
	}
	if otel.GetTracerProvider() != provider || otel.GetErrorHandler() != handler || len(otel.GetTextMapPropagator().Fields()) > 0 {
		t.Error("a global of OpenTelemetry was set")
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		"otlp: 'collector:4318'":            "is like http://collector:4318",
		"otlp: 'http://me:SECRET@c'":        "OTEL_EXPORTER_OTLP_HEADERS",
		"otlp: 'http://c/?key=SECRET'":      "OTEL_EXPORTER_OTLP_HEADERS",
		"otlp: 'grpc://c/v1/traces'":        "no path for gRPC",
		"otlp: 'http://c:70000'":            "from 1 to 65535",
		"otlp: 'http://c', sample: 5":       "from 0 to 1",
		"otlp: 'http://c', sample: -0.1":    "from 0 to 1",
		"otlp: 'http://c', sample: NaN":     "from 0 to 1",
		"otlp: 'http://c', sample: usually": "is not a number",
	} {
		_, err := config.Load(testenv.TempFile(t, "fullbore.yaml", "listen: ':8080'\ntracing: {"+keys+"}"+answersItself))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "fullbore.yaml:2:") || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q at line 2", keys, err, want)
		}
	}
}
