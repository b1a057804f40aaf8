package gatewaytest

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A Reply is a reply that was read to its end, or to an error.
type Reply struct {
	Status          int
	Header, Trailer http.Header
	Body            string
	Close           bool // the connection's last
	Err             error

	t testing.TB
}

// Request makes a request to the gateway. Each field reads "Name: value", and may be Host.
func (g *Gateway) Request(method, target string, body io.Reader, fields ...string) *http.Request {
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.URL+target, body)
	testenv.Must(g.t, err)
	for _, field := range fields {
		if name, value, _ := strings.Cut(field, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	return request
}

// Do sends a request and reads its reply. It may be called from any goroutine.
func (g *Gateway) Do(request *http.Request) Reply {
	return readReply(g.t)(g.Client.Do(request)) //nolint:bodyclose // readReply does
}

// Get is Do for a GET.
func (g *Gateway) Get(target string, fields ...string) Reply {
	return g.Do(g.Request(http.MethodGet, target, nil, fields...))
}

// Post is Do for a POST.
func (g *Gateway) Post(target, body string, fields ...string) Reply {
	return g.Do(g.Request(http.MethodPost, target, strings.NewReader(body), fields...))
}

// Go starts Do, and returns a function that waits for it. Meanwhile the test can play the backend.
func (g *Gateway) Go(request *http.Request) func() Reply {
	done := make(chan Reply, 1)
	go func() { done <- g.Do(request) }()
	return func() Reply {
		g.t.Helper()
		return Receive(g.t, done)
	}
}

// Open sends a request and returns its reply's body unread. The status must be 200.
func (g *Gateway) Open(request *http.Request) io.ReadCloser {
	g.t.Helper()
	response, err := g.Client.Do(request)
	testenv.Must(g.t, err)
	g.t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		g.t.Fatalf("got %s with %v, want 200", response.Status, response.Header)
	}
	return response.Body
}

func readReply(t testing.TB) func(*http.Response, error) Reply {
	return func(response *http.Response, err error) Reply {
		if err != nil {
			return Reply{Err: err, t: t}
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return Reply{response.StatusCode, response.Header, response.Trailer, string(body), response.Close, err, t}
	}
}

// WantStatus checks that the reply is whole and has a status.
func (r Reply) WantStatus(status int) Reply {
	r.t.Helper()
	if r.Err != nil || r.Status != status {
		r.t.Errorf("got %d %.200q (error %v), want %d", r.Status, r.Body, r.Err, status)
	}
	return r
}

// Want checks that the reply is whole, and has a status and a body.
func (r Reply) Want(status int, body string) Reply {
	r.t.Helper()
	if r.Err != nil || r.Status != status || r.Body != body {
		r.t.Errorf("got %d %.200q (%d bytes, error %v), want %d %.200q (%d bytes)", r.Status, r.Body, len(r.Body), r.Err, status, body, len(body))
	}
	return r
}

// WantHeader checks a field's values, joined by "|". A field that is absent reads "".
func (r Reply) WantHeader(name, values string) Reply {
	r.t.Helper()
	if got := strings.Join(r.Header.Values(name), "|"); got != values {
		r.t.Errorf("%s is %.200q, want %.200q", name, got, values)
	}
	return r
}

// WantFault checks that the reply is the gateway's own, with a status and an error type of RFC 9209.
func (r Reply) WantFault(status int, proxyStatus string) Reply {
	r.t.Helper()
	return r.WantStatus(status).WantHeader("Proxy-Status", "fullbore; error="+proxyStatus)
}
