package record

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxEarlierAttempts is how many attempts before the last a detail describes.
const maxEarlierAttempts = 3

// explanations say what each cause means, where no error says it better.
var explanations = [message.CauseCount]string{
	message.ClientGone:           "the client left",
	message.ClientStalled:        "the client stopped sending or reading",
	message.ClientHandshake:      "the client's TLS handshake failed",
	message.ClientFlood:          "the client passed a limit of HTTP/2",
	message.BadProxyHeader:       "the PROXY header is missing or malformed",
	message.BadRequest:           "the request is malformed or ambiguous",
	message.HeadTooLarge:         "the request's headers are too large",
	message.NotImplemented:       "the request needs a method or a coding that the gateway lacks",
	message.BadVersion:           "the request's version of HTTP is unknown",
	message.NoRoute:              "no route matches the request",
	message.DeadlineExceeded:     "the caller's grpc-timeout passed",
	message.Unauthenticated:      "the request has no valid credentials",
	message.Forbidden:            "the request is not allowed",
	message.RateLimited:          "the client is over a rate limit",
	message.BodyTooLarge:         "the request's body is over the route's max_body",
	message.Internal:             "the gateway had an internal error",
	message.LocalLimit:           "the gateway is out of descriptors, ports or memory",
	message.Undecided:            "a guard could not decide",
	message.Overloaded:           "the gateway shed the request",
	message.Loop:                 "the request has been through this gateway too often, as its Via header shows",
	message.HandlerAborted:       "the route's handler panicked or gave up",
	message.NoServer:             "no server is available",
	message.DNSFailure:           "no server's name has resolved",
	message.ConnectRefused:       "connection refused",
	message.ConnectFailed:        "the server is unreachable",
	message.ConnectTimeout:       "timed out (timeouts.connect)",
	message.BadCertificate:       "the server's certificate did not verify",
	message.TLSFailure:           "TLS failed",
	message.ConnectionLost:       "the connection was closed or reset",
	message.StreamReset:          "the server reset the stream",
	message.BadResponse:          "the response is malformed",
	message.ResponseHeadTooLarge: "the response's headers are too large",
	message.ResponseIncomplete:   "the connection was closed before the response was complete",
	message.ResponseTimeout:      "timed out (timeouts.response)",
	message.IdleTimeout:          "timed out with no byte moving (timeouts.stream_idle)",
}

// ErrorDetail is AppendErrorDetail as a string.
func (r *Request) ErrorDetail() string { return string(r.AppendErrorDetail(nil)) }

// AppendErrorDetail says for people why the request failed, was refused or was cut short: at which server, in
// which step and with which error. It appends nothing for any other request.
func (r *Request) AppendErrorDetail(b []byte) []byte {
	if r.Cause == message.Finished && !r.Failed() {
		return b
	}
	if len(r.Attempts) == 0 {
		return r.appendOwnFailure(b)
	}
	last := len(r.Attempts) - 1
	b = r.Attempts[last].appendDetail(b)
	if r.Cause != message.Finished && r.Cause != r.Attempts[last].Cause {
		b = appendFault(append(b, "; then "...), r.Cause, r.Err)
	}
	first := max(last-maxEarlierAttempts, 0)
	for i := last - 1; i >= first; i-- {
		b = r.Attempts[i].appendDetail(append(b, "; before that, "...))
	}
	if first > 0 {
		b = append(strconv.AppendInt(append(b, "; "...), int64(len(r.Attempts)), 10), " attempts in all"...)
	}
	return b
}

// appendOwnFailure describes a request for which no server was asked.
func (r *Request) appendOwnFailure(b []byte) []byte {
	if r.Cause == message.Finished {
		return appendAnswer(append(b, "the route itself"...), r.Status, r.GRPCCode, r.GRPC)
	}
	if r.Upstream != "" {
		b = append(append(append(b, "upstream "...), r.Upstream...), ": "...)
	}
	return appendFault(b, r.Cause, r.Err)
}

// ErrorDetail says for people what went wrong in the attempt. It is empty if nothing did.
func (a *Attempt) ErrorDetail() string {
	if a.Cause == message.Finished && !a.Failed() {
		return ""
	}
	return string(a.appendDetail(nil))
}

func (a *Attempt) appendDetail(b []byte) []byte {
	var step string
	switch {
	case a.Cause == message.Finished:
		b = append(append(b, "server "...), a.Server...)
		return appendAnswer(b, a.Status, a.GRPCCode, a.GRPCCode != message.GRPCOK)
	case a.Connected == 0:
		step = "connecting to server "
	case a.Responded == 0 && a.Sending:
		step = "sending the request to server "
	case a.Responded == 0:
		step = "waiting for the response from server "
	case a.Status == http.StatusSwitchingProtocols:
		step = "relaying a tunnel to server "
	default:
		step = "relaying the response's body from server "
	}
	b = append(append(append(b, step...), a.Server...), ": "...)
	return appendFault(b, a.Cause, a.Err)
}

// appendAnswer leaves out the server's own words, which may repeat a part of the request.
func appendAnswer(b []byte, status int, code message.GRPCCode, isGRPC bool) []byte {
	if isGRPC && status == http.StatusOK {
		return append(append(b, " ended the call with gRPC status "...), code.String()...)
	}
	b = strconv.AppendInt(append(b, " answered "...), int64(status), 10)
	if text := http.StatusText(status); text != "" {
		b = append(append(b, ' '), text...)
	}
	return b
}

func appendFault(b []byte, cause message.Cause, err error) []byte {
	explanation := explanations[cause]
	if explanation == "" {
		explanation = cause.String()
	}
	if err == nil || err == io.ErrUnexpectedEOF { //nolint:errorlint // when it is wrapped, there is more to say
		return append(b, explanation...)
	}
	if reason, isReason := err.(Reason); isReason { //nolint:errorlint // as above
		return append(b, reason...)
	}
	text := tlscompat.Explain(err, tlscompat.UpstreamKey).Error()
	if _, hasCode := errors.AsType[h2.Code](err); hasCode {
		text, _, _ = strings.Cut(text, ` "`) // what follows a GOAWAY's code is the peer's own text
	}
	if !strings.Contains(text, explanation) {
		b = append(append(b, explanation...), ": "...)
	}
	return append(b, text...)
}

// A Reason is an error that explains a fault by itself, in place of the usual words for its cause.
type Reason string

func (r Reason) Error() string { return string(r) }
