package accesslog

import (
	"encoding/hex"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// flushAfter is the longest that a line waits on its loop.
const flushAfter = 100 * time.Millisecond

// Line is the JSON object for a request that ended at a time.
func Line(ended time.Time, r *record.Request) []byte { return appendRecord(appendStart(nil, ended), r) }

func appendStart(b []byte, ended time.Time) []byte {
	return ended.UTC().AppendFormat(append(b, `{"time":"`...), `2006-01-02T15:04:05.000Z"`)
}

// appendRecord appends the rest of a line.
func appendRecord(b []byte, r *record.Request) []byte {
	b = append(r.Client.AppendTo(append(b, `,"client":"`...)), '"')
	b = appendText(b, `,"protocol":"`, r.Protocol())
	b = appendText(b, `,"method":"`, r.Method())
	b = appendText(b, `,"host":"`, r.Host())
	b = appendText(b, `,"path":"`, r.Path())
	b = appendText(b, `,"user_agent":"`, r.UserAgent())
	b = appendText(b, `,"request_id":"`, r.ID())
	if r.TraceID != (record.TraceID{}) {
		b = append(hex.AppendEncode(append(b, `,"trace_id":"`...), r.TraceID[:]), '"')
	}
	if r.Relay == 0 {
		b = appendNumber(b, `,"status":`, int64(r.Status))
	}
	if r.GRPC {
		b = appendText(b, `,"grpc_status":"`, r.GRPCCode.String())
	}
	if r.Cause != message.Finished {
		b = appendText(b, `,"error":"`, r.Cause.String())
	}
	if r.Cause != message.Finished || r.Failed() {
		var room [512]byte
		b = appendText(b, `,"error_detail":"`, r.AppendErrorDetail(room[:0]))
	}
	b = appendMillis(append(b, `,"duration_ms":`...), r.Duration().Microseconds())
	b = appendTiming(b, &r.Timing)
	if r.Stream {
		b = append(b, `,"stream":true`...)
	}
	b = appendNumber(b, `,"request_bytes":`, r.RequestBytes)
	b = appendNumber(b, `,"response_bytes":`, r.ResponseBytes)
	b = appendText(b, `,"listener":"`, r.Listener)
	b = appendText(b, `,"route":"`, r.Route)
	b = appendText(b, `,"cache":"`, r.Cache.String())
	b = appendText(b, `,"cache_not_stored":"`, r.NotStored.String())
	b = appendText(b, `,"upstream":"`, r.Upstream)
	b = appendText(b, `,"server":"`, r.Server())
	if r.Replays() > 0 {
		b = appendNumber(b, `,"replays":`, int64(r.Replays()))
	}
	return append(b, '}')
}

// appendTiming rounds the running total and not each phase, so that they add up to duration_ms exactly.
func appendTiming(b []byte, timing *record.Timing) []byte {
	b = append(b, `,"timing_ms":{`...)
	var total time.Duration
	var written int64
	for phase := range record.PhaseCount {
		total += timing[phase]
		micros := total.Microseconds() - written
		if micros == 0 {
			continue
		}
		if written > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, '"'), phase.String()...), '"', ':')
		b = appendMillis(b, micros)
		written += micros
	}
	return append(b, '}')
}

func appendMillis(b []byte, micros int64) []byte {
	b = strconv.AppendInt(b, micros/1000, 10)
	return append(b, '.', byte('0'+micros/100%10), byte('0'+micros/10%10), byte('0'+micros%10))
}

// appendText appends a JSON member in ASCII, so that no text can act on a terminal that shows the log.
func appendText[Text string | []byte](b []byte, key string, text Text) []byte {
	if len(text) == 0 {
		return b
	}
	b = append(b, key...)
	text = text[:min(len(text), record.MaxText)]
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

// Add writes the line of a request that has ended.
func (b *Buffer) Add(r *record.Request) {
	now := b.loop.Now()
	if now.Sub(b.timestampAt) >= time.Millisecond || b.timestamp == nil {
		b.timestampAt = now
		b.timestamp = appendStart(b.timestamp[:0], time.Now())
	}
	b.batch = append(appendRecord(append(b.batch, b.timestamp...), r), '\n')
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
