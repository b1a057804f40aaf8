package grpcschema

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jhump/protoreflect/v2/grpcreflect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
)

const reflectTimeout = 8 * time.Second

// Reflect's errors.
var (
	ErrUnreachable  = errors.New("cannot reach the server")
	ErrNoReflection = errors.New("the server gives no schema by reflection")
)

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
	ctx, callOptions := withHeaders(ctx, headers, server.TLS)
	connection, err := grpc.NewClient("passthrough:///"+server.Address(),
		grpc.WithTransportCredentials(security), grpc.WithNoProxy(), grpc.WithDefaultCallOptions(callOptions...))
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	schema, err := fetch(ctx, connection, symbols)
	if err == nil {
		return schema, nil
	}
	detail := status.Convert(err)
	if detail.Code() == codes.Unavailable || detail.Code() == codes.DeadlineExceeded {
		return nil, fmt.Errorf("%w at %s: %s; check the address, and whether it needs grpcs://, --cacert or -k", ErrUnreachable, server.Address(), detail.Message())
	}
	return nil, fmt.Errorf("%w (%s: %s); give it with --proto or --protoset", ErrNoReflection, detail.Code(), detail.Message())
}

// withHeaders puts the headers in the context, and returns the options for each call.
func withHeaders(ctx context.Context, headers []string, secure bool) (context.Context, []grpc.CallOption) {
	options := []grpc.CallOption{grpc.MaxCallRecvMsgSize(maxFileSize)}
	for _, line := range headers {
		field, err := headerline.Parse(line)
		switch {
		case err != nil: // the request itself reports it
		case field.Kind != message.Host:
			ctx = metadata.AppendToOutgoingContext(ctx, string(field.Name), string(field.Value))
		case !secure: // under TLS, grpc-go refuses a name that the certificate lacks
			options = append(options, grpc.CallAuthority(string(field.Value)))
		}
	}
	return ctx, options
}

// fetch skips the symbols that the server does not know. Schema.Method reports those that a call needs.
func fetch(ctx context.Context, connection *grpc.ClientConn, symbols []string) (*Schema, error) {
	// Servers often lack the well-known types, and the imports that only declare options.
	client := grpcreflect.NewClientAuto(ctx, connection, grpcreflect.WithAllowMissingFileDescriptors(),
		grpcreflect.WithFallbackResolvers(protoregistry.GlobalFiles, protoregistry.GlobalTypes))
	defer client.Reset()
	s := newSchema()
	// The list only improves an error message, so a server may refuse it.
	services, listErr := client.ListServices()
	for _, service := range services {
		s.served = append(s.served, string(service))
	}
	for _, symbol := range symbols {
		file, err := client.FileContainingSymbol(protoreflect.FullName(symbol))
		if grpcreflect.IsElementNotFoundError(err) && !slices.Contains(s.served, symbol) {
			continue
		}
		if err != nil {
			return nil, err
		}
		s.addWithImports(file)
	}
	if len(s.protos) == 0 && listErr != nil {
		return nil, listErr
	}
	return s, s.link()
}
