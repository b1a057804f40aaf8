// Package cache is the wrapper that answers requests from stored responses. Package rules says what may be stored
// and reused, and package store holds it.
//
// An exchange looks its request up (key.go) and sends what it finds (response.go). On a miss it joins a flight
// (miss.go), which the clients of all loops share. A fetch asks the next backend on the flight's behalf, and
// outlasts the client that began it.
package cache

import (
	"hash/maphash"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/store"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/forward"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// sweepPause is the time between two steps of tidying the store.
const sweepPause = time.Millisecond

// A Cache is what all routes and loops of a gateway share.
type Cache struct {
	store   *store.Store
	hash    func([]byte) uint64
	flights flightTable
	passes  passTable
	routes  map[uint64]bool // the store's numbers for those in force
}

// New makes a Cache that needs Install and Close. The budget may be nil. So may hash, unless a run must repeat exactly.
func New(budget *memory.Budget, hash func([]byte) uint64) *Cache {
	c := &Cache{store: store.New(store.Options{Budget: budget, Hash: hash}), hash: hash}
	if hash == nil {
		seed := maphash.MakeSeed()
		c.hash = func(text []byte) uint64 { return maphash.Bytes(seed, text) }
	}
	return c
}

// Install sizes the cache, and drops the responses of every route but those of the plans. Some Local must then Sweep.
func (c *Cache) Install(settings config.Cache, plans []*Plan) {
	c.store.Resize(int64(settings.Memory), int64(settings.MaxObject))
	routes := make(map[uint64]bool, len(plans))
	for _, p := range plans {
		for i := range p.origins {
			routes[p.origins[i].route] = true
		}
	}
	for former := range c.routes {
		if !routes[former] {
			c.store.DropRoute(former)
		}
	}
	c.routes = routes
}

// Stats returns the store's figures.
func (c *Cache) Stats() store.Stats { return c.store.Stats() }

// Close frees the stored responses, after the loops have stopped.
func (c *Cache) Close() { c.store.Close() }

// A Local is what the caching routes of one loop share.
type Local struct {
	*Cache
	conns      *conn.Local
	loop       *loop.Loop
	forwarding *forward.Local
	reader     *store.Reader
	sweeper    loop.Timer
	spare      []*exchange
	unattended int // fetches that no client waits for

	// These are room that is valid until the next request.
	query    query
	paths    route.Scratch
	response message.Head
	text     []byte
}

// NewLocal makes the Local of a loop.
func (c *Cache) NewLocal(conns *conn.Local, forwarding *forward.Local) *Local {
	l := &Local{Cache: c, conns: conns, loop: conns.Loop, forwarding: forwarding, reader: c.store.NewReader()}
	l.sweeper.Init(l.loop, l.Sweep)
	l.sweeper.NotATimeout()
	return l
}

// Sweep frees, a little at a time, what a purge or a reload has dropped.
func (l *Local) Sweep() {
	if more := l.store.Sweep(); more {
		l.sweeper.Set(sweepPause)
	}
}

// now is on the loop's clock, so that setting the system's changes no response's age.
func (l *Local) now() time.Time { return time.Unix(0, int64(l.loop.Now())) }

// keep returns what was appended to text since start.
func (l *Local) keep(start int) []byte { return l.text[start:len(l.text):len(l.text)] }

// newResponse begins a head, which is valid until the next.
func (l *Local) newResponse(status int) *message.Head {
	l.text = l.text[:0]
	h := &l.response
	h.Clear()
	h.Status = status
	return h
}
