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
	usualFields    = []message.Field{message.NewField("User-Agent", "fullbore"), message.NewField("Accept", "*/*"), acceptEncoding}
	forwardedProto = map[string]message.Field{
		"http": message.NewField("X-Forwarded-Proto", "http"), "https": message.NewField("X-Forwarded-Proto", "https"),
	}
)

// An unreachable error is one where the request got no reply at all.
type unreachable struct {
	error
	// kept says that the node took the request, and kept it waiting until the timeout.
	kept bool
}

func (e unreachable) Unwrap() error { return e.error }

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
		if err = cmp.Or(err, checkHeader(f)); err != nil {
			return nil, fmt.Errorf("header %d: %w", i+1, err)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// encode writes a request. Of fields with one name, those from the most particular source stand.
func (w *worker) encode(method string, u urllist.URL, variant []message.Field) {
	scheme, authority, target := u.Parts()
	h := &w.scratch
	h.Clear()
	h.Method, h.Authority, h.Target = []byte(method), []byte(authority), []byte(target)
	var users, proto []message.Field
	if !w.task.Foreign {
		users = w.run.Headers
	}
	if w.scheme != "" {
		proto = []message.Field{forwardedProto[scheme]}
	}
	for _, source := range [][]message.Field{variant, w.taskFields, users, proto, usualFields} {
		earlier := h.Fields
		for _, f := range source {
			if !slices.ContainsFunc(earlier, func(e message.Field) bool { return message.EqualFold(e.Name, f.Name) }) {
				h.Fields = append(h.Fields, f)
			}
		}
	}
	h.Fields = slices.DeleteFunc(h.Fields, func(f message.Field) bool { // an empty one stands for none
		return len(f.Value) == 0 && message.EqualFold(f.Name, acceptEncoding.Name)
	})
	if host := message.Find(h.Fields, message.Host); host != nil {
		h.Authority = host.Value
	}
	w.request = h1.AppendRequest(w.request[:0], h, false)
}

// fetch leaves a URL's reply in w.reply. It tries again, a bounded number of times, after a broken
// connection or a reply that says to.
func (w *worker) fetch(method string, u urllist.URL, variant []message.Field) error {
	w.encode(method, u, variant)
	for attempt := 0; ; attempt++ {
		w.reply.Status, w.reply.bytes = 0, 0
		if err := w.awaitTurn(); err != nil {
			return err
		}
		w.attempts++
		err := w.send(w.address().routeTo(u), method == http.MethodHead, attempt > 0)
		backoff := backoffAfter(attempt)
		switch status := w.reply.Status; {
		case w.run.ctx.Err() != nil && err != nil:
			return errStopped
		case isDistrusted(err):
			return err
		case err != nil, status == http.StatusBadGateway, status == http.StatusGatewayTimeout:
		case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
			w.slowDown(max(backoff, retryAfter(w.reply.field("retry-after"))))
		default:
			return nil
		}
		if attempt == w.run.Retries {
			return err
		}
		wait.For(w.run.ctx, backoff)
	}
}

func backoffAfter(attempt int) time.Duration {
	backoff := min(firstBackoff<<min(attempt, 10), maxBackoff)
	return backoff + rand.N(backoff/4)
}

// retryAfter reads that header's value.
func retryAfter(value string) time.Duration {
	if seconds, ok := message.ParseDecimal([]byte(value)); ok {
		return min(time.Duration(min(seconds, 1<<20))*time.Second, maxBackoff)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), maxBackoff)
	}
	return 0
}

func (w *worker) awaitTurn() error {
	ctx := w.run.ctx
	for pause := time.Duration(1); pause > 0 && ctx.Err() == nil; wait.For(ctx, pause) {
		var down error
		pause, down = w.admission()
		if down != nil {
			return unreachable{error: fmt.Errorf("the node is down: %w", down)}
		}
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

// send makes one attempt. A kept connection that proves to have closed does not count as one.
func (w *worker) send(to route, isHEAD, isRetry bool) (err error) {
	timeout := cmp.Or(w.task.Timeout, w.run.Timeout)
	deadline := time.Now().Add(timeout)
	for l := w.run.idle.get(to); ; l = nil {
		if l == nil {
			l, err = dial(w.run.ctx, to, w.run.TLS, deadline)
			if err != nil {
				break
			}
		}
		var keep bool
		keep, err = l.exchange(w.request, isHEAD, deadline, &w.reply, &w.scratch)
		if keep {
			w.run.idle.put(l)
			break
		}
		l.close()
		if !l.used || !errors.Is(err, errSilent) || errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	if err == nil || w.reply.Status != 0 {
		w.noteAnswer(nil, isRetry)
		return explain(err, timeout)
	}
	kept := errors.Is(err, errSilent) && errors.Is(err, os.ErrDeadlineExceeded)
	if err = explain(err, timeout); !isDistrusted(err) {
		w.noteAnswer(err, isRetry)
	}
	return unreachable{err, kept}
}

func isDistrusted(err error) bool {
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return distrusted
}

func explain(err error, timeout time.Duration) error {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	socket, isSocket := errors.AsType[*net.OpError](err)
	forOldTLS := tlscompat.Advice(err, tlscompat.Flag)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no whole reply within %v; --timeout sets that", timeout)
	case isDistrusted(err):
		return fmt.Errorf("%w; name its authority with --cacert, or skip the check with -k", err)
	case forOldTLS != "" && isSocket:
		return fmt.Errorf("TLS handshake: %w; %s", socket.Err, forOldTLS)
	case forOldTLS != "":
		return fmt.Errorf("%w; %s", err, forOldTLS)
	case isSocket && socket.Op != "dial" && !errors.Is(err, errCut):
		return fmt.Errorf("the connection broke: %w", socket.Err) // without the local port, so that like errors add up
	case notTLS:
		return errors.New("the node does not speak TLS there; write a plain one as http://HOST:PORT")
	}
	return err
}
