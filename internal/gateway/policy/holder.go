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

// A Holder keeps the state of policies across reloads. Rate limit buckets, fetched keys, verified tokens
// and connections last for as long as some Set has the settings that made them.
type Holder struct {
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc

	passwords *passwordQueue

	mu        sync.Mutex
	limiters  registry[limiterKey, *ratelimit.Limiter]
	keys      registry[serviceKey, *token.Remote]
	jwtGuards registry[jwtGuardKey, *jwtGuard]
	clients   registry[serviceKey, *http.Client]
	users     registry[usersKey, *usersFile]
}

// A serviceKey identifies the settings with which an outside service is called.
type serviceKey struct {
	url, authorities string
	interval         time.Duration
}

// A jwtGuardKey identifies the settings of a JWT guard, and the content of the file that they name.
type jwtGuardKey struct{ settings, keyFile, authorities string }

// NewHolder makes the Holder of a gateway.
func NewHolder(log *slog.Logger) *Holder {
	h := &Holder{log: log, passwords: newPasswordQueue()}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.keys.stop = (*token.Remote).Stop
	h.clients.stop = (*http.Client).CloseIdleConnections
	return h
}

// Close stops all background work, even that of Sets which are not released.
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
	for _, entry := range h.keys.entries {
		fetches = append(fetches, entry.value.Tried())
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
	holder *Holder
	chains []*Chain
	shared []refCounted // one item for each reference that the Set holds

	// What the Chains depend on besides their own routes.
	clientCerts bool                // some listener asks for them
	protected   map[string]*nameSet // by upstream, the headers that no client may send it
	services    services
}

// Chain returns the policies of a route, or nil if it has none.
func (s *Set) Chain(route int) *Chain { return s.chains[route] }

// Release stops the state that no other Set uses. Requests under way can still finish.
func (s *Set) Release() {
	s.holder.mu.Lock()
	defer s.holder.mu.Unlock()
	s.release()
}

func (s *Set) retain(state refCounted) {
	state.retain()
	s.shared = append(s.shared, state)
}

func (s *Set) release() {
	for _, state := range s.shared {
		state.release()
	}
	s.shared = nil
}

// refCounted is an entry of any registry. Its methods need the Holder's lock.
type refCounted interface {
	retain()
	release()
}

// A registry shares values by key, and drops each when the last Set that uses it is released.
type registry[Key comparable, Value any] struct {
	entries map[Key]*registryEntry[Key, Value]
	stop    func(Value) // nil if a value has no background work
}

type registryEntry[Key comparable, Value any] struct {
	registry   *registry[Key, Value]
	key        Key
	value      Value
	references int
}

// lend returns the value for a key, which it starts if need be, and keeps it until user is released.
func (r *registry[Key, Value]) lend(user *Set, key Key, start func() (Value, error)) (Value, error) {
	entry := r.entries[key]
	if entry == nil {
		value, err := start()
		if err != nil {
			return value, err
		}
		entry = &registryEntry[Key, Value]{registry: r, key: key, value: value}
		if r.entries == nil {
			r.entries = map[Key]*registryEntry[Key, Value]{}
		}
		r.entries[key] = entry
	}
	user.retain(entry)
	return entry.value, nil
}

func (r *registry[Key, Value]) remove(entry *registryEntry[Key, Value]) {
	delete(r.entries, entry.key)
	if r.stop != nil {
		r.stop(entry.value)
	}
}

func (r *registry[Key, Value]) clear() {
	for _, entry := range r.entries {
		r.remove(entry)
	}
}

func (e *registryEntry[Key, Value]) retain() { e.references++ }

func (e *registryEntry[Key, Value]) release() {
	e.references--
	if e.references == 0 && e.registry.entries[e.key] == e {
		e.registry.remove(e)
	}
}
