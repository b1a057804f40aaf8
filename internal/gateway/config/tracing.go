package config

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Tracing exports OpenTelemetry spans. It is off unless OTLP or the variable OTEL_EXPORTER_OTLP_ENDPOINT names a
// collector. The other OTEL_ variables apply too, and the fields here win over them.
type Tracing struct {
	// OTLP is the collector's URL: http:// or https:// for OTLP over HTTP, and grpc:// or grpcs:// for gRPC.
	OTLP string `key:"otlp,short"`
	// Sample is the share of new traces that are exported, from 0 to 1. Nil means all, unless OTEL_TRACES_SAMPLER
	// says otherwise. A client's traceparent decides for its own trace. Slow and failed requests are always exported.
	Sample *float64 `key:"sample"`
}

func (t Tracing) check(r *report) {
	at := yamlfile.Root.Key("tracing")
	if t.OTLP != "" {
		if _, err := ParseCollector(t.OTLP); err != nil {
			r.Addf(at.Key("otlp"), "%v", err)
		}
	}
	if t.Sample != nil && !isShare(*t.Sample) {
		r.Addf(at.Key("sample"), "sample is %v, but must be from 0 to 1; 0.01 is one trace in a hundred", *t.Sample)
	}
}

func isShare(x float64) bool { return x >= 0 && x <= 1 }

const tracesPath = "/v1/traces"

// A Collector is where spans are sent.
type Collector struct {
	// Host has a port, unless that is the usual one of HTTP or HTTPS.
	Host      string
	GRPC, TLS bool
	// Path is escaped. Unless WholePath is set, it is only the base of OTLP's own paths.
	Path      string
	WholePath bool
}

// ParseCollector reads a collector's URL. Its errors do not repeat the URL, which may hold a secret.
func ParseCollector(address string) (Collector, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "grpc", "grpcs"}, u.Scheme):
		return Collector{}, errors.New("a collector's URL is like http://collector:4318 or grpc://collector:4317, or under TLS https:// or grpcs://")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return Collector{}, errors.New("a collector's URL takes no user, query or fragment; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	}
	c := Collector{Host: u.Host, GRPC: strings.HasPrefix(u.Scheme, "grpc"), TLS: strings.HasSuffix(u.Scheme, "s"), Path: u.EscapedPath()}
	c.WholePath = strings.HasSuffix(c.Path, tracesPath)
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	switch {
	case u.Port() != "" && (err != nil || port == 0):
		return Collector{}, errors.New("a collector's port is from 1 to 65535")
	case c.GRPC && strings.Trim(c.Path, "/") != "":
		return Collector{}, errors.New("a collector's URL takes no path for gRPC")
	case c.GRPC && u.Port() == "":
		c.Host = net.JoinHostPort(u.Hostname(), "4317")
	}
	return c, nil
}

// URL is the one for traces, as OpenTelemetry spells it: with http or https for gRPC too.
func (c Collector) URL() string {
	origin := url.URL{Scheme: "http", Host: c.Host}
	if c.TLS {
		origin.Scheme = "https"
	}
	if c.WholePath {
		return origin.String() + c.Path
	}
	return origin.String() + strings.TrimRight(c.Path, "/") + tracesPath
}
