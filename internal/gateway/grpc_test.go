package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func wantStatus(t *testing.T, err error, code codes.Code, message string) {
	t.Helper()
	if got := status.Convert(err); got.Code() != code || !strings.Contains(got.Message(), message) {
		t.Errorf("got %v, want %v with %q", err, code, message)
	}
}

func TestFourKindsOfCall(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		g := s.Before(s.GRPCBackend(&gt.Service{}))
		client, ctx := pb.NewTestServiceClient(g.DialGRPC()), t.Context()
		large, _ := io.ReadAll(gt.Pattern(1, 1<<20))
		payload := &pb.Payload{Body: large}

		reply, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: payload})
		testenv.Must(t, err)
		equal(t, "unary", string(reply.Payload.Body) == string(large), true)

		up, err := client.StreamingInputCall(ctx)
		testenv.Must(t, err)
		for range 3 {
			testenv.Must(t, up.Send(&pb.StreamingInputCallRequest{Payload: payload}))
		}
		sum, err := up.CloseAndRecv()
		testenv.Must(t, err)
		equal(t, "client stream", sum.AggregatedPayloadSize, 3<<20)

		down, err := client.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{ResponseParameters: []*pb.ResponseParameters{{Size: 1}, {}, {Size: 300_000}}})
		testenv.Must(t, err)
		var sizes []int
		for message, err := down.Recv(); !errors.Is(err, io.EOF); message, err = down.Recv() {
			testenv.Must(t, err)
			sizes = append(sizes, len(message.Payload.Body))
		}
		equal(t, "server stream", fmt.Sprint(sizes), "[1 0 300000]")

		both := openDuplex(ctx, t, client)
		testenv.Must(t, both.CloseSend())
		_, err = both.Recv()
		equal(t, "end of the duplex stream", err, io.EOF)
		g.AwaitMetric(4, "grpc_calls_total", "grpc_status=OK")
	})
}

// openDuplex returns a stream on which messages have gone both ways.
func openDuplex(ctx context.Context, t *testing.T, client pb.TestServiceClient) pb.TestService_FullDuplexCallClient {
	t.Helper()
	stream, err := client.FullDuplexCall(ctx)
	testenv.Must(t, err)
	for _, text := range []string{"ping", "pong"} {
		testenv.Must(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte(text)}}))
		reply, err := stream.Recv()
		testenv.Must(t, err)
		equal(t, "echo", string(reply.Payload.Body), text)
	}
	return stream
}

func TestMetadataAndStatusesPass(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		g := s.Before(s.GRPCBackend(&gt.Service{}))
		client := pb.NewTestServiceClient(g.DialGRPC())
		sent := metadata.Pairs("echo-bin", "\x00\xff\r\n", "echo-bin", "", "echo-text", "a, b", "echo-text", "c")
		const message = " naïve\t100%\r\n"
		for _, code := range []codes.Code{codes.OK, codes.NotFound, codes.Unavailable} {
			var header, trailer metadata.MD
			request := &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(code), Message: message}}
			_, err := client.UnaryCall(metadata.NewOutgoingContext(t.Context(), sent), request, grpc.Header(&header), grpc.Trailer(&trailer))
			equal(t, "code", status.Code(err), code)
			if code != codes.OK {
				equal(t, "message", status.Convert(err).Message(), message)
			}
			delete(header, "content-type")
			equal(t, "header and trailer", fmt.Sprint(header, trailer), fmt.Sprint(sent, sent))
		}
		g.AwaitMetric(1, "grpc_calls_total", "grpc_status=NOT_FOUND")
		g.AwaitMetric(0, "errors_total")
	})
}

func TestDeadlineAndCancellationReachTheServer(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		service := &gt.Service{Streams: make(chan context.Context, 1)}
		g := s.Before(s.GRPCBackend(service))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		openDuplex(ctx, t, pb.NewTestServiceClient(g.DialGRPC()))
		call := gt.Receive(t, service.Streams)
		deadline, _ := call.Deadline()
		equal(t, "minutes left", time.Until(deadline).Round(time.Minute), time.Hour)
		cancel()
		gt.Receive(t, call.Done())
		g.AwaitMetric(1, "grpc_calls_total", "grpc_status=CANCELLED")
	})
}

func TestGatewayEnforcesTheDeadlineToo(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		c := g.DialFrames()
		c.Request(1, true, "POST", "/a.B/C", "content-type: application/grpc")
		server := b.AcceptFrames()
		server.Expect(http2.FrameHeaders)

		c.Request(3, true, "POST", "/a.B/C", "content-type: application/grpc+proto", "grpc-timeout: 100m")
		server.Expect(http2.FrameHeaders)
		equal(t, "one frame", c.Expect(http2.FrameHeaders, ":status: 200", "grpc-status: 4").End, true)
		server.Expect(http2.FrameRSTStream)

		c.Request(5, true, "POST", "/a.B/C", "content-type: application/grpc", "grpc-timeout: 1S")
		server.Headers(server.Expect(http2.FrameHeaders).Stream, false, ":status: 200", "content-type: application/grpc")
		c.Expect(http2.FrameHeaders, ":status: 200")
		c.Expect(http2.FrameHeaders, "grpc-status: 4")
		server.Expect(http2.FrameRSTStream)
	})
}

func TestEachCallIsRoutedAndBalanced(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		backend := func(name string) *gt.Backend { return s.GRPCBackend(&gt.Service{Name: name}) }
		g := s.Start(`
			upstreams: {pair: {%s, balance: round_robin}, other: {%s}}
			routes:
			- {match: {grpc_service: grpc.testing.TestService}, upstream: pair}
			- {match: {grpc_service: grpc.testing.TestService, grpc_method: CacheableUnaryCall}, upstream: other}`,
			gt.Servers(backend("a"), backend("b")), backend("c"))
		connection := g.DialGRPC()
		client := pb.NewTestServiceClient(connection)
		var names string
		for range 3 {
			for _, call := range []func(context.Context, *pb.SimpleRequest, ...grpc.CallOption) (*pb.SimpleResponse, error){client.UnaryCall, client.CacheableUnaryCall} {
				reply, err := call(t.Context(), &pb.SimpleRequest{})
				testenv.Must(t, err)
				names += reply.ServerId
			}
		}
		equal(t, "servers", names, "acbcac")
		wantStatus(t, connection.Invoke(t.Context(), "/grpc.testing.TestService2/UnaryCall", &pb.Empty{}, &pb.Empty{}), codes.Unimplemented, "no_route")
		g.Post("/grpc.testing.TestService/UnaryCall", "").WantStatus(404)
	})
}

func TestOwnErrorsAreGRPCStatuses(t *testing.T) {
	gt.Each(t, toH2[1:], func(t *testing.T, s *gt.Setup) {
		var dns fakeDNS
		s.Resolver = dns.resolve
		refusing, _ := s.Refusing()
		silent := s.Backend(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		secure := *s
		secure.Server = gt.H2TLS
		for upstream, want := range map[string]*status.Status{
			refusing.String():                                                      status.New(codes.Unavailable, "fullbore: connection_refused"),
			"servers: 'grpc://app.test:1'":                                         status.New(codes.Unavailable, "fullbore: no_server"),
			s.Scripted().String() + ", timeouts: {connect: 50ms}":                  status.New(codes.Unavailable, "fullbore: connect_timeout"),
			silent.String() + ", timeouts: {response: 50ms}":                       status.New(codes.DeadlineExceeded, "fullbore: response_timeout"),
			"servers: 'grpcs://" + secure.GRPCBackend(&gt.Service{}).Address + "'": status.New(codes.Unavailable, "fullbore: tls_certificate_error"),
		} {
			g := s.Start("upstreams: {app: {%s}}", upstream)
			_, err := pb.NewTestServiceClient(g.DialGRPC()).UnaryCall(t.Context(), &pb.SimpleRequest{Payload: &pb.Payload{Body: make([]byte, 200_000)}})
			wantStatus(t, err, want.Code(), want.Message())
		}
	})
}

func TestServerDyingInAStreamIsUnavailable(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		b := s.GRPCBackend(&gt.Service{})
		stream := openDuplex(t.Context(), t, pb.NewTestServiceClient(s.Before(b).DialGRPC()))
		b.GRPC.Stop()
		_, err := stream.Recv()
		wantStatus(t, err, codes.Unavailable, "")
	})
}

// A large message is not held back until it is whole, so grpc-go reports the half before the status behind it.
func TestServerDyingInALargeMessageIsAnError(t *testing.T) {
	gt.Each(t, toH2[1:], func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		stream, err := pb.NewTestServiceClient(g.DialGRPC()).FullDuplexCall(t.Context())
		testenv.Must(t, err)
		server := b.AcceptFrames()
		id := server.Expect(http2.FrameHeaders).Stream
		server.Headers(id, false, ":status: 200", "content-type: application/grpc")
		server.Data(id, false, "\x00\x00\x02\x00\x00half")
		server.Wire.CloseWrite()
		_, err = stream.Recv()
		wantStatus(t, err, codes.Internal, "unexpected EOF")
		g.AwaitMetric(1, "grpc_calls_total", "grpc_status=UNAVAILABLE")
	})
}

func TestServerThatAgesOutConnectionsFailsNoCall(t *testing.T) {
	gt.Each(t, toH2[1:], func(t *testing.T, s *gt.Setup) {
		s.Loops = 2
		g := s.Before(s.GRPCBackend(&gt.Service{}, grpc.MaxConcurrentStreams(3), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 20 * time.Millisecond})))
		client := pb.NewTestServiceClient(g.DialGRPC())
		long := openDuplex(t.Context(), t, client)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for end := time.Now().Add(300 * time.Millisecond); time.Now().Before(end) && !t.Failed(); {
					_, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{})
					wantStatus(t, err, codes.OK, "")
				}
			})
		}
		callers.Wait()
		testenv.Must(t, long.CloseSend())
		_, err := long.Recv()
		equal(t, "end of the long stream", err, io.EOF)
	})
}

func TestOneCallersMetadataCannotSpoilASharedConnection(t *testing.T) {
	gt.Each(t, toH2[1:], func(t *testing.T, s *gt.Setup) {
		g := s.Before(s.GRPCBackend(&gt.Service{}, grpc.MaxHeaderListSize(4<<10)))
		bystander := openDuplex(t.Context(), t, pb.NewTestServiceClient(g.DialGRPC()))
		ctx := metadata.AppendToOutgoingContext(t.Context(), "big", strings.Repeat("x", 40<<10))
		_, err := pb.NewTestServiceClient(g.DialGRPC()).UnaryCall(ctx, &pb.SimpleRequest{})
		wantStatus(t, err, codes.ResourceExhausted, "head_too_large")
		testenv.Must(t, bystander.CloseSend())
		_, err = bystander.Recv()
		equal(t, "end of the other stream", err, io.EOF)
	})
}

func TestOpenCallOutlastsTheResponseTimeout(t *testing.T) {
	gt.Each(t, toH2[1:], func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s, timeouts: {response: 50ms, stream_idle: 1500ms}}}", s.GRPCBackend(&gt.Service{}))
		stream, err := pb.NewTestServiceClient(g.DialGRPC()).FullDuplexCall(t.Context())
		testenv.Must(t, err)
		_, err = stream.Recv()
		wantStatus(t, err, codes.DeadlineExceeded, "stream_idle_timeout")
	})
}

func TestResetBeforeTheReplyKeepsItsMeaningForACaller(t *testing.T) {
	gt.Each(t, toH2[1:], func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		c := g.DialFrames()
		var server *gt.Frames
		for i, test := range []struct {
			code   http2.ErrCode
			times  int
			status string
		}{
			{http2.ErrCodeCancel, 1, "CANCELLED"},
			{http2.ErrCodeEnhanceYourCalm, 1, "RESOURCE_EXHAUSTED"},
			{http2.ErrCodeRefusedStream, 11, "UNAVAILABLE"},
		} {
			c.Request(uint32(2*i+1), true, "POST", "/a.B/C", "content-type: application/grpc")
			if i == 0 {
				server = b.AcceptFrames()
			}
			for range test.times {
				testenv.Must(t, server.WriteRSTStream(server.Expect(http2.FrameHeaders).Stream, test.code))
			}
			equal(t, "code", c.Expect(http2.FrameRSTStream).Code, test.code)
			g.AwaitMetric(1, "grpc_calls_total", "grpc_status="+test.status)
		}
	})
}
