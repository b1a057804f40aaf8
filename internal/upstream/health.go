package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/endpoint"
	"github.com/fullbore-go/fullbore/internal/health"
	"github.com/fullbore-go/fullbore/internal/loop"
)

// maxChecks bounds the health checks of one upstream that run at once.
const maxChecks = 64

// A checkRecord belongs to the goroutine that checks its server.
type checkRecord struct {
	checked bool
	against int // results in a row that disagree with the present verdict
}

func (u *Upstream) watchHealth(ctx context.Context, check *health.Check) {
	slots := make(chan struct{}, maxChecks)
	ticker := time.NewTicker(check.Interval)
	defer ticker.Stop()
	for {
		var round sync.WaitGroup
		for _, s := range u.Servers() {
			slots <- struct{}{}
			round.Go(func() {
				defer func() { <-slots }()
				err := check.Run(ctx, health.Server{Target: s.target, Authority: string(s.Authority), GRPC: s.scheme == endpoint.GRPC})
				if ctx.Err() == nil && !loop.IsExhausted(err) { // our own lack says nothing of the server
					s.noteCheck(check, err)
				}
			})
		}
		round.Wait()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// noteCheck changes the verdict after enough results against it. A new server counts as healthy, and
// its first result decides at once.
func (s *Server) noteCheck(check *health.Check, err error) {
	record, healthy := &s.checks, s.sickness.Load() == nil
	first := !record.checked
	if record.checked = true; healthy == (err == nil) {
		record.against = 0
		return
	}
	switch record.against++; {
	case healthy && (first || record.against >= check.Fall):
		s.sickness.Store(new(err.Error()))
		s.log.Warn("server is unhealthy", "error", err)
	case !healthy && record.against >= check.Rise:
		s.failedConnects.Store(0)
		s.sickness.Store(nil)
		s.log.Info("server is healthy again")
	default:
		return
	}
	record.against = 0
}

func (s *Server) forgetChecks() {
	s.checks = checkRecord{}
	s.sickness.Store(nil)
}

// Sickness is what made the server Unhealthy, or empty. It may hold the server's own text.
func (s *Server) Sickness() string {
	if why := s.sickness.Load(); why != nil {
		return *why
	}
	return ""
}
