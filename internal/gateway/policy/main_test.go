package policy_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

type setup = gatewaytest.Setup

// start runs one route with the given keys before a handler.
func start(s *setup, handler http.HandlerFunc, format string, args ...any) *gatewaytest.Gateway {
	return s.Start("upstreams: {app: {%s}}\nroutes: {upstream: app, %s}", s.Backend(handler), fmt.Sprintf(format, args...))
}

// alone is the setup of a test that does not depend on the protocol.
func alone(t *testing.T) *setup {
	t.Parallel()
	return gatewaytest.New(t)
}

func counting(calls *atomic.Int64, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		handler(w, r)
	}
}

// report replies, once it has the whole request, with its body and all its headers and trailers.
func report(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_ = r.Header.Write(w)
	_ = r.Trailer.Write(w)
	_, _ = w.Write(body)
}

// unsized hides the length of a body.
func unsized(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

// A caller makes real gRPC calls through one route. Metadata is in pairs.
type caller func(want codes.Code, metadata ...string) metadata.MD

func startGRPC(t *testing.T, format string, args ...any) caller {
	s, listener, server := alone(t), testenv.Listen(t), grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	g := s.Start("upstreams: {app: {servers: grpc://%s}}\nroutes: {upstream: app, %s}", listener.Addr(), fmt.Sprintf(format, args...))
	client, err := grpc.NewClient(g.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return func(want codes.Code, pairs ...string) metadata.MD {
		t.Helper()
		ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), pairs...), gatewaytest.Patience)
		defer cancel()
		var header, trailer metadata.MD
		_, err := grpc_health_v1.NewHealthClient(client).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Header(&header), grpc.Trailer(&trailer))
		if status.Code(err) != want {
			t.Errorf("with %q: got %v, want %v", pairs, err, want)
		}
		return metadata.Join(header, trailer)
	}
}
