package gatewaytest

import (
	"context"
	"errors"
	"io"
	"maps"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// GRPCBackend serves a Service, and reflection, with grpc-go. The Setup's servers must speak HTTP/2.
func (s *Setup) GRPCBackend(service *Service, options ...grpc.ServerOption) *Backend {
	if s.Server.IsTLS() {
		options = append(options, grpc.Creds(credentials.NewServerTLSFromCert(&s.Certificate.Certificate)))
	}
	listener := testenv.Listen(s.t)
	b := s.At(listener.Addr().String())
	b.URL = strings.Replace(b.URL, "h2c", "grpc", 1)
	b.GRPC = grpc.NewServer(options...)
	pb.RegisterTestServiceServer(b.GRPC, service)
	reflection.Register(b.GRPC)
	go func() { _ = b.GRPC.Serve(listener) }()
	s.t.Cleanup(b.GRPC.Stop)
	return b
}

// DialGRPC makes a grpc-go client of the gateway. It never retries, which could hide a failure.
func (g *Gateway) DialGRPC() *grpc.ClientConn {
	g.t.Helper()
	trust := insecure.NewCredentials()
	if g.setup.Client.IsTLS() {
		trust = credentials.NewClientTLSFromCert(g.setup.Certificate.Roots, "")
	}
	c, err := grpc.NewClient("passthrough:///"+g.Address, grpc.WithTransportCredentials(trust), grpc.WithDisableRetry())
	testenv.Must(g.t, err)
	g.t.Cleanup(func() { _ = c.Close() })
	return c
}

// A Service is grpc.testing.TestService, with a method for each kind of call.
type Service struct {
	pb.UnimplementedTestServiceServer
	// Name is the ServerId of unary replies.
	Name string
	// Streams, if set, is sent the context of each FullDuplexCall.
	Streams chan context.Context
}

// UnaryCall returns the payload, or the status that is asked for. Metadata whose key starts with
// "echo-" comes back as both header and trailer.
func (s *Service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	echoed, _ := metadata.FromIncomingContext(ctx)
	maps.DeleteFunc(echoed, func(key string, _ []string) bool { return !strings.HasPrefix(key, "echo-") })
	if err := errors.Join(grpc.SetHeader(ctx, echoed), grpc.SetTrailer(ctx, echoed)); err != nil {
		return nil, err
	}
	asked := r.GetResponseStatus()
	return &pb.SimpleResponse{Payload: r.Payload, ServerId: s.Name}, status.Error(codes.Code(asked.GetCode()), asked.GetMessage())
}

// CacheableUnaryCall is UnaryCall under another name.
func (s *Service) CacheableUnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return s.UnaryCall(ctx, r)
}

// StreamingInputCall adds up the sizes of the payloads.
func (*Service) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	var sum pb.StreamingInputCallResponse
	for {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&sum)
		} else if err != nil {
			return err
		}
		sum.AggregatedPayloadSize += int32(len(r.GetPayload().GetBody()))
	}
}

// StreamingOutputCall sends a payload of each size that is asked for.
func (*Service) StreamingOutputCall(r *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	for _, asked := range r.ResponseParameters {
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: &pb.Payload{Body: make([]byte, asked.Size)}}); err != nil {
			return err
		}
	}
	return nil
}

// FullDuplexCall returns each payload.
func (s *Service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	if s.Streams != nil {
		s.Streams <- stream.Context()
	}
	for {
		r, err := stream.Recv()
		if err == nil {
			err = stream.Send(&pb.StreamingOutputCallResponse{Payload: r.Payload})
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
