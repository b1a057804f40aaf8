package httppool

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/http2"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An origin counts its connections, and holds requests for /hold until told.
type origin struct {
	*httptest.Server
	opened, open, held atomic.Int64
	resume             chan struct{}
}

func newOrigin(t *testing.T, start func(*httptest.Server)) *origin {
	o := &origin{resume: make(chan struct{})}
	o.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			o.held.Add(1)
			defer o.held.Add(-1)
			select {
			case <-o.resume:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, r.Proto+" "+r.RequestURI)
	}))
	o.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			o.opened.Add(1)
			o.open.Add(1)
		case http.StateClosed:
			o.open.Add(-1)
		}
	}
	start(o.Server)
	t.Cleanup(o.Close)
	return o
}

var plain = (*httptest.Server).Start

func secure(s *httptest.Server) {
	s.EnableHTTP2 = true
	s.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	s.StartTLS()
}

func (o *origin) trust() *tls.Config {
	return &tls.Config{RootCAs: o.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
}

// burst has n requests in flight, atOnce of them at the server, and ends them.
func (o *origin) burst(t *testing.T, p *Pool, n, atOnce int) {
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() { get(t, p, o.URL+"/hold") })
	}
	eventually(t, "the burst to arrive", func() bool { return p.Stats().InFlight == n && o.held.Load() == int64(atOnce) })
	for range n {
		o.resume <- struct{}{}
	}
	callers.Wait()
}

func get(t *testing.T, p *Pool, address string) (text string) {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	resp, err := p.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		err = ReadBody(resp, 1<<10, func(b []byte) error { text = string(b); return nil })
	}
	if err != nil {
		t.Error(err)
	}
	return text
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestWidensUnderLoadAndNarrowsAfter(t *testing.T) {
	o, p := newOrigin(t, plain), New(WithMaxSize(4))
	o.burst(t, p, 100, 100)
	if s := p.Stats(); s != (Stats{Transports: 4, Requests: 100, Dials: 100}) {
		t.Errorf("after a burst: %+v", s)
	}
	for i := range p.shards {
		if n := p.shards[i].requests.Load(); n < 15 {
			t.Errorf("transport %d took only %d of 100 requests", i, n)
		}
	}
	if n := o.open.Load(); n != 100 {
		t.Errorf("%d of 100 connections were kept", n)
	}
	later := newOrigin(t, plain)
	for range 4 {
		get(t, p, o.URL)
	}
	for range 50 {
		get(t, p, later.URL)
	}
	if n := later.opened.Load(); n != 1 {
		t.Errorf("a sequential caller opened %d connections", n)
	}
	(&http.Client{Transport: p}).CloseIdleConnections()
	eventually(t, "idle connections to close", func() bool { return o.open.Load()+later.open.Load() == 0 })
}

func TestTemplateLimitsHoldForTheWholePool(t *testing.T) {
	for name, c := range map[string]struct {
		template     *http.Transport
		atOnce, kept int
	}{
		"connections":       {&http.Transport{MaxConnsPerHost: 5}, 5, 5},
		"idle":              {&http.Transport{MaxIdleConns: 65}, 150, 65},
		"idle for one host": {&http.Transport{MaxIdleConnsPerHost: 67}, 150, 67},
		"few idle":          {&http.Transport{MaxIdleConnsPerHost: 3}, 150, 3},
		"no idle":           {&http.Transport{MaxIdleConnsPerHost: -1}, 150, 0},
		"idle timeout":      {&http.Transport{IdleConnTimeout: 50 * time.Millisecond}, 150, 0},
		"unset":             {&http.Transport{}, 150, 150},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t, plain)
			o.burst(t, New(WithTemplate(c.template), WithMaxSize(16)), 150, c.atOnce)
			eventually(t, "the surplus to close", func() bool { return o.open.Load() == int64(c.kept) })
			if n := o.opened.Load(); n != int64(c.atOnce) {
				t.Errorf("opened %d connections, want %d", n, c.atOnce)
			}
		})
	}
}

func TestSpeaksTheTemplatesProtocol(t *testing.T) {
	for name, c := range map[string]struct {
		build func(trust *tls.Config) *http.Transport
		want  string
	}{
		"own TLS": {func(c *tls.Config) *http.Transport { return &http.Transport{TLSClientConfig: c} }, "HTTP/1.1 /"},
		"forced": {func(c *tls.Config) *http.Transport {
			return &http.Transport{TLSClientConfig: c, ForceAttemptHTTP2: true}
		}, "HTTP/2.0 /"},
		"automatic": {func(c *tls.Config) *http.Transport {
			template := &http.Transport{}
			template.CloseIdleConnections() // any use settles the protocols
			template.TLSClientConfig.RootCAs = c.RootCAs
			return template
		}, "HTTP/2.0 /"},
		"turned off": {func(c *tls.Config) *http.Transport {
			none := map[string]func(string, *tls.Conn) http.RoundTripper{}
			return &http.Transport{TLSClientConfig: c, ForceAttemptHTTP2: true, TLSNextProto: none}
		}, "HTTP/1.1 /"},
		"x/net": {func(c *tls.Config) *http.Transport {
			template := &http.Transport{TLSClientConfig: c}
			_ = http2.ConfigureTransport(template) //nolint:staticcheck // programs still do this
			return template
		}, "HTTP/2.0 /"},
		"TLS dialer": {func(c *tls.Config) *http.Transport {
			return &http.Transport{DialTLSContext: (&tls.Dialer{Config: c}).DialContext}
		}, "HTTP/1.1 /"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t, secure)
			p := New(WithTemplate(c.build(o.trust())))
			if got := get(t, p, o.URL); got != c.want || p.Stats().Dials != 1 {
				t.Errorf("got %q, want %q on one dial: %+v", got, c.want, p.Stats())
			}
			o.burst(t, p, 20, 20)
			eventually(t, "connections to close", func() bool { p.CloseIdleConnections(); return o.open.Load() == 0 })
		})
	}
}

func TestProxy(t *testing.T) {
	proxy := newOrigin(t, plain)
	address, _ := url.Parse(proxy.URL)
	target := newOrigin(t, plain).URL + "/a"
	if got := get(t, New(WithTemplate(&http.Transport{Proxy: http.ProxyURL(address)})), target); got != "HTTP/1.1 "+target {
		t.Errorf("the proxy saw %q", got)
	}
}

func TestTraceAndCancel(t *testing.T) {
	o, p := newOrigin(t, plain), New()
	ctx, cancel := context.WithCancel(t.Context())
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:      func(info httptrace.GotConnInfo) { conn = info.Conn },
		WroteRequest: func(httptrace.WroteRequestInfo) { cancel() },
	})
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, o.URL+"/hold", nil)
	if _, err := p.RoundTrip(req); !errors.Is(err, context.Canceled) { //nolint:bodyclose // there is no response
		t.Errorf("got %v", err)
	}
	if _, ok := conn.(*net.TCPConn); !ok {
		t.Errorf("the trace saw a %T", conn)
	}
	if s := p.Stats(); s.Failures != 1 || s.InFlight != 0 {
		t.Errorf("%+v", s)
	}
}

func TestUpgradedBodyIsWritable(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	}))
	defer server.Close()
	req, _ := http.NewRequest(http.MethodGet, server.URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := (&http.Client{Transport: New()}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	_, _ = io.WriteString(resp.Body.(io.Writer), "ping")
	echo := make([]byte, 4)
	if _, err := io.ReadFull(resp.Body, echo); string(echo) != "ping" {
		t.Errorf("got %q, %v", echo, err)
	}
	if err := DiscardBody(resp); err != nil {
		t.Error(err)
	}
}
