package conn

import (
	"net/http"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	dateName        = []byte("Date")
	proxyStatusName = []byte("Proxy-Status")
	grpcStatusName  = []byte("grpc-status")
	grpcMessageName = []byte("grpc-message")
	plainText       = message.NewField("Content-Type", "text/plain; charset=utf-8")
	noStore         = message.NewField("Cache-Control", "no-store")
	grpcContent     = message.NewField("content-type", "application/grpc")
)

// ownResponse is the memory for responses that come from this process, so that a flood of them makes no garbage.
type ownResponse struct {
	head     message.Head
	text     []byte
	date     []byte
	dateAt   int64
	dateTurn loop.Time // the turn that last read the clock
}

// keep returns what was appended to text since start.
func (o *ownResponse) keep(start int) []byte { return o.text[start:len(o.text):len(o.text)] }

// Date is a field with the present time, valid until the next call.
func (lc *Local) Date() message.Field {
	if lc.own.date == nil || lc.own.dateTurn != lc.Loop.Now() { // the clock is a third of the work for a small file
		lc.own.dateTurn = lc.Loop.Now()
		if now := time.Now(); now.Unix() != lc.own.dateAt {
			lc.own.dateAt = now.Unix()
			lc.own.date = now.UTC().AppendFormat(lc.own.date[:0], http.TimeFormat)
		}
	}
	return message.Field{Name: dateName, Value: lc.own.date}
}

// FailureResponse returns the response that reports a cause, valid until the next such call. A detail must
// be the gateway's own text, never the peer's.
func (lc *Local) FailureResponse(cause message.Cause, detail string) (h *message.Head, body []byte) {
	o := &lc.own
	h = lc.startFailure(cause)
	h.Status = cause.Status()
	h.Fields = append(h.Fields, plainText, noStore)
	start := len(o.text)
	o.text = append(strconv.AppendInt(o.text, int64(h.Status), 10), ' ')
	o.text = append(append(o.text, http.StatusText(h.Status)...), ": "...)
	if detail == "" {
		detail = cause.String()
	}
	o.text = append(append(o.text, detail...), '\n')
	h.Length = int64(len(o.text) - start)
	return h, o.keep(start)
}

// GRPCFailure returns the trailers-only response that reports a cause to a gRPC caller, and the part of
// it that does so as trailers. Both are valid until the next such call. subtype is the call's, such as
// "+json", since callers refuse a response in another codec.
func (lc *Local) GRPCFailure(cause message.Cause, subtype []byte) (h *message.Head, trailers []message.Field) {
	o := &lc.own
	h = lc.startFailure(cause)
	start := len(o.text)
	o.text = append(append(o.text, grpcContent.Value...), subtype...)
	contentType := grpcContent.With(o.keep(start))
	start = len(o.text)
	o.text = strconv.AppendInt(o.text, int64(cause.GRPCCode()), 10)
	status := message.Field{Name: grpcStatusName, Value: o.keep(start), Kind: message.GRPCStatus}
	start = len(o.text)
	o.text = append(append(o.text, "fullbore: "...), cause.String()...)
	h.Status = http.StatusOK
	h.Fields = append(h.Fields, contentType, status, message.Field{Name: grpcMessageName, Value: o.keep(start)})
	return h, h.Fields[len(h.Fields)-2:]
}

func (lc *Local) startFailure(cause message.Cause) *message.Head {
	o := &lc.own
	o.head.Clear()
	o.head.Close = true
	o.text = append(append(o.text[:0], "fullbore; error="...), cause.ProxyStatus()...)
	o.head.Fields = append(o.head.Fields, lc.Date(), message.Field{Name: proxyStatusName, Value: o.keep(0)})
	return &o.head
}
