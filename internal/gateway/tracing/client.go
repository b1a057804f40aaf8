package tracing

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// A batch is tried again for seconds, and not for the SDK's minute, since newer spans wait behind it.
const (
	firstRetryAfter = 250 * time.Millisecond
	maxRetryAfter   = 2 * time.Second
	retryFor        = 5 * time.Second
)

// newClient leaves it to the SDK to read the variables for headers, compression, certificates and the timeout.
func newClient(c config.Collector) otlptrace.Client {
	retry := otlptracehttp.RetryConfig{Enabled: true, InitialInterval: firstRetryAfter, MaxInterval: maxRetryAfter, MaxElapsedTime: retryFor}
	if c.GRPC {
		reconnect := backoff.DefaultConfig
		reconnect.MaxDelay = maxRetryAfter
		options := []otlptracegrpc.Option{
			otlptracegrpc.WithEndpointURL(c.URL()), otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig(retry)),
			otlptracegrpc.WithDialOption(grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: defaultExportTimeout})),
		}
		if !c.TLS {
			options = append(options, otlptracegrpc.WithTLSCredentials(insecure.NewCredentials()))
		}
		return otlptracegrpc.NewClient(options...)
	}
	options := []otlptracehttp.Option{
		otlptracehttp.WithEndpointURL(c.URL()), otlptracehttp.WithRetry(retry),
		otlptracehttp.WithProxy(http.ProxyFromEnvironment), // the default, but naming it gives the client a transport of its own
	}
	if !c.TLS {
		options = append(options, otlptracehttp.WithTLSClientConfig(nil))
	}
	return &httpClient{Client: otlptracehttp.NewClient(options...)}
}

// An httpClient closes its connection when it stops. The SDK's would leave that, and its goroutines, behind.
type httpClient struct {
	otlptrace.Client
	latest atomic.Pointer[net.Conn] // uploads take turns, so there is no other
}

func (c *httpClient) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	noteConn := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { c.latest.Store(&got.Conn) }}
	return c.Client.UploadTraces(httptrace.WithClientTrace(ctx, noteConn), spans)
}

func (c *httpClient) Stop(ctx context.Context) error {
	if latest := c.latest.Load(); latest != nil {
		go func() { _ = (*latest).Close() }() // under TLS it writes, and so may wait
	}
	return c.Client.Stop(ctx)
}

// lostSpans is how many spans of a batch an upload's error stands for. A collector may reject only some, which
// the SDK tells in an internal type, and so only by its text.
func lostSpans(err error, sent int) int {
	if err == nil {
		return 0
	}
	text := err.Error()
	if !strings.HasPrefix(text, "OTLP partial success") {
		return sent
	}
	rejected := sent
	_, _ = fmt.Sscanf(text[strings.LastIndexByte(text, '(')+1:], "%d spans rejected", &rejected) // or else all count
	return min(max(rejected, 0), sent)
}
