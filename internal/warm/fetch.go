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
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// sourceTime bounds the reading of one fetched list, unless the timeout is longer.
const sourceTime = 5 * time.Minute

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

var retriedStatuses = []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

func (d *download) open() error {
	for {
		response, err := d.run.fetchAnywhere(d.url, d.foreign)
		var pause time.Duration
		switch {
		case err == nil && response.StatusCode == http.StatusOK:
			d.response = response
			return nil
		case err == nil:
			_ = response.Body.Close()
			err, pause = statusError(response.StatusCode), retryAfter(response.Header.Get("Retry-After"))
			if !slices.Contains(retriedStatuses, response.StatusCode) {
				return err
			}
		case isDistrusted(err), errors.Is(err, errTooManyRedirects):
			return err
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
		return n, fmt.Errorf("it was not read within %v", max(d.run.Timeout, sourceTime))
	}
	d.err = d.resume(fmt.Errorf("%w after %d bytes", errCut, d.offset))
	return n, d.err
}

func (d *download) resume(cut error) error {
	for {
		_ = d.Close()
		if err := d.awaitRetry(cut, 0); err != nil {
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
			return fmt.Errorf("%w, and the file had changed when it was fetched again", cut)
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
	return response, explain(err, r.Timeout)
}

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
	// Each hop gets its headers afresh, so that the user's never follow a redirect to another host, or out of TLS.
	dress := func(request *http.Request) {
		request.Header, request.Host = http.Header{"User-Agent": {"fullbore"}}, ""
		if via != nil && via.scheme != "" {
			request.Header.Set("X-Forwarded-Proto", request.URL.Scheme)
		}
		if hop, _ := urllist.ParseURL(request.URL.String()); foreign || hop == "" || hop.Authority() != u.Authority() || u.IsSecure() && !hop.IsSecure() {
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
	client := http.Client{Transport: transport, Timeout: max(r.Timeout, sourceTime), CheckRedirect: func(next *http.Request, before []*http.Request) error {
		dress(next)
		if len(before) > maxRedirects {
			return errTooManyRedirects
		}
		return nil
	}}
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, string(u), nil)
	if err != nil {
		return nil, err
	}
	dress(request)
	return client.Do(request)
}

func (r *Run) dialVia(ctx context.Context, via *Address, site string) (net.Conn, error) {
	l, err := dial(ctx, via.routeTo(urllist.URL(site+"/")), r.TLS, time.Now().Add(r.Timeout))
	if err != nil {
		return nil, err
	}
	l.unwatch()
	return l.conn, l.conn.SetDeadline(time.Time{})
}
