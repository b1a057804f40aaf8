package gateway_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func framedPayload(t *testing.T, size int) []byte {
	encoded, err := proto.Marshal(&pb.StreamingOutputCallResponse{Payload: &pb.Payload{Body: make([]byte, size)}})
	testenv.Must(t, err)
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(encoded))), encoded...)
}

func TestGRPCServerThatDiesInsideAMessageIsUnavailable(t *testing.T) {
	for _, c := range []struct{ size, sent int }{{100, 3}, {100, 50}, {64 << 10, 60 << 10}} {
		t.Run(fmt.Sprint(c.sent, " of ", c.size), func(t *testing.T) {
			gt.HTTP2(t, func(t *testing.T, s *gt.Setup) {
				message, written := framedPayload(t, c.size), make(chan bool)
				dying := s.Backend(func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("Content-Type", "application/grpc")
					_, _ = gt.Flushing(w).Write(append(message[:len(message):len(message)], message[:c.sent]...))
					close(written)
					<-r.Context().Done()
				})
				g := s.Start(`upstreams: {app: {%s}, dying: {%s}}
					routes: [{upstream: app}, {match: {path: /grpc.testing.TestService/StreamingOutputCall}, upstream: dying}]`,
					s.GRPCBackend(&gt.Service{}), dying)
				client := pb.NewTestServiceClient(g.DialGRPC())
				other, err := client.FullDuplexCall(t.Context())
				testenv.Must(t, err)

				call, err := client.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{})
				testenv.Must(t, err)
				whole, err := call.Recv()
				testenv.Must(t, err)
				equal(t, "the whole message before it", len(whole.Payload.Body), c.size)
				gt.Receive(t, written)
				_ = dying.Server.Close()
				_, err = call.Recv()
				equal(t, "code", grpcstatus.Code(err), codes.Unavailable)

				testenv.Must(t, other.Send(&pb.StreamingOutputCallRequest{}))
				_, err = other.Recv()
				testenv.Must(t, err)
			})
		})
	}
}

func TestGRPCResponseKeepsItsBytesHoweverItIsCut(t *testing.T) {
	gt.Each(t, fromH2, func(t *testing.T, s *gt.Setup) {
		var body []byte
		for _, size := range []int{0, 1, 900, 70 << 10, 3, 64 << 10, 10} {
			body = append(body, framedPayload(t, size)...)
		}
		for name, body := range map[string]string{"whole": string(body), "cut": string(body[:len(body)-4]), "unframed": "no gRPC"} {
			g := s.Proxy(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/grpc")
				for rest, n := body, 1; rest != ""; n = n*3%9973 + 1 {
					n = min(n, len(rest))
					_, _ = io.WriteString(gt.Flushing(w), rest[:n])
					rest = rest[n:]
				}
				w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			})
			if got := g.Post("/s/m", "", "Content-Type: application/grpc").Body; got != body {
				t.Errorf("%s: got %d bytes, which are not the %d that were sent", name, len(got), len(body))
			}
		}
	})
}

func TestOwnGRPCErrorHasTheCallsSubtype(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
	down, _ := s.Refusing()
	g := s.Start(`upstreams: {app: {%s}}
		routes: [{match: {path: /down}, upstream: app}, {match: {path: /denied}, upstream: app, deny: 127.0.0.1}]`, down)
	for _, sent := range []string{"application/grpc", "application/grpc+json", "application/grpc+proto", "application/grpc+json; charset=utf-8"} {
		want, _, _ := strings.Cut(sent, ";")
		for path, code := range map[string]string{"/down": "14", "/denied": "7", "/none": "12"} {
			g.Post(path, "", "Content-Type: "+sent).WantHeader("Content-Type", want).WantHeader("Grpc-Status", code)
		}
	}
}

func TestOwnFailuresAreNotStored(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		down, _ := s.Refusing()
		g := s.Start("upstreams: {app: {%s}}\nroutes: {match: {path: /down}, upstream: app}", down)
		g.Get("/down").WantStatus(502).WantHeader("Cache-Control", "no-store")
		g.Get("/none").WantStatus(404).WantHeader("Cache-Control", "no-store")
	})
}

func TestSilentGRPCCallIsBoundBySetTimeoutsAndItsDeadline(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Pair = gt.Pair{Client: gt.H2, Server: gt.H2}
	silent := s.Backend(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	for keys, cause := range map[string]string{"response: 20ms": "response_timeout", "stream_idle: 20ms": "stream_idle_timeout"} {
		for _, file := range []string{"upstreams: {app: {%s, timeouts: {%s}}}", "upstreams: {app: {%s}}\nroutes: {upstream: app, timeouts: {%s}}"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			_, err := pb.NewTestServiceClient(s.Start(file, silent, keys).DialGRPC()).EmptyCall(ctx, &pb.Empty{})
			cancel()
			equal(t, keys, grpcstatus.Convert(err).Message(), "fullbore: "+cause)
		}
	}
}
