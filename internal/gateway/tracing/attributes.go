package tracing

import (
	"net"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// The attributes that no convention has. They are named after the keys of the access log.
const (
	listenerKey    attribute.Key = "fullbore.listener"
	routeKey       attribute.Key = "fullbore.route"
	upstreamKey    attribute.Key = "fullbore.upstream"
	requestIDKey   attribute.Key = "fullbore.request_id"
	errorKey       attribute.Key = "fullbore.error"
	errorDetailKey attribute.Key = "fullbore.error_detail"
)

var phaseKeys = func() (keys [record.PhaseCount]attribute.Key) {
	for p := range record.PhaseCount {
		keys[p] = attribute.Key("fullbore.timing_ms." + p.String())
	}
	return keys
}()

// A span is one that is being given its attributes. Its setters leave out empty text.
type span struct {
	*tracepb.Span
	limits *sdktrace.SpanLimits
}

// A pair holds the three messages of an attribute in one allocation.
type pair[Value any] struct {
	keyValue commonpb.KeyValue
	anyValue commonpb.AnyValue
	value    Value
}

func (p *pair[Value]) addTo(s span, key attribute.Key) {
	if limit := s.limits.AttributeCountLimit; limit >= 0 && len(s.Attributes) >= limit {
		s.DroppedAttributesCount++
		return
	}
	p.keyValue.Key = string(key)
	p.keyValue.Value = &p.anyValue
	s.Attributes = append(s.Attributes, &p.keyValue)
}

// validText replaces what is not UTF-8, since one such byte would fail its whole batch.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func firstRunes(text string, n int) string {
	for i := range text {
		if n == 0 {
			return text[:i]
		}
		n--
	}
	return text
}

func (s span) setText(key attribute.Key, text string) {
	if text == "" {
		return
	}
	text = validText(text)
	if limit := s.limits.AttributeValueLengthLimit; limit >= 0 {
		text = firstRunes(text, limit)
	}
	p := new(pair[commonpb.AnyValue_StringValue])
	p.value.StringValue = text
	p.anyValue.Value = &p.value
	p.addTo(s, key)
}

func (s span) setNumber(key attribute.Key, n int64) {
	p := new(pair[commonpb.AnyValue_IntValue])
	p.value.IntValue = n
	p.anyValue.Value = &p.value
	p.addTo(s, key)
}

func (s span) setPhases(timing *record.Timing) {
	for phase, d := range timing {
		if d == 0 {
			continue
		}
		p := new(pair[commonpb.AnyValue_DoubleValue])
		p.value.DoubleValue = float64(d) / float64(time.Millisecond)
		p.anyValue.Value = &p.value
		p.addTo(s, phaseKeys[phase])
	}
}

// setServer takes a host with or without a port.
func (s span) setServer(authority string, overTLS bool) {
	host, portText, err := net.SplitHostPort(authority)
	if err != nil {
		host = strings.Trim(authority, "[]")
	}
	if host == "" {
		return
	}
	s.setText(semconv.ServerAddressKey, host)
	port, err := strconv.ParseUint(portText, 10, 16)
	switch {
	case err == nil:
		s.setNumber(semconv.ServerPortKey, int64(port))
	case overTLS:
		s.setNumber(semconv.ServerPortKey, 443)
	default:
		s.setNumber(semconv.ServerPortKey, 80)
	}
}

func (s span) setError(errorType, description string) {
	s.setText(semconv.ErrorTypeKey, errorType)
	s.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: validText(description)}
}
