package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestConnectOverHTTP2IsNotImplemented(t *testing.T) {
	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		b := s.Backend(gt.Say("ok"))
		client := s.Before(b).DialFrames()
		client.Headers(1, false, ":method: CONNECT", ":authority: test:443")
		client.Data(1, false, "tunnelled")
		client.Expect(http2.FrameHeaders, ":status: 501")
		equal(t, "the reset", client.Expect(http2.FrameRSTStream).Code, http2.ErrCodeNo)
		client.Headers(3, true, ":method: CONNECT", ":authority: test:443")
		client.Expect(http2.FrameHeaders, ":status: 501")
		equal(t, "connections", b.Accepted(), 0)
		client.Request(5, true, "GET", "/")
		client.Expect(http2.FrameHeaders, ":status: 200")
	})
}

func TestGRPCMetadataWithSpacesAtItsEnds(t *testing.T) {
	gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
		spaces := grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			padded := metadata.Pairs("reply", " a b ")
			stream.SetTrailer(padded)
			if err := stream.SetHeader(padded); err != nil {
				return err
			}
			return handler(service, stream)
		})
		client := pb.NewTestServiceClient(s.Before(s.GRPCBackend(&gt.Service{}, spaces)).DialGRPC())
		var header metadata.MD
		ctx := metadata.AppendToOutgoingContext(t.Context(), "echo-a", "end ", "echo-a", " start", "echo-a", " ")
		_, err := client.UnaryCall(ctx, &pb.SimpleRequest{}, grpc.Header(&header))
		testenv.Must(t, err)
		equal(t, "the request's metadata", strings.Join(header["echo-a"], "|"), "end|start|")

		call, err := client.StreamingInputCall(t.Context())
		testenv.Must(t, err)
		_, err = call.CloseAndRecv()
		testenv.Must(t, err)
		header, _ = call.Header()
		equal(t, "the reply's metadata", strings.Join(append(header["reply"], call.Trailer()["reply"]...), "|"), "a b|a b")
	})
}

func TestAuthorityWithEscapes(t *testing.T) {
	s := h2Setup(t)
	calls := pb.NewTestServiceClient(s.Before(s.GRPCBackend(&gt.Service{})).DialGRPC())
	_, err := calls.UnaryCall(t.Context(), &pb.SimpleRequest{}, grpc.CallAuthority("svc%2Fusers"))
	testenv.Must(t, err)

	g := s.Proxy(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Got-Host", r.Host) })
	ask := func(authority string) *gt.Frames {
		client := g.DialFrames()
		client.Headers(1, true, ":method: GET", ":scheme: http", ":path: /", ":authority: "+authority)
		return client
	}
	for _, authority := range []string{"svc%2Fusers", "%2ftmp%2Fa.sock", "a%2Fb:443"} {
		ask(authority).Expect(http2.FrameHeaders, "got-host: "+authority)
	}
	// A server that decodes some of these would see a host that the routes did not.
	for _, authority := range []string{"%61dmin", "admin%2E", "admin%3A80", "a%40admin", "%2561dmin", "%EF%BD%81", "a%0A", "a%2", "a%", "a%2F:b", "a%2F/b", ":1"} {
		ask(authority).Expect(http2.FrameRSTStream)
	}
}
