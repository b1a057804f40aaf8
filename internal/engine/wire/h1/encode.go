package h1

import (
	"net/http"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// ResponseStart is how every response that AppendResponse writes begins.
const ResponseStart = "HTTP/1.1 "

// ChunkOverhead is the most that AppendChunkStart and ChunkEnd add to a piece of data.
const ChunkOverhead = 16 + 2 + 2

// ChunkEnd follows the data of a chunk.
const ChunkEnd = "\r\n"

// A Persistence is what a response tells the client about the connection.
type Persistence uint8

// A connection stays open, says so for an HTTP/1.0 client, or closes.
const (
	Persist Persistence = iota
	KeepAlive
	Close
)

// HeadSize is the most that AppendRequest or AppendResponse adds.
func HeadSize(h *message.Head) int {
	const ownText = 192 // the first line's fixed parts, and the fields that the encoder adds
	return h.Size() + len(h.Authority) + 4*len(h.Fields) + ownText
}

// TrailersSize is the most that AppendLastChunk adds.
func TrailersSize(fields []message.Field) int {
	return HeadSize(&message.Head{Fields: fields})
}

// AppendRequest appends a request's head. Its body is chunked, or else as long as h.Length says.
func AppendRequest(b []byte, h *message.Head, chunked bool) []byte {
	b = append(append(b, h.Method...), ' ')
	b = append(append(b, h.Target...), " HTTP/1.1\r\n"...)
	if message.Find(h.Fields, message.Host) == nil {
		b = append(append(append(b, "Host: "...), h.Authority...), "\r\n"...)
	}
	b = appendFields(b, h, h.Length, chunked)
	if h.AcceptsTrailers {
		b = append(b, "TE: trailers\r\nConnection: TE\r\n"...) // RFC 9110 §10.1.4
	}
	if h.Close {
		b = append(b, "Connection: close\r\n"...)
	}
	return append(b, "\r\n"...)
}

// AppendResponse appends a response's head. Its body is chunked, or else as long as length says.
func AppendResponse(b []byte, h *message.Head, length int64, chunked bool, persistence Persistence) []byte {
	b = append(b, ResponseStart...)
	b = append(b, byte('0'+h.Status/100), byte('0'+h.Status/10%10), byte('0'+h.Status%10), ' ')
	if len(h.Reason) > 0 {
		b = append(b, h.Reason...)
	} else {
		b = append(b, http.StatusText(h.Status)...)
	}
	if h.Status < 200 || h.Status == http.StatusNoContent { // RFC 9110 §8.6
		length = message.UnknownLength
	}
	b = appendFields(append(b, "\r\n"...), h, length, chunked)
	switch persistence {
	case KeepAlive:
		b = append(b, "Connection: keep-alive\r\n"...)
	case Close:
		b = append(b, "Connection: close\r\n"...)
	}
	return append(b, "\r\n"...)
}

func appendFields(b []byte, h *message.Head, length int64, chunked bool) []byte {
	needsLength := length >= 0 && !chunked
	for i := range h.Fields {
		switch f := &h.Fields[i]; {
		case f.Kind == message.Host && h.Status == 0:
			b = appendField(b, f.Name, h.Authority)
		case f.Kind != message.ContentLength:
			b = appendField(b, f.Name, f.Value)
		case needsLength:
			b = appendLength(append(b, f.Name...), length)
			needsLength = false
		}
	}
	if needsLength {
		b = appendLength(append(b, "Content-Length"...), length)
	}
	if chunked {
		b = append(b, "Transfer-Encoding: chunked\r\n"...)
	}
	if len(h.Upgrade) > 0 {
		b = append(append(append(b, "Connection: Upgrade\r\nUpgrade: "...), h.Upgrade...), "\r\n"...)
	}
	return b
}

func appendField(b, name, value []byte) []byte {
	b = append(append(b, name...), ':', ' ')
	return append(append(b, value...), '\r', '\n')
}

func appendLength(b []byte, length int64) []byte {
	return append(strconv.AppendInt(append(b, ':', ' '), length, 10), '\r', '\n')
}

// AppendChunkStart appends the line before a chunk of size bytes, which must be more than none.
func AppendChunkStart(b []byte, size int) []byte {
	return append(strconv.AppendInt(b, int64(size), 16), '\r', '\n')
}

// AppendLastChunk ends a chunked body, with trailers if there are any.
func AppendLastChunk(b []byte, fields []message.Field) []byte {
	b = append(b, "0\r\n"...)
	for i := range fields {
		b = appendField(b, fields[i].Name, fields[i].Value)
	}
	return append(b, '\r', '\n')
}
