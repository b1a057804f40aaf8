package conformance

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
)

// A failure is how an interop case ends when it fails. It reports through the logger, which would exit.
type failure string

type panickingLogger struct{ grpclog.LoggerV2 }

func (panickingLogger) Fatalln(args ...any) { panic(failure(fmt.Sprint(args...))) }

func init() {
	grpclog.SetLoggerV2(panickingLogger{grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)})
}

type interopCase func(context.Context, *grpc.ClientConn)

func onTestService(run func(context.Context, testpb.TestServiceClient, ...grpc.CallOption), options ...grpc.CallOption) interopCase {
	return func(ctx context.Context, c *grpc.ClientConn) { run(ctx, testpb.NewTestServiceClient(c), options...) }
}

// interopCases leaves out those that test a cloud's credentials or a client's own balancer.
var interopCases = map[string]interopCase{
	"empty_unary":                 onTestService(interop.DoEmptyUnaryCall),
	"large_unary":                 onTestService(interop.DoLargeUnaryCall),
	"large_unary_compressed":      onTestService(interop.DoLargeUnaryCall, grpc.UseCompressor(gzip.Name)),
	"client_streaming":            onTestService(interop.DoClientStreaming),
	"server_streaming":            onTestService(interop.DoServerStreaming),
	"ping_pong":                   onTestService(interop.DoPingPong),
	"empty_stream":                onTestService(interop.DoEmptyStream),
	"timeout_on_sleeping_server":  onTestService(interop.DoTimeoutOnSleepingServer),
	"cancel_after_begin":          onTestService(interop.DoCancelAfterBegin),
	"cancel_after_first_response": onTestService(interop.DoCancelAfterFirstResponse),
	"custom_metadata":             onTestService(interop.DoCustomMetadata),
	"status_code_and_message":     onTestService(interop.DoStatusCodeAndMessage),
	"special_status_message":      onTestService(interop.DoSpecialStatusMessage),
	"unimplemented_method":        interop.DoUnimplementedMethod,
	"unimplemented_service": func(ctx context.Context, c *grpc.ClientConn) {
		interop.DoUnimplementedService(ctx, testpb.NewUnimplementedServiceClient(c))
	},
}

func TestGRPCInterop(t *testing.T) {
	t.Run("plain", func(t *testing.T) {
		address := serve(t, nil, fmt.Sprintf("servers: 'grpc://%s'", interopServer(t)))
		runInterop(t, address, insecure.NewCredentials())
	})
	t.Run("tls", func(t *testing.T) {
		c := newCertificate(t)
		server := interopServer(t, grpc.Creds(credentials.NewServerTLSFromCert(&c.Certificate)))
		trust, err := credentials.NewClientTLSFromFile(c.certFile, "")
		must(t, err)
		runInterop(t, serve(t, &c, fmt.Sprintf("servers: 'grpcs://%s', tls: {ca: %q}", server, c.certFile)), trust)
	})
}

func interopServer(t *testing.T, options ...grpc.ServerOption) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(options...)
	testpb.RegisterTestServiceServer(server, interop.NewTestServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func runInterop(t *testing.T, address string, trust credentials.TransportCredentials) {
	client, err := grpc.NewClient(address, grpc.WithTransportCredentials(trust))
	must(t, err)
	defer client.Close()
	for name, run := range interopCases {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if failed := recover(); failed != nil {
					t.Error(failed)
				}
			}()
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			run(ctx, client)
		})
	}
}
