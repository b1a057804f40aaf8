package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// An environment reads the OTEL_ variables that the SDK's OTLP clients do not. As OpenTelemetry specifies, a
// value that makes no sense is logged and ignored: the variables may be meant for another program too.
type environment struct{ log *slog.Logger }

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// otlpVariable prefers the variable for traces to the one for all signals.
func otlpVariable(suffix string) (name, value string) {
	name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix
	if variable(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, variable(name)
}

// lists reports whether a variable that holds a list is unset, or has an item.
func lists(name, item string) bool {
	items := splitList(strings.ToLower(variable(name)))
	return len(items) == 0 || slices.Contains(items, item)
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })
}

func (e environment) ignore(name, want string) {
	e.log.Warn("tracing ignores a variable", "variable", name, "value", variable(name), "want", want)
}

func (e environment) collector(settings config.Tracing) (_ config.Collector, on bool) {
	name, address := otlpVariable("ENDPOINT")
	var offBecause string
	switch {
	case settings.OTLP == "" && address == "" && settings.Sample == nil:
		return config.Collector{}, false
	case settings.OTLP == "" && address == "":
		offBecause = "neither tracing.otlp nor " + name + " names a collector"
	case strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true"):
		offBecause = "OTEL_SDK_DISABLED is true"
	case !lists("OTEL_TRACES_EXPORTER", "otlp"):
		offBecause = "OTEL_TRACES_EXPORTER does not list otlp"
	default:
		collector, err := e.parseCollector(settings.OTLP)
		if err == nil {
			return collector, true
		}
		offBecause = name + ": " + err.Error()
	}
	e.log.Warn("tracing is off", "reason", offBecause)
	return config.Collector{}, false
}

// parseCollector reads the configuration's URL, which is valid, or if that is empty the environment's.
func (e environment) parseCollector(configured string) (config.Collector, error) {
	if configured != "" {
		return config.ParseCollector(configured)
	}
	name, address := otlpVariable("ENDPOINT")
	protocolName, protocol := otlpVariable("PROTOCOL")
	protocol = strings.ToLower(protocol)
	if !slices.Contains([]string{"", "grpc", "http/protobuf", "http/json"}, protocol) {
		e.ignore(protocolName, "grpc, http/protobuf or http/json")
	}
	if protocol == "grpc" && !strings.Contains(address, "://") {
		scheme := "grpcs://"
		if _, insecure := otlpVariable("INSECURE"); strings.EqualFold(insecure, "true") {
			scheme = "grpc://"
		}
		address = scheme + address
	}
	collector, err := config.ParseCollector(address)
	collector.GRPC = collector.GRPC || protocol == "grpc"
	collector.WholePath = collector.WholePath || name == "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
	return collector, err
}

func (environment) wantsJSON() bool {
	_, protocol := otlpVariable("PROTOCOL")
	return strings.EqualFold(protocol, "http/json")
}

// namesCertificates reports whether the OTLP client reads files, which a reload must then read again.
func (environment) namesCertificates() bool {
	_, authority := otlpVariable("CERTIFICATE")
	_, own := otlpVariable("CLIENT_CERTIFICATE")
	return authority != "" || own != ""
}

// sampler lets the configuration's ratio, if there is one, replace the environment's.
func (e environment) sampler(configured *float64) sampler {
	const name = "OTEL_TRACES_SAMPLER"
	kind, parentBased := strings.CutPrefix(cmp.Or(strings.ToLower(variable(name)), "parentbased_always_on"), "parentbased_")
	s := sampler{parentBased: parentBased, ratio: 1}
	switch kind {
	case "always_on":
	case "always_off":
		s.ratio = 0
	case "traceidratio":
		s.ratio = e.ratio(name + "_ARG")
	default:
		e.ignore(name, "always_on, always_off or traceidratio, each with or without parentbased_")
		s.parentBased = true
	}
	if configured != nil {
		s.ratio = *configured
	}
	return s
}

func (e environment) ratio(name string) float64 {
	ratio, err := strconv.ParseFloat(cmp.Or(variable(name), "1"), 64)
	if err == nil && ratio >= 0 && ratio <= 1 {
		return ratio
	}
	e.ignore(name, "a number from 0 to 1")
	return 1
}

func (e environment) count(name string, byDefault int) int {
	if variable(name) == "" {
		return byDefault
	}
	n, err := strconv.ParseInt(variable(name), 10, 32)
	if err != nil || n <= 0 {
		e.ignore(name, "a whole number above 0")
		return byDefault
	}
	return int(n)
}

func (e environment) milliseconds(name string, byDefault time.Duration) time.Duration {
	return time.Duration(e.count(name, int(byDefault.Milliseconds()))) * time.Millisecond
}

func (e environment) checkPropagators() {
	if !lists("OTEL_PROPAGATORS", "tracecontext") {
		e.ignore("OTEL_PROPAGATORS", "a list with tracecontext, the only one that the gateway has")
	}
}

func (environment) knownMethods() []string {
	const usual = "CONNECT,DELETE,GET,HEAD,OPTIONS,PATCH,POST,PUT,QUERY,TRACE"
	return splitList(cmp.Or(variable("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"), usual))
}

func (e environment) resource() *resource.Resource {
	found, err := resource.New(context.Background(),
		resource.WithAttributes(semconv.ServiceName("fullbore")), resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil { // the rest is still there
		e.log.Warn("tracing ignores a part of OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	return found
}
