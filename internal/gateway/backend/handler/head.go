package handler

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A responseHead is what a handler's header was when it called WriteHeader.
type responseHead struct {
	message.Head
	trailerNames      []string
	hasDate, sniffing bool
}

func (h *responseHead) fill(status int, header http.Header) {
	h.Status = status
	h.Length = message.UnknownLength
	h.Fields = make([]message.Field, 0, len(header)+4)
	for name, values := range header {
		h.Fields = appendFields(h.Fields, name, values)
	}
	slices.SortStableFunc(h.Fields, func(a, b message.Field) int { return slices.Compare(a.Name, b.Name) })
	if f := message.Find(h.Fields, message.ContentLength); f != nil {
		if n, ok := message.ParseDecimal(f.Value); ok {
			h.Length = n
		}
	}
	if f := message.Find(h.Fields, message.Upgrade); f != nil && status == http.StatusSwitchingProtocols {
		h.Upgrade = f.Value
	}
	h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { return f.Kind.HopByHop() })
	// A key with no values keeps the default away.
	_, hasType := header["Content-Type"]
	_, h.hasDate = header["Date"]
	h.sniffing, h.trailerNames = !hasType && len(header["Content-Encoding"]) == 0, announced(header)
}

// complete adds what net/http adds, given the start of the body.
func (h *responseHead) complete(body []byte) {
	if h.sniffing && len(body) > 0 && h.Status != http.StatusSwitchingProtocols {
		h.Fields = appendFields(h.Fields, "Content-Type", []string{http.DetectContentType(body)})
	}
	if !h.hasDate {
		h.Fields = appendFields(h.Fields, "Date", []string{date()})
	}
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// appendFields leaves out what could not be sent. The fields share the strings' memory, which nobody
// writes to: a response's text is only read on its way out.
func appendFields(fields []message.Field, name string, values []string) []message.Field {
	view := func(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
	if !message.IsToken(view(name)) {
		return fields
	}
	for _, value := range values {
		if !message.IsValue(view(value)) {
			value = lineBreaks.Replace(value)
			if !message.IsValue(view(value)) {
				continue
			}
		}
		fields = append(fields, message.Field{Name: view(name), Value: message.TrimSpace(view(value)), Kind: message.KindOf(view(name))})
	}
	return fields
}

type stamp struct {
	second int64
	text   string
}

var lastStamp atomic.Pointer[stamp]

func date() string {
	now, s := time.Now(), lastStamp.Load()
	if s == nil || s.second != now.Unix() {
		s = &stamp{now.Unix(), now.UTC().Format(http.TimeFormat)}
		lastStamp.Store(s)
	}
	return s.text
}
