package upstream

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A State says whether a server is given requests, and if not, why.
type State string

// The states. When no server is Up, those that are Unreachable or Ejected still get requests, since their
// state comes from past requests and may be out of date. An Unhealthy one never does.
const (
	Up          State = "up"
	Unreachable State = "unreachable" // the last attempt to connect failed
	Ejected     State = "ejected"     // it fails requests that the others serve
	Unhealthy   State = "unhealthy"   // it fails its health check
	// Draining is what reports say of a Drained server, whatever else holds for it.
	Draining State = "draining"
)

// A Server is one address of an upstream, shared by all loops. Requests that succeed only read it.
type Server struct {
	Name string
	// Authority stands in for the Host that an HTTP/1.0 request may lack.
	Authority []byte

	key       serverKey
	scheme    endpoint.Protocol
	target    conn.Target
	tunnels   conn.Target // upgrades exist only in HTTP/1.1
	oneStream conn.Target // one stream on each connection
	hash      uint64
	log       *slog.Logger

	failedConnects atomic.Int32 // in a row
	probeAt        atomic.Int64

	failuresInRow atomic.Int64 // failed requests in a row
	streaksEnded  atomic.Int64
	ejections     atomic.Int32 // in the present streak
	ejectedUntil  atomic.Int64

	lastSuccess atomic.Int64 // to the second, so that it is seldom written

	unhealthyReason atomic.Pointer[string] // why it is unhealthy, or nil
	lastOutage      atomic.Pointer[Outage]
	checks          checkRecord
}

type serverKey struct {
	url string
	ip  netip.Addr
}

func newServer(key serverKey, e endpoint.Endpoint, spec *Spec, log *slog.Logger) *Server {
	address := loop.Address{TCP: netip.AddrPortFrom(key.ip, e.Port), Unix: e.Unix}
	s := &Server{Name: address.String(), Authority: []byte(cmp.Or(e.Authority(), "localhost")), key: key, scheme: e.Protocol}
	s.hash = HashKey([]byte(s.Name))
	s.log = log.With("server", s.Name)
	s.target = conn.Target{Address: address, ClientProtocol: spec.ClientProtocol}
	s.tunnels = conn.Target{Address: address}
	switch {
	case e.Protocol == endpoint.TCP: // like HTTP/1.1, a connection for each claim
	case e.Protocol != endpoint.HTTP:
		s.target.Protocol = conn.HTTP2
	case e.TLS:
		s.target.Protocol = spec.SecureProtocol
	}
	if e.TLS {
		for _, t := range []*conn.Target{&s.target, &s.tunnels} {
			t.TLS = t.Protocol.ClientTLS(spec.TLS, e.Host)
			t.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(1)
			if spec.ClientProtocol != nil {
				t.TLS.NextProtos = nil
			}
		}
	}
	s.oneStream = s.target
	s.oneStream.Streams = 1
	return s
}

// State is the server's state at a time on the loops' clock.
func (s *Server) State(now loop.Time) State {
	switch {
	case s.unhealthyReason.Load() != nil:
		return Unhealthy
	case !s.Reachable():
		return Unreachable
	case s.ejected(now):
		return Ejected
	}
	return Up
}

// Reachable reports whether the last attempt to connect worked.
func (s *Server) Reachable() bool { return s.failedConnects.Load() == 0 }

func (s *Server) connected() {
	if s.Reachable() {
		return
	}
	failures := s.failedConnects.Swap(0)
	if failures != 0 {
		s.log.Info("server is reachable again")
	}
}

func (s *Server) connectFailed(now loop.Time, fault message.Fault) {
	n := min(s.failedConnects.Load(), probeDoublings)
	if s.failedConnects.Swap(n+1) == 0 {
		s.probeAt.Store(int64(now.Add(firstProbe)))
		err := cmp.Or(fault.Err, errors.New("the server closed the connection before it was ready"))
		s.log.Warn("cannot connect to server", "cause", fault.Cause.String(), "error", tlscompat.Explain(err, tlscompat.UpstreamKey))
	}
}

// LastSuccess is about when the server last answered a request well, or zero if it never has.
func (s *Server) LastSuccess() loop.Time { return loop.Time(s.lastSuccess.Load()) }

func (s *Server) noteSuccess(now loop.Time) {
	if last := s.LastSuccess(); last == 0 || now.Sub(last) > time.Second {
		s.lastSuccess.Store(int64(now))
	}
}

// UsesTLS reports whether connections to the server do.
func (s *Server) UsesTLS() bool { return s.target.TLS != nil }
