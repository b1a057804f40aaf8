package grpcschema

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
)

const (
	reflectTimeout = 8 * time.Second
	mostFiles      = 10_000
)

// Reflect's errors.
var (
	ErrUnreachable  = errors.New("cannot reach the server")
	ErrNoReflection = errors.New("the server gives no schema by reflection")
)

// The two versions differ only in name.
var reflectionMethods = []string{
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
}

var anyType = pattern.Lazy(`"@type"\s*:\s*"[^"]*/([\w.]+)"`)

// Symbols lists what a call needs described: its service, and the types that its body puts in an Any.
func Symbols(service, body string) []string {
	symbols := []string{service}
	for _, match := range anyType().FindAllStringSubmatch(body, -1) {
		symbols = append(symbols, match[1])
	}
	slices.Sort(symbols)
	return slices.Compact(symbols)
}

// Reflect asks a server for the files that define symbols. Headers are lines of the form "Name: value".
func Reflect(ctx context.Context, server endpoint.Endpoint, config *tls.Config, headers, symbols []string) (*Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, reflectTimeout)
	defer cancel()
	security := insecure.NewCredentials()
	if server.TLS {
		config = config.Clone()
		if config.ServerName == "" {
			config.ServerName = server.Host
		}
		security = credentials.NewTLS(config)
	}
	client, err := grpc.NewClient("passthrough:///"+server.Address(), grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, options := withHeaders(ctx, headers, server.TLS)
	for _, method := range reflectionMethods {
		var s *Schema
		s, err = fetch(ctx, client, method, options, symbols)
		if err == nil {
			return s, nil
		}
		if status.Code(err) != codes.Unimplemented {
			break
		}
	}
	detail := status.Convert(err)
	if detail.Code() == codes.Unavailable || detail.Code() == codes.DeadlineExceeded {
		return nil, fmt.Errorf("%w at %s: %s; check the address, and whether it needs grpcs://, --cacert or -k", ErrUnreachable, server.Address(), detail.Message())
	}
	return nil, fmt.Errorf("%w (%s: %s); give it with --proto or --protoset", ErrNoReflection, detail.Code(), detail.Message())
}

func withHeaders(ctx context.Context, headers []string, secure bool) (context.Context, []grpc.CallOption) {
	options := []grpc.CallOption{grpc.MaxCallRecvMsgSize(maxFileSize)}
	for _, line := range headers {
		switch f, err := headerline.Parse(line); {
		case err != nil: // left for the request itself to report
		case f.Kind != message.Host:
			ctx = metadata.AppendToOutgoingContext(ctx, string(f.Name), string(f.Value))
		case !secure: // under TLS, grpc-go refuses a name that the certificate lacks
			options = append(options, grpc.CallAuthority(string(f.Value)))
		}
	}
	return ctx, options
}

func fetch(ctx context.Context, client *grpc.ClientConn, method string, options []grpc.CallOption, symbols []string) (*Schema, error) {
	stream, err := client.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method, options...)
	if err != nil {
		return nil, err
	}
	s := newSchema()
	pending := []*reflection.ServerReflectionRequest{{MessageRequest: &reflection.ServerReflectionRequest_ListServices{ListServices: "*"}}}
	for _, symbol := range symbols {
		pending = append(pending, &reflection.ServerReflectionRequest{
			MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: symbol},
		})
	}
	for asked := map[string]bool{}; len(pending) > 0 && len(asked) < mostFiles; {
		for _, request := range pending {
			if err := s.ask(stream, request); err != nil {
				return nil, err
			}
		}
		pending = nil
		for _, path := range s.missingImports() {
			if !asked[path] {
				asked[path] = true
				pending = append(pending, &reflection.ServerReflectionRequest{
					MessageRequest: &reflection.ServerReflectionRequest_FileByFilename{FileByFilename: path},
				})
			}
		}
	}
	return s, s.link()
}

// ask passes over what the server does not know. Schema.Method names whatever is then missed.
func (s *Schema) ask(stream grpc.ClientStream, request *reflection.ServerReflectionRequest) error {
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) { // after EOF, RecvMsg has the status
		return err
	}
	var reply reflection.ServerReflectionResponse
	if err := stream.RecvMsg(&reply); err != nil {
		return err
	}
	for _, service := range reply.GetListServicesResponse().GetService() {
		s.served = append(s.served, service.GetName())
	}
	for _, data := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		var file descriptorpb.FileDescriptorProto
		if err := proto.Unmarshal(data, &file); err != nil {
			return err
		}
		s.add(&file)
	}
	return nil
}
