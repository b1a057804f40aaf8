package warm

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h1"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

const (
	firstBackoff = 200 * time.Millisecond
	// maxBackoff also caps what Retry-After may ask for.
	maxBackoff = time.Minute
)

var (
	// acceptEncoding is spelled as Chrome, Edge and Firefox do, since nginx keeps a copy for each spelling.
	acceptEncoding = message.NewField("Accept-Encoding", "gzip, deflate, br, zstd")
	defaultHeaders = []message.Field{message.NewField("User-Agent", "fullbore"), message.NewField("Accept", "*/*"), acceptEncoding}
	forwardedProto = map[string]message.Field{
		"http": message.NewField("X-Forwarded-Proto", "http"), "https": message.NewField("X-Forwarded-Proto", "https"),
	}
)

// A noResponseError says that a request got no response at all.
type noResponseError struct {
	error
	// timedOut says that the node accepted the request, and did not answer it within the timeout.
	timedOut bool
}

func (e noResponseError) Unwrap() error { return e.error }

// checkHeader refuses a field that would change a request's framing.
func checkHeader(f message.Field) error {
	switch {
	case f.Kind == message.ContentLength, f.Kind == message.TransferEncoding, f.Kind == message.Upgrade:
		return fmt.Errorf("%s would change the protocol; leave it out", f.Name)
	case f.Kind == message.Host && (len(f.Value) == 0 || !message.IsAuthority(f.Value)):
		return fmt.Errorf("%q is not a host", f.Value)
	}
	return nil
}

// ParseHeaders reads lines of the form "Name: value".
func ParseHeaders(lines []string) (fields []message.Field, err error) {
	for i, line := range lines {
		f, err := headerline.Parse(line)
		if err == nil {
			err = checkHeader(f)
		}
		if err != nil {
			return nil, fmt.Errorf("header %d: %w", i+1, err)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// encodeRequest writes a request into w.request.
func (w *worker) encodeRequest(method string, u urllist.URL, variant []message.Field) {
	scheme, authority, target := u.Parts()
	h := &w.requestHead
	h.Clear()
	h.Method = []byte(method)
	h.Authority = []byte(authority)
	h.Target = []byte(target)

	// The most specific source of a header comes first, and wins.
	h.Fields = appendNewHeaders(h.Fields, variant)
	h.Fields = appendNewHeaders(h.Fields, w.taskHeaders)
	if !w.task.Foreign {
		h.Fields = appendNewHeaders(h.Fields, w.run.Headers)
	}
	if w.scheme != "" {
		h.Fields = appendNewHeaders(h.Fields, []message.Field{forwardedProto[scheme]})
	}
	h.Fields = appendNewHeaders(h.Fields, defaultHeaders)
	h.Fields = slices.DeleteFunc(h.Fields, isEmptyAcceptEncoding)

	if host := message.Find(h.Fields, message.Host); host != nil {
		h.Authority = host.Value
	}
	w.request = h1.AppendRequest(w.request[:0], h, false)
}

// appendNewHeaders appends those of more whose names headers does not have yet.
func appendNewHeaders(headers, more []message.Field) []message.Field {
	earlier := headers
	for _, f := range more {
		if !hasHeader(earlier, f.Name) {
			headers = append(headers, f)
		}
	}
	return headers
}

func hasHeader(headers []message.Field, name []byte) bool {
	return slices.ContainsFunc(headers, func(f message.Field) bool { return message.EqualFold(f.Name, name) })
}

// isEmptyAcceptEncoding finds the header with which a user asks to send none.
func isEmptyAcceptEncoding(f message.Field) bool {
	return len(f.Value) == 0 && message.EqualFold(f.Name, acceptEncoding.Name)
}

// fetch leaves a URL's response in w.response. It retries after a broken connection, or a status that asks for it.
func (w *worker) fetch(method string, u urllist.URL, variant []message.Field) error {
	w.encodeRequest(method, u, variant)
	for attempt := 0; ; attempt++ {
		w.response.reset()
		if err := w.waitForAdmission(); err != nil {
			return err
		}
		w.attempts++
		err := w.send(w.address().destinationFor(u), method == http.MethodHead, attempt > 0)
		status := w.response.Status
		switch {
		case err != nil && w.run.Stopped():
			return errStopped
		case isCertificateError(err):
			return err
		case err == nil && !isRetriedStatus(status):
			return nil
		}
		backoff := backoffAfter(attempt)
		if err == nil && isOverloadStatus(status) {
			w.pause(max(backoff, retryAfter(w.response.header("retry-after"))))
		}
		if attempt == w.run.Retries {
			return err
		}
		wait.For(w.run.ctx, backoff)
	}
}

// isOverloadStatus reports whether a status asks for fewer requests to the whole node.
func isOverloadStatus(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}

func isRetriedStatus(status int) bool {
	return isOverloadStatus(status) || status == http.StatusBadGateway || status == http.StatusGatewayTimeout
}

func backoffAfter(attempt int) time.Duration {
	backoff := min(firstBackoff<<min(attempt, 10), maxBackoff)
	return backoff + rand.N(backoff/4)
}

// retryAfter reads the value of Retry-After: seconds, or a date.
func retryAfter(value string) time.Duration {
	if seconds, ok := message.ParseDecimal([]byte(value)); ok {
		return min(time.Duration(min(seconds, 1<<20))*time.Second, maxBackoff)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), maxBackoff)
	}
	return 0
}

// waitForAdmission waits out the node's pause and the rate limits. It fails at once if the node is down.
func (w *worker) waitForAdmission() error {
	ctx := w.run.ctx
	for ctx.Err() == nil {
		delay, down := w.admission()
		if down != nil {
			return noResponseError{error: fmt.Errorf("the node is down: %w", down)}
		}
		if delay <= 0 {
			break
		}
		wait.For(ctx, delay) // another worker may extend the pause meanwhile
	}
	for _, limiter := range []*rate.Limiter{w.limiter, w.run.limiter} {
		if limiter != nil {
			_ = limiter.Wait(ctx) // it fails only when the run stops
		}
	}
	if ctx.Err() != nil {
		return errStopped
	}
	return nil
}

// send makes one attempt, and records what it shows of the node's health.
func (w *worker) send(to destination, isHEAD, isRetry bool) error {
	timeout := cmp.Or(w.task.Timeout, w.run.Timeout)
	err := w.roundTrip(to, isHEAD, time.Now().Add(timeout))
	if err == nil || w.response.Status != 0 {
		w.recordResponse()
		return explainError(err, timeout)
	}
	timedOut := errors.Is(err, errNoResponse) && errors.Is(err, os.ErrDeadlineExceeded)
	err = explainError(err, timeout)
	if !isCertificateError(err) {
		w.recordNoResponse(err, isRetry)
	}
	return noResponseError{err, timedOut}
}

// roundTrip uses an idle connection if there is one. If the node has closed that, it dials a new one.
func (w *worker) roundTrip(to destination, isHEAD bool, deadline time.Time) error {
	if idle := w.run.idle.get(to); idle != nil {
		err := w.roundTripOn(idle, isHEAD, deadline)
		wasClosed := errors.Is(err, errNoResponse) && !errors.Is(err, os.ErrDeadlineExceeded)
		if !wasClosed {
			return err
		}
	}
	c, err := dial(w.run.ctx, to, w.run.TLS, deadline)
	if err != nil {
		return err
	}
	return w.roundTripOn(c, isHEAD, deadline)
}

func (w *worker) roundTripOn(c *connection, isHEAD bool, deadline time.Time) error {
	reusable, err := c.roundTrip(w.request, isHEAD, deadline, &w.response)
	if reusable {
		w.run.idle.put(c)
	} else {
		c.close()
	}
	return err
}

func isCertificateError(err error) bool {
	_, is := errors.AsType[*tls.CertificateVerificationError](err)
	return is
}

// explainError rewrites a network error to say what the user can do about it.
func explainError(err error, timeout time.Duration) error {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	socket, isSocket := errors.AsType[*net.OpError](err)
	legacyAdvice := tlscompat.Advice(err, tlscompat.Flag)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no whole reply within %v; --timeout sets that", timeout)
	case isCertificateError(err):
		return fmt.Errorf("%w; name its authority with --cacert, or skip the check with -k", err)
	case legacyAdvice != "" && isSocket:
		return fmt.Errorf("TLS handshake: %w; %s", socket.Err, legacyAdvice)
	case legacyAdvice != "":
		return fmt.Errorf("%w; %s", err, legacyAdvice)
	case isSocket && socket.Op != "dial" && !errors.Is(err, errTruncated):
		return fmt.Errorf("the connection broke: %w", socket.Err) // without the local port, so that equal errors are counted together
	case notTLS:
		return errors.New("the node does not speak TLS there; write a plain one as http://HOST:PORT")
	}
	return err
}
