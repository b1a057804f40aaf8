package echo

import (
	"slices"
	"unicode/utf8"

	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A method appends to b its answer to one request message.
type method struct {
	kind   methodKind
	answer func(h *handler, b, request []byte) ([]byte, *outcome)
}

type methodKind uint8

const (
	unary         methodKind = iota
	watch                    // unary, but the response stays open until the server shuts down
	bidirectional            // each of many messages is answered as it comes
)

var services = []string{
	"helloworld.Greeter", "grpc.health.v1.Health",
	"grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection",
}

var methods = map[string]method{
	"/helloworld.Greeter/SayHello": {unary, sayHello},
	"/grpc.health.v1.Health/Check": {unary, checkHealth},
	"/grpc.health.v1.Health/Watch": {watch, watchHealth},
	// The two versions are the same on the wire.
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo":      {bidirectional, reflectSchema},
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": {bidirectional, reflectSchema},
}

var (
	errNoService    = failure(message.GRPCNotFound, "unknown service")
	errShuttingDown = failure(message.GRPCUnavailable, "the server is shutting down")
)

func sayHello(_ *handler, b, request []byte) ([]byte, *outcome) {
	const greeting = "Hello "
	name, ok := firstString(request)
	if !ok {
		return nil, errMalformed
	}
	b = protowire.AppendVarint(protowire.AppendTag(b, 1, protowire.BytesType), uint64(len(greeting)+len(name)))
	return append(append(b, greeting...), name...), nil
}

func checkHealth(h *handler, b, request []byte) ([]byte, *outcome) {
	status, failed := h.healthOf(request)
	if status == health.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, errNoService
	}
	return appendHealth(b, status), failed
}

func watchHealth(h *handler, b, request []byte) ([]byte, *outcome) {
	status, failed := h.healthOf(request)
	return appendHealth(b, status), failed
}

func (h *handler) healthOf(request []byte) (health.HealthCheckResponse_ServingStatus, *outcome) {
	service, ok := firstString(request)
	switch {
	case !ok:
		return health.HealthCheckResponse_UNKNOWN, errMalformed
	case len(service) > 0 && !slices.Contains(services, string(service)):
		return health.HealthCheckResponse_SERVICE_UNKNOWN, nil
	case h.shuttingDown:
		return health.HealthCheckResponse_NOT_SERVING, nil
	}
	return health.HealthCheckResponse_SERVING, nil
}

func appendHealth(b []byte, status health.HealthCheckResponse_ServingStatus) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, 1, protowire.VarintType), uint64(status))
}

// endWatches sends NOT_SERVING to each Health.Watch call and ends it. Otherwise a drain would never finish.
func (h *handler) endWatches() {
	h.shuttingDown = true
	notice := withPrefix(appendHealth(make([]byte, prefixSize), health.HealthCheckResponse_NOT_SERVING))
	for x := range h.watchers {
		x.body.Append(&h.loop.Buffers, notice)
		x.advanceCall(nil)
	}
}

// firstString reads field 1 of a protobuf message, as a string.
func firstString(encoded []byte) (value []byte, ok bool) {
	for len(encoded) > 0 {
		number, kind, n := protowire.ConsumeField(encoded)
		if n < 0 {
			return nil, false
		}
		if number == 1 && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			value, _ = protowire.ConsumeBytes(encoded[tagSize:])
		}
		encoded = encoded[n:]
	}
	return value, utf8.Valid(value)
}
