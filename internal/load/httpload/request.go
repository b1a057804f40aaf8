package httpload

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/vary"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// A Spec is a request as it was written, placeholders and all.
type Spec struct {
	Endpoint endpoint.Endpoint
	// Method defaults to GET, or with a body to POST.
	Method string
	// Headers are lines of the form "Name: value".
	Headers []string
	Body    string
	// Weight is the request's part of a mix. Zero counts as 1.
	Weight uint64
	// Encode appends the gRPC messages for a body of JSON. Loops call it at the same time. Without it a
	// gRPC request is one empty message.
	Encode func(dst, json []byte) ([]byte, error)
	// UnaryResponse says that a gRPC method is known not to respond with a stream.
	UnaryResponse bool
}

// A Request is a Spec that is ready to send.
type Request struct {
	Endpoint endpoint.Endpoint

	head     message.Head
	body     []byte
	grpc     bool
	unary    bool
	weight   uint64
	upstream int

	// Templates are nil for the parts that are always the same.
	varies               bool
	target, host, bodies *vary.Template
	values               []fieldTemplate
	encode               func(dst, json []byte) ([]byte, error)
}

type fieldTemplate struct {
	index int
	*vary.Template
}

// A scratch holds the headers of a request with placeholders until they are written.
type scratch struct {
	head   message.Head
	fields []message.Field
	text   []byte
}

// Compile checks a request and prepares it.
func (c *Compiler) Compile(spec Spec) (*Request, error) {
	r := &Request{Endpoint: spec.Endpoint, grpc: spec.Endpoint.Protocol == endpoint.GRPC, weight: max(spec.Weight, 1), encode: spec.Encode}
	r.unary = spec.UnaryResponse
	r.head.Authority = []byte(spec.Endpoint.Authority())
	r.head.AcceptsTrailers = r.grpc
	if err := r.setMethod(spec); err != nil {
		return nil, err
	}
	target, err := c.text(spec.Endpoint.Target, vary.URL)
	if err != nil {
		return nil, fmt.Errorf("the URL: %w", err)
	}
	r.head.Target = target.first
	r.target = target.template
	for _, line := range withDefaults(spec) {
		header, err := c.header(line)
		if err == nil {
			err = r.addHeader(header, len(spec.Body))
		}
		if err != nil {
			name, _, _ := strings.Cut(line, ":")
			return nil, fmt.Errorf("header %q: %w", printable.Clip(name, 40), err)
		}
	}
	body, err := c.body(r, spec.Body)
	if err != nil {
		return nil, fmt.Errorf("the body: %w", err)
	}
	r.setBody(body)
	if r.head.Size() > message.MaxHeadSize {
		return nil, fmt.Errorf("the URL and headers are larger than the limit of %d bytes", message.MaxHeadSize)
	}
	r.varies = r.target != nil || r.host != nil || r.bodies != nil || len(r.values) > 0
	r.head.Constant = !r.varies
	return r, nil
}

// Method is the request's HTTP method.
func (r *Request) Method() string { return string(r.head.Method) }

func (r *Request) setMethod(spec Spec) error {
	method := spec.Method
	if usual := strings.ToUpper(method); slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}, usual) {
		method = usual
	}
	if r.grpc || spec.Body != "" {
		method = cmp.Or(method, http.MethodPost)
	}
	r.head.Method = []byte(cmp.Or(method, http.MethodGet))
	switch {
	case !message.IsToken(r.head.Method):
		return fmt.Errorf("%q is not an HTTP method", method)
	case method == http.MethodConnect:
		return errors.New("CONNECT opens a tunnel, which has no reply to time")
	case r.grpc && method != http.MethodPost:
		return fmt.Errorf("gRPC calls are always POST, not %s", method)
	}
	return nil
}

var jsonStart = pattern.Lazy(`^\s*(\[|\{\s*["}])`)

// withDefaults adds the headers that the request needs and does not name.
func withDefaults(spec Spec) []string {
	lines := slices.Clone(spec.Headers)
	add := func(name, value string) {
		if !slices.ContainsFunc(lines, func(line string) bool { return SameHeader(line, name) }) {
			lines = append(lines, name+": "+value)
		}
	}
	if user := spec.Endpoint.User; user != nil {
		password, _ := user.Password()
		add("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if spec.Endpoint.Protocol == endpoint.GRPC {
		add("Content-Type", "application/grpc")
	} else if jsonStart().MatchString(spec.Body) {
		add("Content-Type", "application/json")
	}
	add("User-Agent", "fullbore")
	return lines
}

// SameHeader reports whether two lines of the form "Name: value" have the same name.
func SameHeader(a, b string) bool {
	a, _, _ = strings.Cut(a, ":")
	b, _, _ = strings.Cut(b, ":")
	return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b))
}

func (r *Request) addHeader(h compiledHeader, bodySize int) error {
	switch kind := h.Kind; {
	case kind == message.Host:
		if !message.IsAuthority(h.Value) || len(h.Value) == 0 {
			return fmt.Errorf("%q is not a host", h.Value)
		}
		r.head.Authority = h.Value
		r.host = h.template
	case kind == message.ContentLength && string(h.Value) != strconv.Itoa(bodySize):
		return errors.New("it is set from the body; leave it out")
	case kind == message.Connection:
		r.head.Close = strings.Contains(strings.ToLower(string(h.Value)), "close")
	case kind == message.TE:
		r.head.AcceptsTrailers = true
	case kind == message.TransferEncoding, kind == message.Upgrade:
		return errors.New("it would change the protocol; leave it out")
	case kind == message.ContentLength: // the encoder writes it
	case len(h.Value) == 0 && h.template == nil && message.EqualFold(h.Name, "user-agent"): // an empty one means none
	default:
		if h.template != nil {
			r.values = append(r.values, fieldTemplate{len(r.head.Fields), h.template})
		}
		if kind.HopByHop() { // the user means it for this hop, so no encoder may drop it
			h.Kind = message.Other
		}
		r.head.Fields = append(r.head.Fields, h.Field)
	}
	return nil
}

func (r *Request) setBody(body compiledText) {
	r.body = body.first
	r.bodies = body.template
	r.head.Length = int64(len(r.body))
	takesBody := slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, r.Method())
	if r.grpc || len(r.body) == 0 && !takesBody { // RFC 9110 §8.6
		r.head.Length = message.UnknownLength
	}
}

func (r *Request) bodyPlace() vary.Place {
	var contentType string
	if f := message.Find(r.head.Fields, message.ContentType); f != nil {
		contentType = strings.ToLower(string(f.Value))
	}
	switch {
	case r.grpc || strings.Contains(contentType, "json"):
		return vary.JSON
	case strings.Contains(contentType, "x-www-form-urlencoded"):
		return vary.Form
	}
	return vary.Plain
}

// render fills in the placeholders for a call's number. head is valid until s is reused, and body until store is.
func (r *Request) render(number uint64, s *scratch, store *[]byte) (head *message.Head, body []byte, err error) {
	if !r.varies {
		return &r.head, r.body, nil
	}
	s.fields = append(s.fields[:0], r.head.Fields...)
	s.head = r.head
	s.text = s.text[:0]
	body = r.body
	s.head.Fields = s.fields
	if r.target != nil {
		s.head.Target = s.fill(r.target, number)
		if len(s.head.Target) > 1 && s.head.Target[1] == '/' && r.Endpoint.Target[1] != '/' {
			s.head.Target = s.head.Target[1:] // a whole path from a file brought its own slash
		}
	}
	if r.host != nil {
		s.head.Authority = s.fill(r.host, number)
	}
	for _, value := range r.values {
		s.fields[value.index].Value = message.TrimSpace(s.fill(value.Template, number))
	}
	switch {
	case r.bodies == nil:
	case r.grpc:
		*store, err = r.encode((*store)[:0], s.fill(r.bodies, number))
		body = *store
	default:
		*store = r.bodies.Append((*store)[:0], number)
		body = *store
		s.head.Length = int64(len(*store))
	}
	return &s.head, body, err
}

func (s *scratch) fill(t *vary.Template, number uint64) []byte {
	start := len(s.text)
	s.text = t.Append(s.text, number)
	return s.text[start:]
}
