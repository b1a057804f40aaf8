// Package httppool is an [http.RoundTripper] for programs that send many
// requests at once.
//
// Every request through one [http.Transport] takes the same few locks, and the
// default transport keeps only two idle connections to a host, so a busy
// client spends its time waiting and dialling. A [Pool] spreads requests over
// several transports that keep their connections:
//
//	client := &http.Client{Transport: httppool.New()}
//
// Requests and responses pass through untouched, so contexts, proxies, HTTP/2,
// tracing and protocol upgrades work as they do in net/http. Under light load
// the pool uses one transport, and opens no more connections than that would.
package httppool

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
)

// busyThreshold is how many requests a transport carries before the pool brings in
// another. So few seldom meet at a lock, and they share its connections.
const busyThreshold = 8

// A Pool sends each request through one of several transports. Make one with
// [New] and share it: it is safe for concurrent use.
type Pool struct {
	shards []shard
	// activeShards is how many of the shards take requests. Steady load only reads it.
	activeShards atomic.Int32
	// recent holds a *shard for each request that has just ended, where its
	// processor finds it first.
	recent sync.Pool
	// sharedTemplate is the template, if it owns connections that the shards open.
	sharedTemplate *http.Transport
}

// A shard is one transport and its counts.
type shard struct {
	transport *http.Transport
	index     uint64
	inFlight  atomic.Int64
	requests  atomic.Int64
	failures  atomic.Int64
	dials     atomic.Int64
	_         [128 - 48]byte // no two shards' counts share a cache line
}

// New returns a pool. It starts no goroutine and opens no connection.
//
// Without options it behaves like [http.DefaultTransport], proxy variables and
// HTTP/2 included, except that each of its transports keeps up to 1,024 idle
// connections. A connection is closed after 90 seconds of idleness.
func New(options ...Option) *Pool {
	var s settings
	for _, option := range options {
		option(&s)
	}
	p := &Pool{shards: make([]shard, s.shardCount())}
	for i := range p.shards {
		sh := &p.shards[i]
		sh.index, sh.transport = uint64(i), s.newTransport(i, len(p.shards))
		countDials(sh.transport, &sh.dials)
	}
	// Clones share the handlers in TLSNextProto, such as those installed by
	// golang.org/x/net/http2, and those keep connections for the template.
	if len(p.shards[0].transport.TLSNextProto) > 0 {
		p.sharedTemplate = s.template
	}
	p.activeShards.Store(1)
	return p
}

// RoundTrip implements [http.RoundTripper].
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
	sh := p.pick()
	sh.requests.Add(1)
	sh.inFlight.Add(1)
	defer sh.inFlight.Add(-1)
	resp, err := sh.transport.RoundTrip(req)
	if err != nil {
		sh.failures.Add(1)
		return resp, err
	}
	p.recent.Put(sh)
	return resp, nil
}

// pick weighs two shards: the one where a request has just ended, and a random
// one. It keeps to the first unless that is clearly busier, since a connection
// has come free there and is still in the processor's cache.
//
// The two also stand for the whole: if both are crowded the pool widens, and if
// both are idle it narrows.
func (p *Pool) pick() *shard {
	activeShards := p.activeShards.Load()
	random := rand.Uint64()
	i := (random >> 32) * uint64(activeShards) >> 32 // a random index, without a division
	var slack int64
	if sh, ok := p.recent.Get().(*shard); ok && sh.index < uint64(activeShards) {
		i, slack = sh.index, busyThreshold
	}
	j := otherIndex(i, uint64(activeShards), uint32(random))
	load, other := p.shards[i].inFlight.Load(), p.shards[j].inFlight.Load()
	switch {
	case min(load, other) >= busyThreshold+slack/2 && int(activeShards) < len(p.shards):
		p.activeShards.CompareAndSwap(activeShards, activeShards+1)
		return &p.shards[activeShards]
	case load == 0 && other == 0 && activeShards > 1:
		p.activeShards.CompareAndSwap(activeShards, activeShards-1)
		return &p.shards[min(i, j)]
	case other+slack < load:
		return &p.shards[j]
	}
	return &p.shards[i]
}

// otherIndex returns a random number below n, which differs from i unless n is 1.
func otherIndex(i, n uint64, random uint32) uint64 {
	j := i + 1 + uint64(random)*(n-1)>>32
	if j >= n {
		j -= n
	}
	return j
}

// CloseIdleConnections closes the connections that carry no request. The pool
// stays usable. [http.Client.CloseIdleConnections] calls it.
func (p *Pool) CloseIdleConnections() {
	for i := range p.shards {
		p.shards[i].transport.CloseIdleConnections()
	}
	if p.sharedTemplate != nil {
		p.sharedTemplate.CloseIdleConnections()
	}
}

// Stats describes a pool's work since it was made.
type Stats struct {
	Transports int   // transports that take requests at present
	InFlight   int   // requests waiting for their response's headers
	Requests   int64 // requests begun
	Failures   int64 // requests that got an error in place of a response
	Dials      int64 // connections attempted; near Requests, they are not being reused
}

// Stats returns the pool's counts. It does not hold up requests, so the counts
// may be from slightly different moments.
func (p *Pool) Stats() Stats {
	s := Stats{Transports: int(p.activeShards.Load())}
	for i := range p.shards {
		sh := &p.shards[i]
		s.InFlight += int(sh.inFlight.Load())
		s.Failures += sh.failures.Load()
		s.Dials += sh.dials.Load()
		s.Requests += sh.requests.Load()
	}
	return s
}
