package policy

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/policy/ratelimit"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/token"
)

// A Holder keeps the state of policies from one configuration to the next: buckets, fetched keys and
// connections last for as long as some Set has the settings that made them.
type Holder struct {
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	limiters shelf[limiterKey, *ratelimit.Limiter]
	keys     shelf[serviceKey, *token.Remote]
	clients  shelf[serviceKey, *http.Client]
}

// NewHolder makes the Holder of a gateway.
func NewHolder(log *slog.Logger) *Holder {
	h := &Holder{log: log}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.limiters.stop, h.keys.stop, h.clients.stop = func(*ratelimit.Limiter) {}, (*token.Remote).Stop, (*http.Client).CloseIdleConnections
	return h
}

// Close stops all background work, whatever Sets are still unreleased.
func (h *Holder) Close() {
	h.cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.keys.clear()
	h.clients.clear()
}

// AwaitKeys returns once each key set has been fetched for the first time, with any result, or ctx ends.
func (h *Holder) AwaitKeys(ctx context.Context) {
	var fetches []<-chan struct{}
	h.mu.Lock()
	for _, item := range h.keys.items {
		fetches = append(fetches, item.value.Tried())
	}
	h.mu.Unlock()
	for _, tried := range fetches {
		select {
		case <-tried:
		case <-ctx.Done():
		}
	}
}

// A Set holds the policies of one configuration.
type Set struct {
	holder   *Holder
	chains   []*Chain
	releases []func()
}

// Chain returns the policies of a route, or nil if it has none.
func (s *Set) Chain(route int) *Chain { return s.chains[route] }

// Release stops the state that no other Set uses. Passages may still finish on s.
func (s *Set) Release() {
	s.holder.mu.Lock()
	defer s.holder.mu.Unlock()
	s.release()
}

func (s *Set) release() {
	for _, release := range s.releases {
		release()
	}
	s.releases = nil
}

// A shelf counts the users of each value, and stops a value when it has none.
type shelf[Key comparable, Value any] struct {
	items map[Key]*shelved[Value]
	stop  func(Value)
}

type shelved[Value any] struct {
	value Value
	users int
}

// lend returns the value for a key, which it starts if need be, until user is released.
func (s *shelf[Key, Value]) lend(user *Set, key Key, start func() (Value, error)) (Value, error) {
	item := s.items[key]
	if item == nil {
		value, err := start()
		if err != nil {
			return value, err
		}
		item = (&shelved[Value]{value: value})
		if s.items == nil {
			s.items = map[Key]*shelved[Value]{}
		}
		s.items[key] = item
	}
	item.users++
	user.releases = append(user.releases, func() {
		item.users--
		if item.users == 0 && s.items[key] == item {
			delete(s.items, key)
			s.stop(item.value)
		}
	})
	return item.value, nil
}

func (s *shelf[Key, Value]) clear() {
	for _, item := range s.items {
		s.stop(item.value)
	}
	s.items = nil
}

// A serviceKey stands for the settings with which an outside service is asked.
type serviceKey struct {
	url, authorities string
	interval         time.Duration
}
