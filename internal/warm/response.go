package warm

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A response is a status and headers, and the size of the body that was discarded. Status is 0 until the
// headers have arrived.
type response struct {
	message.Head
	bodySize int64
	// connectionHeader is where "Connection: keep-alive" stood. The decoder removes it from Fields.
	connectionHeader headerPosition

	storage []byte       // owns the text of Head
	scratch message.Head // what the decoder fills; it points into the read buffer
}

type headerPosition int

const (
	noHeader headerPosition = iota
	amongHeaders
	lastHeader
)

func findConnectionHeader(rawHeaders []byte) headerPosition {
	_, after, found := bytes.Cut(rawHeaders, []byte("\r\nConnection: keep-alive\r\n"))
	switch {
	case !found:
		return noHeader
	case string(after) == "\r\n":
		return lastHeader
	}
	return amongHeaders
}

func (r *response) reset() {
	r.Status = 0
	r.bodySize = 0
}

func (r *response) isComplete(decoder *h1.Decoder) bool { return r.Status != 0 && !decoder.InBody() }

// decode consumes what it can of input, and returns the rest.
func (r *response) decode(decoder *h1.Decoder, input []byte, isHEAD bool) ([]byte, error) {
	for len(input) > 0 && !r.isComplete(decoder) {
		used, err := r.decodeNext(decoder, input, isHEAD)
		if err != nil {
			return nil, fmt.Errorf("the reply is not HTTP/1.1: %w", err)
		}
		if used == 0 {
			break
		}
		input = input[used:]
	}
	return input, nil
}

// decodeNext consumes the headers, an interim response, or a part of the body.
func (r *response) decodeNext(decoder *h1.Decoder, input []byte, isHEAD bool) (int, *h1.Error) {
	if r.Status != 0 {
		used, data, err := decoder.ReadBody(input, &r.scratch)
		r.bodySize += int64(len(data))
		return used, err
	}
	used, err := decoder.ReadResponse(input, &r.scratch, isHEAD)
	if used > 0 && !r.scratch.Interim() {
		r.storage = r.CopyFrom(&r.scratch, r.storage[:0])
		r.connectionHeader = findConnectionHeader(input[:used])
	}
	return used, err
}

// header joins the values of a header with commas. name is in lower case.
func (r *response) header(name string) string {
	var value string
	for _, f := range r.Fields {
		if !message.EqualFold(f.Name, name) {
			continue
		}
		if value != "" {
			value += ", "
		}
		value += string(f.Value)
	}
	return value
}

// lists reports whether a header such as Vary has a member. Both are given in lower case.
func (r *response) lists(name, member string) bool {
	for given := range strings.SplitSeq(strings.ToLower(r.header(name)), ",") {
		if strings.TrimSpace(given) == member {
			return true
		}
	}
	return false
}

// isFromNginx goes by the Server header, which may also be that of an origin behind the node.
func (r *response) isFromNginx() bool {
	server := strings.ToLower(r.header("server"))
	return strings.HasPrefix(server, "nginx") || strings.HasPrefix(server, "openresty")
}
