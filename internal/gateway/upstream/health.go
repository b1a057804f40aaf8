package upstream

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/gateway/health"
)

const (
	// firstCheckGap paces the first checks of new servers.
	firstCheckGap = time.Millisecond
	// exhaustedRetry is the longest wait after a check that this machine had no descriptor or port for.
	exhaustedRetry = time.Second
)

// A checkRecord is the state of a server's health checks. The Monitor's lock guards it.
type checkRecord struct {
	checker  *checker    // nil unless the server is being checked
	checked  atomic.Bool // read without the lock
	contrary int         // results in a row that disagree with the present state
}

// A checker checks one server at each interval, on a schedule of its own.
type checker struct {
	*sharedState
	server *Server
	check  *health.Check
	ctx    context.Context
	cancel context.CancelFunc

	// The Monitor's lock guards these.
	timer  *time.Timer
	spread bool // it has moved to a random point of the interval
}

// keepChecking starts, replaces or stops a server's checks, if the Spec has changed them.
// It needs the Monitor's lock.
func (u *Upstream) keepChecking(s *Server) {
	check := u.spec.Health
	if running := s.checks.checker; running != nil && reflect.DeepEqual(running.check, check) {
		return
	}
	s.stopChecks()
	if check == nil {
		s.checks.contrary = 0
		s.checks.checked.Store(false)
		s.unhealthyReason.Store(nil)
		return
	}
	m := u.monitor
	c := &checker{sharedState: u.sharedState, server: s, check: check}
	c.ctx, c.cancel = context.WithCancel(m.ctx)
	c.timer = m.after(c.ctx, m.queueFirstCheck()%check.Interval, c.run)
	s.checks.checker = c
}

// queueFirstCheck returns how long a new server has to wait for its turn.
func (m *Monitor) queueFirstCheck() time.Duration {
	pause := max(time.Until(m.nextFirstCheck), 0)
	m.nextFirstCheck = time.Now().Add(pause + firstCheckGap)
	return pause
}

// stopChecks needs the Monitor's lock.
func (s *Server) stopChecks() {
	if c := s.checks.checker; c != nil {
		c.cancel()
		c.timer.Stop()
		s.checks.checker = nil
	}
}

func (c *checker) run() {
	began := time.Now()
	err := c.checkOnce()
	if errors.Is(err, health.ErrUnimplemented) {
		if !c.loggedUnimplemented.Swap(true) {
			c.server.log.Warn("the server has no gRPC health service, so any answer passes its check")
		}
		err = nil
	}
	changed := c.finish(began, err)
	switch {
	case changed && err != nil:
		c.server.log.Warn("server is unhealthy", "error", err)
	case changed:
		c.server.log.Info("server is healthy again")
	}
}

func (c *checker) checkOnce() error {
	for _, limit := range []semaphore{c.checkSlots, c.monitor.checkSlots} {
		if !limit.acquire(c.ctx) {
			return c.ctx.Err()
		}
		defer limit.release()
	}
	s := c.server
	err := c.check.Run(c.ctx, health.Server{Target: s.target, Authority: string(s.Authority), GRPC: s.scheme == endpoint.GRPC})
	return tlscompat.Explain(err, tlscompat.UpstreamKey)
}

// finish notes a check's result and plans the next one. It reports whether the server's health changed.
func (c *checker) finish(began time.Time, err error) (changed bool) {
	c.monitor.mu.Lock()
	defer c.monitor.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	interval := c.check.Interval
	if loop.IsExhausted(err) { // running out of descriptors or ports says nothing about the server
		c.timer.Reset(rand.N(min(interval, exhaustedRetry)))
		return false
	}
	if !c.spread {
		c.spread = true
		interval = rand.N(interval)
	}
	c.timer.Reset(interval - time.Since(began))
	return c.server.noteCheck(c.check, err)
}

// noteCheck changes the server's health after enough contrary results. A new server counts as healthy, and
// its first result decides at once.
func (s *Server) noteCheck(check *health.Check, err error) (changed bool) {
	record := &s.checks
	healthy := s.unhealthyReason.Load() == nil
	first := !record.checked.Swap(true)
	if healthy == (err == nil) {
		record.contrary = 0
		return false
	}
	record.contrary++
	switch {
	case healthy && (first || record.contrary >= check.Fall):
		outage := &Outage{Reason: err.Error(), Began: time.Now()}
		s.lastOutage.Store(outage)
		s.unhealthyReason.Store(&outage.Reason)
	case !healthy && record.contrary >= check.Rise:
		s.failedConnects.Store(0)
		s.unhealthyReason.Store(nil)
	default:
		return false
	}
	record.contrary = 0
	return true
}

// An Outage is a time for which a server was Unhealthy.
type Outage struct {
	Reason string
	Began  time.Time
}

// LastOutage outlasts the server's recovery. It is nil if there has been none.
func (s *Server) LastOutage() *Outage { return s.lastOutage.Load() }

// UnhealthyReason is what made the server Unhealthy, or empty. It may hold the server's own text.
func (s *Server) UnhealthyReason() string {
	if why := s.unhealthyReason.Load(); why != nil {
		return *why
	}
	return ""
}

// Checked reports whether a health check has judged the server.
func (s *Server) Checked() bool { return s.checks.checked.Load() }
