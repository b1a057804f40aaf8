package accesslog

import (
	"bytes"
	"net/netip"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const (
	// flushAfter is the longest that a line waits on its loop.
	flushAfter = 100 * time.Millisecond
	// maxText is where a client's text is cut.
	maxText = 1024
	// requestIDKey starts the last member that AppendRequest gives.
	requestIDKey = `,"request_id":"`
)

// AppendRequest appends the part of a line that comes from the request's headers, to be kept until it ends.
// The query and all headers but two stay out, since that is where credentials travel.
func AppendRequest(b []byte, h *message.Head, client netip.Addr) []byte {
	b = append(b, `,"client":"`...)
	b = client.AppendTo(b)
	b = append(b, '"')
	b = appendText(b, `,"protocol":"`, h.Version.String())
	path, _, _ := bytes.Cut(h.Target, []byte{'?'})
	b = appendText(b, `,"method":"`, h.Method)
	b = appendText(b, `,"host":"`, h.Authority)
	b = appendText(b, `,"path":"`, path)
	b = appendText(b, `,"user_agent":"`, fieldValue(h, "user-agent"))
	return appendText(b, requestIDKey, fieldValue(h, "x-request-id"))
}

func fieldValue(h *message.Head, name string) []byte {
	if f := message.Named(h.Fields, name); f != nil {
		return f.Value
	}
	return nil
}

// appendText appends a JSON member in ASCII, so that no text can act on a terminal that shows the log.
func appendText[Text string | []byte](b []byte, key string, text Text) []byte {
	if len(text) == 0 {
		return b
	}
	b = append(b, key...)
	text = text[:min(len(text), maxText)]
	plain := 0 // the start of the bytes that need no escape, and are yet to be appended
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c < 0x7f && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(string(text[i:min(i+utf8.UTFMax, len(text))]))
		b = append(b, text[plain:i]...)
		if high, low := utf16.EncodeRune(r); high != utf8.RuneError {
			b = appendEscape(b, high)
			r = low
		}
		b = appendEscape(b, r)
		i += size
		plain = i
	}
	return append(append(b, text[plain:]...), '"')
}

func appendEscape(b []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	if r == '"' || r == '\\' {
		return append(b, '\\', byte(r))
	}
	return append(b, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}

// A Buffer gathers the lines of one loop.
type Buffer struct {
	log   *Log
	loop  *loop.Loop
	batch []byte
	timer loop.Timer

	timestamp   []byte // the start of a line
	timestampAt loop.Time
}

// NewBuffer makes the Buffer of a loop.
func (l *Log) NewBuffer(on *loop.Loop) *Buffer {
	b := &Buffer{log: l, loop: on}
	b.timer.Init(on, b.Flush)
	b.timer.NotATimeout()
	return b
}

// Add writes the line of a request that has ended, from what AppendRequest gave and its record.
func (b *Buffer) Add(request []byte, r *record.Request) {
	now := b.loop.Now()
	if now.Sub(b.timestampAt) >= time.Millisecond || b.timestamp == nil {
		b.timestampAt = now
		b.timestamp = time.Now().UTC().AppendFormat(append(b.timestamp[:0], `{"time":"`...), `2006-01-02T15:04:05.000Z"`)
	}
	if len(r.ID) > 0 {
		request, _, _ = bytes.Cut(request, []byte(requestIDKey))
	}
	line := append(b.batch, b.timestamp...)
	line = append(line, request...)
	line = appendText(line, requestIDKey, r.ID)
	line = appendNumber(line, `,"status":`, int64(r.Status))
	if r.GRPC {
		line = appendText(line, `,"grpc_status":"`, r.GRPCCode.String())
	}
	if r.Cause != message.Finished {
		line = appendText(line, `,"error":"`, r.Cause.String())
	}
	micros := r.Duration().Microseconds()
	line = appendNumber(line, `,"duration_ms":`, micros/1000)
	line = append(line, '.', byte('0'+micros/100%10), byte('0'+micros/10%10), byte('0'+micros%10))
	line = appendNumber(line, `,"request_bytes":`, r.RequestBytes)
	line = appendNumber(line, `,"response_bytes":`, r.ResponseBytes)
	line = appendText(line, `,"listener":"`, r.Listener)
	line = appendText(line, `,"route":"`, r.Route)
	line = appendText(line, `,"upstream":"`, r.Upstream)
	line = appendText(line, `,"server":"`, r.Server())
	if r.Replays() > 0 {
		line = appendNumber(line, `,"replays":`, int64(r.Replays()))
	}
	b.batch = append(line, '}', '\n')
	if len(b.batch) >= batchSize {
		b.Flush()
	} else if !b.timer.Pending() {
		b.timer.Set(flushAfter)
	}
}

func appendNumber(b []byte, key string, n int64) []byte {
	return strconv.AppendInt(append(b, key...), n, 10)
}

// Flush hands the gathered lines to the Log.
func (b *Buffer) Flush() {
	if len(b.batch) > 0 {
		b.batch = b.log.submit(b.batch)
	}
}
