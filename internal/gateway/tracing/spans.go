package tracing

import (
	"cmp"
	"encoding/binary"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const (
	scopeName = "github.com/fullbore-go/fullbore/gateway"
	// otherMethod stands for a method that a client may have made up, to keep the names of spans few.
	otherMethod = "_OTHER"
)

// RouteTemplate is the http.route of the requests that meet m, or empty if m has no path.
func RouteTemplate(m *config.Match) string {
	if m.PathPrefix != "" {
		return strings.TrimSuffix(m.PathPrefix, "/") + "/*"
	}
	return cmp.Or(m.Path, m.PathRegex)
}

// A spanBuilder turns finished requests into OTLP's messages, under the semantic conventions for HTTP and gRPC.
// It does without the SDK's Tracer, for what BenchmarkExport shows.
type spanBuilder struct {
	resource     *resourcepb.Resource
	limits       sdktrace.SpanLimits
	knownMethods []string
	forJSON      bool
	encoded      []byte // the attributes of a batch
	epoch        int64  // the Unix time at which the loops' clock was zero, in nanoseconds
}

func newSpanBuilder(env environment) *spanBuilder {
	b := &spanBuilder{resource: new(resourcepb.Resource), limits: sdktrace.NewSpanLimits(), knownMethods: env.knownMethods(), forJSON: env.wantsJSON()}
	for _, a := range env.resource().Attributes() {
		value := &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: validText(a.Value.AsString())}}
		b.resource.Attributes = append(b.resource.Attributes, &commonpb.KeyValue{Key: validText(string(a.Key)), Value: value})
	}
	return b
}

// build returns messages that are valid until its next call.
func (b *spanBuilder) build(batch []*finished) []*tracepb.ResourceSpans {
	b.setEpoch()
	b.encoded = b.encoded[:0]
	scope := &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: scopeName}, SchemaUrl: semconv.SchemaURL}
	for _, f := range batch {
		op := b.operationOf(&f.record)
		scope.Spans = append(scope.Spans, b.serverSpan(f, op))
		for i := range f.record.Attempts {
			scope.Spans = append(scope.Spans, b.clientSpan(f, op, i))
		}
	}
	return []*tracepb.ResourceSpans{{Resource: b.resource, SchemaUrl: semconv.SchemaURL, ScopeSpans: []*tracepb.ScopeSpans{scope}}}
}

// setEpoch follows changes to the system's clock. The goroutine may be paused between reading the two clocks,
// which only ever makes the difference smaller.
func (b *spanBuilder) setEpoch() {
	read := func() int64 { return time.Now().UnixNano() - int64(loop.Clock()) }
	b.epoch = max(read(), read())
}

// An operation is the HTTP or gRPC method of a request.
type operation struct {
	spanName, method string
	original         string // set if method is otherMethod
}

func (b *spanBuilder) operationOf(r *record.Request) operation {
	if !r.GRPC {
		method := string(r.Method())
		if !slices.Contains(b.knownMethods, method) {
			return operation{"HTTP", otherMethod, method}
		}
		return operation{spanName: method, method: method}
	}
	method := strings.TrimPrefix(string(r.Path()), "/")
	if r.GRPCCode == message.GRPCUnimplemented || strings.Count(method, "/") != 1 {
		return operation{"grpc", otherMethod, method}
	}
	return operation{spanName: method, method: method}
}

func (b *spanBuilder) newSpan(f *finished, op operation, id, parent uint64, began, ended loop.Time) span {
	s := span{limits: &b.limits, attributes: b.encoded, Span: &tracepb.Span{
		TraceId: f.record.TraceID[:], SpanId: binary.BigEndian.AppendUint64(nil, id), TraceState: f.tracestate,
		Flags: uint32(f.flags|flagSampled) | uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK),
		Name:  validText(op.spanName),

		StartTimeUnixNano: uint64(b.epoch + int64(began)), EndTimeUnixNano: uint64(b.epoch + int64(ended)),
	}}
	if parent != 0 {
		s.ParentSpanId = binary.BigEndian.AppendUint64(nil, parent)
	}
	if f.record.GRPC {
		s.setText(semconv.RPCSystemNameKey, "grpc")
		s.setText(semconv.RPCMethodKey, op.method)
		s.setText(semconv.RPCMethodOriginalKey, op.original)
	} else {
		s.setText(semconv.HTTPRequestMethodKey, op.method)
		s.setText(semconv.HTTPRequestMethodOriginalKey, op.original)
	}
	return s
}

// finish gives a span its attributes as unknown fields, which protobuf sends as they are. JSON would leave them out.
func (b *spanBuilder) finish(s *span) *tracepb.Span {
	own := s.attributes[len(b.encoded):]
	b.encoded = s.attributes
	if b.forJSON {
		_ = proto.UnmarshalOptions{Merge: true}.Unmarshal(own, s.Span) // they were just encoded
	} else {
		s.ProtoReflect().SetUnknown(own)
	}
	return s.Span
}

func (b *spanBuilder) serverSpan(f *finished, op operation) *tracepb.Span {
	r := &f.record
	s := b.newSpan(f, op, f.spanID, f.parentID, r.Began, r.Ended)
	s.Kind = tracepb.Span_SPAN_KIND_SERVER
	if f.parentID != 0 {
		s.Flags |= uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)
	}
	if r.GRPC {
		s.setText(semconv.RPCStatusCodeKey, r.GRPCCode.String())
	} else {
		s.setHTTPRequest(f)
	}
	s.setServer(string(r.Host()), f.clientTLS)
	s.setText(semconv.ClientAddressKey, r.Client.String())
	s.setText(semconv.NetworkPeerAddressKey, f.peer.Addr().String())
	s.setNumber(semconv.NetworkPeerPortKey, int64(f.peer.Port()))
	s.setText(semconv.UserAgentOriginalKey, string(r.UserAgent()))

	detail := r.ErrorDetail()
	if r.Failed() {
		s.setError(errorType(r.Cause, r.Status, r.GRPCCode, r.GRPC), detail)
	}
	s.setText(listenerKey, r.Listener)
	s.setText(routeKey, r.Route)
	s.setText(upstreamKey, r.Upstream)
	s.setText(requestIDKey, string(r.ID()))
	s.setCause(r.Cause, detail)
	s.setPhases(&r.Timing)
	return b.finish(&s)
}

func (s *span) setHTTPRequest(f *finished) {
	r := &f.record
	if f.route != "" {
		s.Name += " " + validText(f.route)
	}
	s.setText(semconv.HTTPRouteKey, f.route)
	s.setText(semconv.URLSchemeKey, scheme(f.clientTLS))
	s.setText(semconv.URLPathKey, string(r.Path()))
	s.setText(semconv.NetworkProtocolVersionKey, strings.TrimPrefix(r.Version.String(), "HTTP/"))
	leftUnanswered := r.Cause == message.ClientGone && r.Responded == 0
	if !leftUnanswered {
		s.setNumber(semconv.HTTPResponseStatusCodeKey, int64(r.Status))
	}
	s.setNumber(semconv.HTTPRequestBodySizeKey, r.RequestBytes)
	s.setNumber(semconv.HTTPResponseBodySizeKey, r.ResponseBytes)
}

func (b *spanBuilder) clientSpan(f *finished, op operation, index int) *tracepb.Span {
	r := &f.record
	a, ended := &r.Attempts[index], r.Ended
	if index+1 < len(r.Attempts) {
		ended = r.Attempts[index+1].Began
	}
	s := b.newSpan(f, op, f.attemptID(index), f.spanID, a.Began, ended)
	s.Kind = tracepb.Span_SPAN_KIND_CLIENT
	authority := a.Server
	if socket, isUnix := strings.CutPrefix(a.Server, "unix:"); isUnix {
		authority = "localhost"
		s.setText(semconv.ServerAddressKey, socket)
	} else {
		s.setServer(authority, f.serverTLS(index))
	}
	var failed bool
	code := attemptCode(a)
	if r.GRPC {
		s.setText(semconv.RPCStatusCodeKey, code.String())
		failed = code != message.GRPCOK
	} else {
		s.setHTTPAttempt(f, index, authority)
		failed = a.Status >= http.StatusBadRequest || a.Cause != message.Finished && a.Cause != message.ClientGone
	}
	if failed {
		s.setError(errorType(a.Cause, a.Status, code, r.GRPC), a.ErrorDetail())
	}
	s.setCause(a.Cause, "")
	s.setPhases(new(r.AttemptTiming(index)))
	return b.finish(&s)
}

func (s *span) setHTTPAttempt(f *finished, index int, authority string) {
	a, path := &f.record.Attempts[index], f.record.Path()
	sent := strings.TrimPrefix(string(path[max(len(path)-int(f.sentPath), 0):]), "*")
	s.setText(semconv.URLFullKey, scheme(f.serverTLS(index))+"://"+authority+sent)
	if a.Status != 0 {
		s.setNumber(semconv.HTTPResponseStatusCodeKey, int64(a.Status))
	}
	if index > 0 {
		s.setNumber(semconv.HTTPRequestResendCountKey, int64(index))
	}
}

func (s *span) setCause(cause message.Cause, detail string) {
	if cause != message.Finished {
		s.setText(errorKey, cause.String())
	}
	s.setText(errorDetailKey, detail)
}

// attemptCode is how an attempt ended, taken as a gRPC call.
func attemptCode(a *record.Attempt) message.GRPCCode {
	switch {
	case a.Cause != message.Finished:
		return a.Cause.GRPCCode()
	case a.GRPCCode == message.GRPCOK && a.Status != http.StatusOK:
		return message.GRPCUnknown
	}
	return a.GRPCCode
}

func errorType(cause message.Cause, status int, code message.GRPCCode, isGRPC bool) string {
	switch {
	case isGRPC && code != message.GRPCOK:
		return code.String()
	case cause != message.Finished:
		return cause.String()
	}
	return strconv.Itoa(status)
}

func scheme(overTLS bool) string {
	if overTLS {
		return "https"
	}
	return "http"
}
