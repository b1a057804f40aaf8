package warm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// downloadTimeout bounds the reading of one fetched list, unless the timeout is longer.
const downloadTimeout = 5 * time.Minute

var errTooManyRedirects = fmt.Errorf("more than %d redirects", maxRedirects)

// Fetch opens a sitemap or a list. Like a page, it is tried again after a broken connection or a
// response that says to.
func (r *Run) Fetch(u urllist.URL, foreign bool) (io.ReadCloser, urllist.URL, error) {
	d := &download{run: r, url: u, foreign: foreign, read: sha256.New()}
	if err := d.open(); err != nil {
		return nil, "", err
	}
	final, _ := urllist.ParseURL(d.response.Request.URL.String())
	return d, cmp.Or(final, u), nil
}

// A download is a fetched file. If its body breaks off, it goes on from the same place in a new response.
type download struct {
	run      *Run
	url      urllist.URL
	foreign  bool
	retries  int
	response *http.Response
	offset   int64
	read     hash.Hash // of the bytes up to offset
	err      error     // why it could not go on
}

// open gets a response with status 200, and retries as for a page.
func (d *download) open() error {
	for {
		response, err := d.run.fetchAnywhere(d.url, d.foreign)
		var pause time.Duration
		switch {
		case isCertificateError(err), errors.Is(err, errTooManyRedirects):
			return err
		case err == nil && response.StatusCode == http.StatusOK:
			d.response = response
			return nil
		case err == nil:
			_ = response.Body.Close()
			err = statusError(response.StatusCode)
			if !isRetriedStatus(response.StatusCode) {
				return err
			}
			pause = retryAfter(response.Header.Get("Retry-After"))
		}
		if err := d.awaitRetry(err, pause); err != nil {
			return err
		}
	}
}

// awaitRetry returns the error that ends the download, or nil when it is time to try again.
func (d *download) awaitRetry(err error, pause time.Duration) error {
	if d.retries < d.run.Retries {
		wait.For(d.run.ctx, max(pause, backoffAfter(d.retries)))
		d.retries++
		err = nil
	}
	if d.run.Stopped() {
		return urllist.ErrStop
	}
	return err
}

func (d *download) Read(p []byte) (int, error) {
	if d.err != nil {
		return 0, d.err
	}
	n, err := d.response.Body.Read(p)
	d.read.Write(p[:n])
	d.offset += int64(n)
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, context.DeadlineExceeded):
		return n, fmt.Errorf("it was not read within %v", max(d.run.Timeout, downloadTimeout))
	}
	d.err = d.resume(fmt.Errorf("%w after %d bytes", errTruncated, d.offset))
	return n, d.err
}

// resume fetches the file again, and skips what was already read after checking that it is unchanged.
func (d *download) resume(cause error) error {
	for {
		_ = d.Close()
		if err := d.awaitRetry(cause, 0); err != nil {
			return err
		}
		if err := d.open(); err != nil {
			return err
		}
		again := sha256.New()
		if _, err := io.CopyN(again, d.response.Body, d.offset); err != nil {
			continue
		}
		if !bytes.Equal(again.Sum(nil), d.read.Sum(nil)) {
			return fmt.Errorf("%w, and the file had changed when it was fetched again", cause)
		}
		return nil
	}
}

func (d *download) Close() error { return d.response.Body.Close() }

// fetchAnywhere asks the URL's own host. If that cannot be reached, as with a site that only its
// nodes know, it asks them.
func (r *Run) fetchAnywhere(u urllist.URL, foreign bool) (*http.Response, error) {
	response, err := r.fetchFrom(nil, u, foreign)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		for _, text := range r.Nodes {
			a, _ := ParseNode(text) // checked with the flags
			if second, err := r.fetchFrom(&a, u, foreign); err == nil {
				return second, nil
			}
		}
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return response, explainError(err, r.Timeout)
}

// fetchFrom asks a node, or the URL's own host if via is nil.
func (r *Run) fetchFrom(via *Address, u urllist.URL, foreign bool) (*http.Response, error) {
	dialer := net.Dialer{Timeout: r.Timeout}
	transport := &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: r.TLS.Clone(), TLSHandshakeTimeout: r.Timeout,
		ResponseHeaderTimeout: r.Timeout, DisableKeepAlives: true,
	}
	if via != nil {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			return r.dialVia(ctx, via, "http://"+address)
		}
		transport.DialTLSContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			return r.dialVia(ctx, via, "https://"+address)
		}
	}
	setHeaders := func(request *http.Request) {
		r.setDownloadHeaders(request, via, !foreign && isSameSite(u, request.URL))
	}
	checkRedirect := func(next *http.Request, before []*http.Request) error {
		setHeaders(next)
		if len(before) > maxRedirects {
			return errTooManyRedirects
		}
		return nil
	}
	client := http.Client{Transport: transport, Timeout: max(r.Timeout, downloadTimeout), CheckRedirect: checkRedirect}
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, string(u), nil)
	if err != nil {
		return nil, err
	}
	setHeaders(request)
	return client.Do(request)
}

// isSameSite reports whether a request has kept to the first URL's host, and has not left TLS.
func isSameSite(first urllist.URL, current *url.URL) bool {
	u, err := urllist.ParseURL(current.String())
	if err != nil || u.Authority() != first.Authority() {
		return false
	}
	return u.IsSecure() || !first.IsSecure()
}

// setDownloadHeaders replaces all headers, so that net/http does not carry the user's across a redirect.
func (r *Run) setDownloadHeaders(request *http.Request, via *Address, withUserHeaders bool) {
	request.Header = http.Header{"User-Agent": {"fullbore"}}
	request.Host = ""
	if via != nil && via.scheme != "" {
		request.Header.Set("X-Forwarded-Proto", request.URL.Scheme)
	}
	if !withUserHeaders {
		return
	}
	for _, f := range r.Headers {
		if f.Kind == message.Host {
			request.Host = string(f.Value)
		} else if !message.EqualFold(f.Name, "accept-encoding") { // the transport asks for what it can read
			request.Header.Set(string(f.Name), string(f.Value))
		}
	}
}

func (r *Run) dialVia(ctx context.Context, via *Address, site string) (net.Conn, error) {
	c, err := dial(ctx, via.destinationFor(urllist.URL(site+"/")), r.TLS, time.Now().Add(r.Timeout))
	if err != nil {
		return nil, err
	}
	c.stopCloseOnCancel()
	return c.conn, c.conn.SetDeadline(time.Time{})
}
