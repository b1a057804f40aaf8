package httpload

import (
	"fmt"
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/load/vary"
)

// A TextID is the same for strings that share their bytes. As a map's key it costs the same for any
// length, which matters when a million targets have one large body.
type TextID struct {
	start  *byte
	length int
}

// IDOf returns a text's TextID.
func IDOf(text string) TextID { return TextID{unsafe.StringData(text), len(text)} }

// A Compiler prepares requests. Those with the same body or header line share one copy of it.
type Compiler struct {
	values  *vary.Values
	bodies  map[bodyKey]compiledText
	headers map[TextID]compiledHeader
}

// NewCompiler returns a Compiler whose placeholders draw on values.
func NewCompiler(values *vary.Values) *Compiler {
	return &Compiler{values: values, bodies: map[bodyKey]compiledText{}, headers: map[TextID]compiledHeader{}}
}

// A compiledText has the bytes for the first request, and a template if those of others differ.
type compiledText struct {
	first    []byte
	template *vary.Template
}

type compiledHeader struct {
	message.Field
	template *vary.Template
}

type bodyKey struct {
	text  TextID
	place vary.Place
	// For gRPC, whose method decides the encoding.
	server, method string
}

func (c *Compiler) text(text string, place vary.Place) (compiledText, error) {
	t, err := c.values.Parse(text, place)
	switch {
	case err != nil:
		return compiledText{}, err
	case t.Varies():
		return compiledText{t.Append(nil, 0), t}, nil
	}
	// Not a copy, since a body may be a gigabyte. Nothing writes to a request that does not vary.
	return compiledText{first: unsafe.Slice(unsafe.StringData(text), len(text))}, nil
}

func (c *Compiler) header(line string) (compiledHeader, error) {
	if known, found := c.headers[IDOf(line)]; found {
		return known, nil
	}
	f, err := headerline.Parse(line)
	if err != nil {
		return compiledHeader{}, err
	}
	value, err := c.text(string(f.Value), vary.Header)
	if err != nil {
		return compiledHeader{}, err
	}
	header := compiledHeader{f.With(value.first), value.template}
	const worthSharing = 100 // a shorter line costs less than its place in the map
	if len(line) > worthSharing {
		c.headers[IDOf(line)] = header
	}
	return header, nil
}

func (c *Compiler) body(r *Request, text string) (compiledText, error) {
	key := bodyKey{text: IDOf(text), place: r.bodyPlace()}
	if r.grpc {
		key.server = r.Endpoint.Address()
		key.method = r.Endpoint.Target
	}
	if known, found := c.bodies[key]; found {
		return known, nil
	}
	body, err := c.text(text, key.place)
	if err == nil && r.grpc {
		body, err = c.messages(body, r.encode)
	}
	if err != nil {
		return compiledText{}, err
	}
	if body.template != nil {
		body.first = nil // each request makes its own
	}
	c.bodies[key] = body
	return body, nil
}

// messages encodes a gRPC body, and tries a varied one with each row, so that a bad value is found before the run.
func (c *Compiler) messages(body compiledText, encode func(dst, json []byte) ([]byte, error)) (_ compiledText, err error) {
	table := c.values.Table
	if encode == nil {
		return compiledText{first: make([]byte, grpcPrefix)}, nil
	}
	if body.template == nil || table == nil {
		body.first, err = encode(nil, body.first)
		return body, err
	}
	var text []byte
	for number := range uint64(table.Rows()) {
		text = body.template.Append(text[:0], number)
		body.first, err = encode(body.first[:0], text)
		if err != nil {
			return body, fmt.Errorf("with the values of %s: %w", table.Where(number), err)
		}
	}
	return body, nil
}
