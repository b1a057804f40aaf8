package tracing

import (
	"encoding/binary"
	"math"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"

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
//
// Attributes are written in protobuf's encoding at once, since as three messages each they would be most of what
// a span costs (BenchmarkExport).
type span struct {
	*tracepb.Span
	limits     *sdktrace.SpanLimits
	attributes []byte
	count      int
}

// The numbers of fields in OTLP's messages.
const (
	spanAttributes protowire.Number = 9

	keyValueKey, keyValueValue protowire.Number = 1, 2

	anyValueString, anyValueInt, anyValueDouble protowire.Number = 1, 3, 4
)

// add writes an attribute whose value is one field of an AnyValue, already encoded but for any text that follows.
func (s *span) add(key attribute.Key, field protowire.Number, encoding protowire.Type, value []byte, text string) {
	if limit := s.limits.AttributeCountLimit; limit >= 0 && s.count >= limit {
		s.DroppedAttributesCount++
		return
	}
	s.count++
	const tagSize = 1
	valueSize := tagSize + len(value) + len(text)
	b := protowire.AppendTag(s.attributes, spanAttributes, protowire.BytesType)
	b = protowire.AppendVarint(b, uint64(tagSize+protowire.SizeBytes(len(key))+tagSize+protowire.SizeBytes(valueSize)))
	b = protowire.AppendString(protowire.AppendTag(b, keyValueKey, protowire.BytesType), string(key))
	b = protowire.AppendVarint(protowire.AppendTag(b, keyValueValue, protowire.BytesType), uint64(valueSize))
	s.attributes = append(append(protowire.AppendTag(b, field, encoding), value...), text...)
}

// validText replaces what is not UTF-8, since one such byte would fail its whole batch.
func validText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func firstRunes(text string, n int) string {
	for i := range text {
		if n == 0 {
			return text[:i]
		}
		n--
	}
	return text
}

func (s *span) setText(key attribute.Key, text string) {
	if text == "" {
		return
	}
	text = validText(text)
	if limit := s.limits.AttributeValueLengthLimit; limit >= 0 {
		text = firstRunes(text, limit)
	}
	var room [binary.MaxVarintLen64]byte
	s.add(key, anyValueString, protowire.BytesType, protowire.AppendVarint(room[:0], uint64(len(text))), text)
}

func (s *span) setNumber(key attribute.Key, n int64) {
	var room [binary.MaxVarintLen64]byte
	s.add(key, anyValueInt, protowire.VarintType, protowire.AppendVarint(room[:0], uint64(n)), "")
}

func (s *span) setFraction(key attribute.Key, x float64) {
	var room [binary.MaxVarintLen64]byte
	s.add(key, anyValueDouble, protowire.Fixed64Type, protowire.AppendFixed64(room[:0], math.Float64bits(x)), "")
}

func (s *span) setPhases(timing *record.Timing) {
	for phase, d := range timing {
		if d != 0 {
			s.setFraction(phaseKeys[phase], float64(d)/float64(time.Millisecond))
		}
	}
}

// setServer takes a host with or without a port.
func (s *span) setServer(authority string, overTLS bool) {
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

func (s *span) setError(errorType, description string) {
	s.setText(semconv.ErrorTypeKey, errorType)
	s.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: validText(description)}
}
