package httppool

import (
	"context"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// defaultIdle is how many idle connections a transport keeps unless told.
	defaultIdle = 1024
	// minIdleShare is the smallest part of an idle limit that a transport gets.
	// With less it would close connections that the whole limit had room for.
	minIdleShare = 4 * busyThreshold
)

// An Option changes how [New] builds a pool.
type Option func(*settings)

type settings struct {
	template *http.Transport
	maxSize  int
}

// WithTemplate makes the pool's transports clones of t, with its dialer, proxy,
// TLS configuration, protocols and timeouts. Later changes to t have no effect,
// and as with [http.Transport.Clone], schemes added by RegisterProtocol are not
// carried over. A nil t leaves the defaults.
//
// The limits in t hold for the pool as a whole:
//
//   - MaxIdleConns and MaxIdleConnsPerHost are divided among the transports,
//     and the pool uses no more transports than can have 32 connections each.
//     A MaxIdleConnsPerHost of zero means 1,024 for each transport, not two.
//   - MaxConnsPerHost needs one queue of waiting requests, so a pool with that
//     limit has a single transport.
func WithTemplate(t *http.Transport) Option {
	return func(s *settings) { s.template = t }
}

// WithMaxSize sets the most transports that the pool uses. The default, also
// chosen by n < 1, is four times GOMAXPROCS and at least 32.
func WithMaxSize(n int) Option {
	return func(s *settings) { s.maxSize = n }
}

func (s *settings) shardCount() int {
	n := s.maxSize
	if n < 1 {
		n = max(32, 4*runtime.GOMAXPROCS(0))
	}
	if s.template == nil {
		return n
	}
	if s.template.MaxConnsPerHost > 0 {
		return 1
	}
	for _, limit := range []int{s.template.MaxIdleConns, s.template.MaxIdleConnsPerHost} {
		if limit > 0 {
			n = min(n, max(1, limit/minIdleShare))
		}
	}
	return n
}

// newTransport returns transport i of n.
func (s *settings) newTransport(i, n int) *http.Transport {
	if s.template == nil {
		return defaultTransport()
	}
	t := s.template.Clone()
	// Cloning has settled whether the template speaks HTTP/2. A clone would
	// decide afresh, and against it on seeing a dialer or a TLS configuration.
	if s.template.TLSNextProto["h2"] != nil {
		t.ForceAttemptHTTP2 = true
	}
	t.MaxIdleConns = share(t.MaxIdleConns, i, n)
	t.MaxIdleConnsPerHost = share(t.MaxIdleConnsPerHost, i, n)
	if t.MaxIdleConnsPerHost == 0 {
		t.MaxIdleConnsPerHost = defaultIdle
	}
	return t
}

// defaultTransport does not clone http.DefaultTransport, which a program may
// have replaced, perhaps with a pool.
func defaultTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           dialer.DialContext,
		ForceAttemptHTTP2:     true,
		MaxIdleConns:          defaultIdle,
		MaxIdleConnsPerHost:   defaultIdle,
		IdleConnTimeout:       90 * time.Second,
		TLSHandshakeTimeout:   10 * time.Second,
		ExpectContinueTimeout: time.Second,
	}
}

// share returns part i of n of a limit. The parts add up to the limit; zero and
// negative limits have meanings of their own, and are kept.
func share(limit, i, n int) int {
	if limit <= 0 {
		return limit
	}
	if i < limit%n {
		return limit/n + 1
	}
	return limit / n
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// countDials makes t count its dials. The connections are not wrapped: that
// would hide sendfile from net/http, and their type from a trace.
//
//nolint:staticcheck // a template may still use the deprecated Dial and DialTLS
func countDials(t *http.Transport, dials *atomic.Int64) {
	counted := func(dial dialFunc, older func(network, address string) (net.Conn, error)) dialFunc {
		return func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			switch {
			case dial != nil:
				return dial(ctx, network, address)
			case older != nil:
				return older(network, address)
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}
	t.DialContext = counted(t.DialContext, t.Dial)
	if t.DialTLSContext != nil || t.DialTLS != nil {
		t.DialTLSContext = counted(t.DialTLSContext, t.DialTLS)
	}
}
