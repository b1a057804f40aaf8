package warm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/fullbore-go/fullbore/internal/urllist"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// sourceTime bounds the reading of one fetched list, unless the timeout is longer.
const sourceTime = 5 * time.Minute

// Fetch opens a sitemap or a list on its own host. If that cannot be reached, as with a site that
// only its nodes know, it asks them.
func (r *Run) Fetch(u urllist.URL, foreign bool) (io.ReadCloser, urllist.URL, error) {
	reply, err := r.fetchFrom(nil, u, foreign)
	if err != nil && r.Stopped() {
		return nil, "", urllist.ErrStop
	}
	for _, text := range r.Nodes {
		if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "dial" {
			break
		}
		if a, bad := ParseNode(text); bad == nil {
			if second, failed := r.fetchFrom(&a, u, foreign); failed == nil {
				reply, err = second, nil
			}
		}
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if err != nil {
		return nil, "", explain(err, r.Timeout)
	}
	if reply.StatusCode != http.StatusOK {
		_ = reply.Body.Close()
		return nil, "", statusError(reply.StatusCode)
	}
	final, _ := urllist.ParseURL(reply.Request.URL.String())
	return stoppable{reply.Body, r}, cmp.Or(final, u), nil
}

// A stoppable tells a body that the run's stop cut off from one that is broken.
type stoppable struct {
	io.ReadCloser
	run *Run
}

func (s stoppable) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && s.run.Stopped() {
		err = urllist.ErrStop
	}
	return n, err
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
		if dress(next); len(before) > maxRedirects {
			return errors.New("too many redirects")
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
