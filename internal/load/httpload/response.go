package httpload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	statusCount = 1000
	// grpcPrefix is a message's compression flag and length.
	grpcPrefix = 5

	causeBody = "unexpected_body"
)

var (
	errBody       = errors.New("the reply's body lacks the text of --expect-body")
	errNoStatus   = errors.New("the reply has no grpc-status")
	errNotUnary   = errors.New("the method has one reply, and the server sent OK with none or several")
	errCutMessage = errors.New("the reply ends inside a gRPC message")
)

var statusNames = sync.OnceValue(func() (names *[statusCount]string) {
	names = new([statusCount]string)
	for status := range names {
		names[status] = strconv.Itoa(status)
	}
	return names
})

// An Expectation is what a response must have to count as a success. Its zero value takes a status below
// 400, or gRPC's OK.
type Expectation struct {
	// Body is text that the response's body must hold.
	Body []byte

	statuses *[statusCount]bool
	codes    *[message.GRPCCodeCount]bool
}

// Allow adds a status: 404, 2xx, 200-299, or for gRPC a name or a number.
func (e *Expectation) Allow(text string, grpc bool) error {
	text = strings.TrimSpace(text)
	_, isCode := grpcCode(text)
	isCodeName := isCode && (text[0] < '0' || text[0] > '9')
	if grpc || isCodeName {
		return e.allowCode(text, grpc)
	}
	from, to, ranged := strings.Cut(text, "-")
	if class, ok := strings.CutSuffix(strings.ToLower(text), "xx"); ok {
		from, to = class+"00", class+"99"
	} else if !ranged {
		to = from
	}
	low, _ := strconv.Atoi(from)
	high, _ := strconv.Atoi(to)
	if low < 100 || high < low || high >= statusCount {
		return fmt.Errorf("%q is not an HTTP status; write it like 200, 2xx or 200-204", text)
	}
	if e.statuses == nil {
		e.statuses = new([statusCount]bool)
	}
	for status := low; status <= high; status++ {
		e.statuses[status] = true
	}
	return nil
}

func (e *Expectation) allowCode(text string, grpc bool) error {
	if !grpc {
		return fmt.Errorf("%q is a gRPC status, and the target is not gRPC; write it like 200, 2xx or 200-204", text)
	}
	code, found := grpcCode(text)
	if !found {
		var names []string
		for code := range message.GRPCCodeCount {
			names = append(names, code.String())
		}
		if hint := suggest.Hint(text, names); hint != "" {
			return fmt.Errorf("%q is not a gRPC status%s", text, hint)
		}
		return fmt.Errorf("%q is not a gRPC status; use one of %s", text, strings.Join(names, ", "))
	}
	if e.codes == nil {
		e.codes = new([message.GRPCCodeCount]bool)
	}
	e.codes[code] = true
	return nil
}

// grpcCode reads NOT_FOUND, NotFound or 5.
func grpcCode(text string) (message.GRPCCode, bool) {
	for code := range message.GRPCCodeCount {
		name := code.String()
		if strings.EqualFold(text, name) || strings.EqualFold(text, strings.ReplaceAll(name, "_", "")) || text == strconv.Itoa(int(code)) {
			return code, true
		}
	}
	return 0, false
}

// A response holds what is needed to judge a response. Its size does not grow with the body.
type response struct {
	status int
	found  bool
	tail   []byte // the body's last bytes, in which the wanted text may have begun

	prefix     [grpcPrefix]byte
	prefixRead int
	remaining  int64 // bytes of the current gRPC message
	messages   int
	unary      bool // exactly one message is due
}

func (r *response) clear() { *r = response{tail: r.tail[:0]} }

func (r *response) read(p []byte, grpc bool, wanted []byte) {
	if len(wanted) > 0 && !r.found {
		r.search(p, wanted)
	}
	for grpc && int64(len(p)) > r.remaining {
		p = p[r.remaining:]
		n := copy(r.prefix[r.prefixRead:], p)
		p = p[n:]
		r.prefixRead = (r.prefixRead + n) % grpcPrefix
		r.remaining = 0
		if r.prefixRead == 0 {
			r.remaining = int64(binary.BigEndian.Uint32(r.prefix[1:]))
			r.messages++
		}
	}
	r.remaining -= int64(len(p))
}

func (r *response) search(p, wanted []byte) {
	keep := len(wanted) - 1
	r.tail = append(r.tail, p[:min(len(p), keep)]...)
	r.found = bytes.Contains(r.tail, wanted) || bytes.Contains(p, wanted)
	if len(p) < keep {
		p = r.tail
	}
	r.tail = append(r.tail[:0], p[max(len(p)-keep, 0):]...)
}

// judge decides whether a response is a success. last holds its trailers, or its headers if it had no body.
func (e *Expectation) judge(r *response, grpc bool, last []message.Field) (o generator.Outcome) {
	switch {
	case grpc:
		o = e.judgeGRPC(r, last)
	case e.statuses != nil:
		o.Status = statusNames()[r.status]
		o.Failed = !e.statuses[r.status]
	default:
		o.Status = statusNames()[r.status]
		o.Failed = r.status >= http.StatusBadRequest
	}
	if !o.Failed && len(e.Body) > 0 && !r.found {
		o.Failed = true
		o.Cause = causeBody
		o.Err = errBody
	}
	return o
}

func (e *Expectation) judgeGRPC(r *response, last []message.Field) generator.Outcome {
	code, given := message.GRPCCodeOf(last)
	var broken error
	switch {
	case !given && r.status != http.StatusOK:
		code = codeOfStatus(r.status)
	case !given:
		broken = errNoStatus
	case code == message.GRPCOK && (r.remaining != 0 || r.prefixRead != 0):
		code, broken = message.GRPCInternal, errCutMessage
	case code == message.GRPCOK && r.unary && r.messages != 1:
		code, broken = message.GRPCInternal, errNotUnary
	}
	switch {
	case broken != nil:
		return generator.Outcome{Status: code.String(), Failed: true, Cause: message.BadResponse.String(), Err: broken}
	case e.codes != nil:
		return generator.Outcome{Status: code.String(), Failed: !e.codes[code]}
	}
	return generator.Outcome{Status: code.String(), Failed: code != message.GRPCOK}
}

// codeOfStatus maps an HTTP error from a proxy to a gRPC code, as gRPC clients do.
func codeOfStatus(status int) message.GRPCCode {
	switch status {
	case http.StatusBadRequest:
		return message.GRPCInternal
	case http.StatusUnauthorized:
		return message.GRPCUnauthenticated
	case http.StatusForbidden:
		return message.GRPCPermissionDenied
	case http.StatusNotFound:
		return message.GRPCUnimplemented
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return message.GRPCUnavailable
	}
	return message.GRPCUnknown
}
