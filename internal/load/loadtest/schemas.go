package loadtest

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/grpcschema"
	"github.com/fullbore-go/fullbore/internal/load/httpload"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// schemas finds the schema of each gRPC request, reading the files or asking a server only once.
type schemas struct {
	request *Request
	tls     *tls.Config
	specs   []spec
	// found has the key "" for the schema from files, and otherwise a server's address.
	found map[string]foundSchema
}

type foundSchema struct {
	*grpcschema.Schema
	err error
}

// bind gives a gRPC request its encoder. A request without a body asks the server nothing.
func (s *schemas) bind(ctx context.Context, spec *httpload.Spec) error {
	body := strings.Join(strings.Fields(spec.Body[:min(len(spec.Body), 100)]), "")
	if spec.Endpoint.Protocol != endpoint.GRPC || spec.Body == "" && !s.fromFiles() {
		return nil
	}
	method, err := s.method(ctx, spec)
	if body == "{}" && errors.Is(err, grpcschema.ErrNoReflection) {
		return nil
	}
	if err == nil {
		spec.Encode = method.Encode
		spec.UnaryResponse = method.UnaryResponse()
	}
	return err
}

func (s *schemas) fromFiles() bool { return len(s.request.Protos)+len(s.request.Protosets) > 0 }

func (s *schemas) method(ctx context.Context, spec *httpload.Spec) (*grpcschema.Method, error) {
	var key string
	if !s.fromFiles() {
		key = spec.Endpoint.Address()
	}
	schema, known := s.found[key]
	switch {
	case known:
	case s.fromFiles():
		schema.Schema, schema.err = grpcschema.Read(ctx, s.request.Protos, s.request.ImportPaths, s.request.Protosets)
	default:
		schema.Schema, schema.err = grpcschema.Reflect(ctx, spec.Endpoint, s.tls, spec.Headers, s.symbols(key))
	}
	s.found[key] = schema
	if schema.err != nil {
		return nil, schema.err
	}
	service, name, _ := grpcschema.SplitPath(spec.Endpoint.Target)
	return schema.Method(service, name)
}

func (s *schemas) symbols(address string) (symbols []string) {
	searched := map[httpload.TextID]bool{}
	for _, spec := range s.specs {
		if !spec.isGRPC() || spec.Endpoint.Address() != address {
			continue
		}
		service, _, _ := grpcschema.SplitPath(spec.Endpoint.Target)
		if searched[httpload.IDOf(spec.Body)] {
			symbols = append(symbols, service)
			continue
		}
		searched[httpload.IDOf(spec.Body)] = true
		symbols = append(symbols, grpcschema.Symbols(service, spec.Body)...)
	}
	slices.Sort(symbols)
	return slices.Compact(symbols)
}

// explain looks up the method of a run that was sent without a schema, once the server has called it unknown.
func (s *schemas) explain(ctx context.Context, run *result.Run) error {
	if run.Status[message.GRPCUnimplemented.String()] == 0 || !s.specs[0].isGRPC() {
		return nil
	}
	_, err := s.method(ctx, &s.specs[0].Spec)
	if errors.Is(err, grpcschema.ErrNoReflection) || errors.Is(err, grpcschema.ErrUnreachable) {
		return nil
	}
	return exit.BadInput(err)
}
