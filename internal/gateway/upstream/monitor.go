package upstream

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// These limit the health checks and lookups that run at once, however many descriptors there are.
const maxChecks, maxLookups = 1024, 256

// A Monitor keeps the upstreams of one gateway up to date, off the event loops: it looks up their names
// and checks their servers. That work belongs to a name or a server, not to a configuration, so a reload
// disturbs only what it changes.
type Monitor struct {
	log     *slog.Logger
	resolve Resolver
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// These leave most of the file descriptors for requests.
	checkSlots, lookupSlots semaphore

	// mu guards the names, each upstream's current version, and each server's checkRecord. No loop takes it.
	mu             sync.Mutex
	names          map[string]*dnsName
	nextFirstCheck time.Time
}

// NewMonitor makes a Monitor, which must be closed.
func NewMonitor(resolve Resolver, log *slog.Logger) *Monitor {
	descriptors := DescriptorLimit()
	m := &Monitor{log: log, resolve: resolve, names: map[string]*dnsName{}}
	m.checkSlots = newSemaphore(min(descriptors/4, maxChecks))
	m.lookupSlots = newSemaphore(min(descriptors/16, maxLookups)) // each asks for A and AAAA at once
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m
}

// Close ends all lookups and checks, and waits for them.
func (m *Monitor) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.running.Wait()
}

// after runs work on a goroutine after a pause, unless ctx has ended by then. Until then it costs only a
// timer. ctx must derive from the Monitor's.
func (m *Monitor) after(ctx context.Context, pause time.Duration, work func()) *time.Timer {
	return time.AfterFunc(pause, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if ctx.Err() == nil {
			m.running.Go(work)
		}
	})
}

// A semaphore limits the work that runs at once. Waiters are served in order.
type semaphore chan struct{}

func newSemaphore(n int) semaphore { return make(semaphore, max(n, 1)) }

// acquire reports false if ctx ended first.
func (s semaphore) acquire(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s semaphore) release() { <-s }
