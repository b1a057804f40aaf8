package grpcschema

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A Method encodes the requests of one gRPC method. It is safe for concurrent use.
type Method struct {
	descriptor protoreflect.MethodDescriptor
	types      anyTypes
}

func newMethod(descriptor protoreflect.MethodDescriptor, files *protoregistry.Files) *Method {
	return &Method{descriptor, anyTypes{dynamicpb.NewTypes(files)}}
}

// anyTypes lets an Any hold a well-known type that the schema does not import.
type anyTypes struct{ *dynamicpb.Types }

func (t anyTypes) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if found, err := t.Types.FindMessageByURL(url); err == nil {
		return found, nil
	}
	return protoregistry.GlobalTypes.FindMessageByURL(url)
}

// UnaryResponse reports whether a call that succeeds has exactly one response.
func (m *Method) UnaryResponse() bool { return !m.descriptor.IsStreamingServer() }

// Encode appends the framed messages for a body. For a method that takes a stream, that is a list of
// JSON objects, or several one after another. No text at all is one empty message.
func (m *Method) Encode(dst, body []byte) ([]byte, error) {
	if len(bytes.TrimSpace(body)) == 0 {
		return append(dst, 0, 0, 0, 0, 0), nil
	}
	if !m.descriptor.IsStreamingClient() {
		framed, err := m.appendMessage(dst, body)
		if err != nil {
			if messages, _ := split(body); len(messages) > 1 {
				err = fmt.Errorf("%s takes one message, not a stream of %d", m.descriptor.Name(), len(messages))
			}
		}
		return framed, err
	}
	messages, err := split(body)
	if err != nil {
		return nil, err
	}
	for i, text := range messages {
		dst, err = m.appendMessage(dst, text)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return dst, nil
}

func split(body []byte) (messages []json.RawMessage, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(body)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return messages, nil
		} else if err != nil {
			return nil, fmt.Errorf("message %d is not valid JSON: %w", len(messages)+1, err)
		}
		var list []json.RawMessage
		if value[0] != '[' || json.Unmarshal(value, &list) != nil {
			list = append(list, value)
		}
		messages = append(messages, list...)
	}
}

func (m *Method) appendMessage(dst, text []byte) ([]byte, error) {
	input := dynamicpb.NewMessage(m.descriptor.Input())
	if err := (protojson.UnmarshalOptions{Resolver: m.types}).Unmarshal(text, input); err != nil {
		if wrong := m.unknownField(m.descriptor.Input(), text); wrong != nil {
			return nil, wrong
		}
		detail := strings.TrimLeft(strings.TrimPrefix(err.Error(), "proto:"), " \u00a0")
		return nil, fmt.Errorf("it is not JSON for %s: %s", m.descriptor.Input().FullName(), detail)
	}
	dst = append(dst, 0, 0, 0, 0, 0)
	start := len(dst)
	dst, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, input)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst, nil
}

// unknownField finds a key that names no field, at any depth, so that the error can list those that do.
func (m *Method) unknownField(descriptor protoreflect.MessageDescriptor, text []byte) error {
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) != nil {
		return nil
	}
	if descriptor.FullName() == "google.protobuf.Any" {
		var url string
		_ = json.Unmarshal(object["@type"], &url)
		if held, err := m.types.FindMessageByURL(url); err == nil {
			descriptor = held.Descriptor()
			delete(object, "@type")
		}
	}
	if descriptor.ParentFile().Package() == "google.protobuf" { // these have JSON forms of their own
		return nil
	}
	fields := descriptor.Fields()
	for _, key := range slices.Sorted(maps.Keys(object)) {
		field := fields.ByJSONName(key)
		if field == nil {
			field = fields.ByTextName(key)
		}
		if field == nil && !strings.HasPrefix(key, "[") {
			return unknown("field", key, string(descriptor.FullName()), names(fields.Len(), func(i int) string { return string(fields.Get(i).Name()) }))
		}
		if err := m.unknownFieldIn(field, object[key]); err != nil {
			return err
		}
	}
	return nil
}

func (m *Method) unknownFieldIn(field protoreflect.FieldDescriptor, text json.RawMessage) error {
	if field == nil {
		return nil
	}
	values := []json.RawMessage{text}
	if field.IsMap() {
		var entries map[string]json.RawMessage
		_ = json.Unmarshal(text, &entries)
		field, values = field.MapValue(), slices.Collect(maps.Values(entries))
	} else if field.IsList() {
		values = nil
		_ = json.Unmarshal(text, &values)
	}
	if field.Message() == nil || field.Message().IsPlaceholder() {
		return nil
	}
	for _, value := range values {
		if err := m.unknownField(field.Message(), value); err != nil {
			return err
		}
	}
	return nil
}
