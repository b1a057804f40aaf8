package upstream

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/conn"
	"github.com/fullbore-go/fullbore/internal/loop"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A server that cannot be reached is probed after firstProbe, and then half as often each time.
const firstProbe, probeDoublings = 125 * time.Millisecond, 4

// A Server is one address of an upstream, shared by all loops.
type Server struct {
	Name string
	// Authority stands in for the Host that an HTTP/1.0 request may lack.
	Authority []byte

	target  conn.Target
	tunnels conn.Target // upgrades exist only in HTTP/1.1
	hash    uint64
	log     *slog.Logger

	failures atomic.Int32 // connections that failed in a row
	probeAt  atomic.Int64
}

// Reachable reports whether the last attempt to connect worked.
func (s *Server) Reachable() bool { return s.failures.Load() == 0 }

func (s *Server) connected() {
	if !s.Reachable() && s.failures.Swap(0) != 0 {
		s.log.Info("server is reachable again", "server", s.Name)
	}
}

func (s *Server) connectFailed(now loop.Time, fault message.Fault) {
	n := min(s.failures.Load(), probeDoublings)
	s.probeAt.Store(int64(now.Add(firstProbe << n)))
	if s.failures.Swap(n+1) == 0 {
		s.log.Warn("cannot connect to server", "server", s.Name, "cause", fault.Cause.String(), "error", fault.Err)
	}
}

// claimProbe reports whether a probe is due, to one loop only.
func (s *Server) claimProbe(now loop.Time, timeout time.Duration) bool {
	due := s.probeAt.Load()
	return int64(now) >= due && s.probeAt.CompareAndSwap(due, int64(now.Add(timeout)))
}
