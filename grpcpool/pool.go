// Package grpcpool spreads a gRPC client's calls over as many connections as
// they need.
//
// One [grpc.ClientConn] has one connection to a server. Calls beyond the
// server's limit on streams queue for it, and all its bytes pass through one
// reading and one writing goroutine. [New] stands in for [grpc.NewClient]:
//
//	pool, err := grpcpool.New(target, grpc.WithTransportCredentials(creds))
//	if err != nil {
//		return err
//	}
//	defer pool.Close()
//	client := pb.NewGreeterClient(pool)
//
// The pool connects at the first call. It prefers the less busy of its
// connections and passes over broken ones. It adds connections when the
// server's streams run out or when calls crowd the ones it has, and closes
// them again when the load has gone. [WithSize] fixes their number instead.
//
// Dial options, call options, interceptors, service configs and errors work as
// they do on a ClientConn. Each connection is a ClientConn of its own, so a
// resolver must allow being built more than once.
package grpcpool

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
)

// A Pool is a [grpc.ClientConnInterface] over several connections to one
// target. Make one with [New] and share it: it is safe for concurrent use.
type Pool struct {
	settings
	target string
	// credentials returns the dial option through which a member learns the
	// server's limit on streams.
	credentials func(*member) grpc.DialOption
	// maxSizeForLoad is the size up to which crowding alone adds connections.
	maxSizeForLoad int

	// Every call enters through the first member, whose ClientConn runs the
	// caller's interceptors. The pool's own runs last and picks the connection,
	// so each attempt of a retrying interceptor is placed and counted afresh.
	first *member
	// members are those that take calls. The slice is replaced, never changed.
	members atomic.Pointer[[]*member]

	// recent holds a *member for each call that has just ended while picks
	// sample, where its processor finds it first.
	recent sync.Pool

	waiting atomic.Int64                  // calls inside await
	freed   chan *member                  // hands a finished call's stream to a waiting one
	changed atomic.Pointer[chan struct{}] // closed and replaced when a member's state changes

	mu      sync.Mutex // held to change members, retired or to close
	retired []*member  // take no calls, and close once theirs have ended
	closed  chan struct{}
	tasks   sync.WaitGroup
}

var _ grpc.ClientConnInterface = (*Pool)(nil)

// New returns a pool for target. It takes what [grpc.NewClient] takes, and this
// package's options among them. Like NewClient it performs no I/O.
func New(target string, options ...grpc.DialOption) (*Pool, error) {
	s, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	p := &Pool{settings: s, target: target, freed: make(chan *member), closed: make(chan struct{})}
	// A connection's reader and writer can keep nearly two cores busy.
	p.maxSizeForLoad = min(runtime.GOMAXPROCS(0)/2+1, p.maxSize)
	p.changed.Store(new(make(chan struct{})))
	p.members.Store(new([]*member))
	p.credentials, err = watchedCredentials(p.dialOptions)
	if err != nil {
		return nil, err
	}
	p.dialOptions = append(p.dialOptions,
		grpc.WithChainUnaryInterceptor(p.placeCall), grpc.WithChainStreamInterceptor(p.placeStream))
	for range max(p.size, 1) {
		if _, err := p.add(); err != nil {
			_ = p.Close()
			return nil, err
		}
	}
	p.first = p.active()[0]
	if p.size == 0 {
		p.tasks.Go(p.shrinkUntilClosed)
	}
	return p, nil
}

func (p *Pool) active() []*member { return *p.members.Load() }

// Invoke performs a unary call. Generated clients use it.
func (p *Pool) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	return p.first.conn.Invoke(ctx, method, args, reply, opts...)
}

// NewStream begins a streaming call. Generated clients use it.
//
// The stream counts against its connection until gRPC releases it: when it has
// been read to an error or its end, or ctx is done, or the pool is closed.
func (p *Pool) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return p.first.conn.NewStream(ctx, desc, method, opts...)
}

func (p *Pool) placeCall(ctx context.Context, method string, args, reply any, _ *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	m, err := p.acquire(ctx, method, opts)
	if err != nil {
		return err
	}
	defer p.release(m)
	return invoke(ctx, method, args, reply, m.conn, opts...)
}

func (p *Pool) placeStream(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	m, err := p.acquire(ctx, method, opts)
	if err != nil {
		return nil, err
	}
	var once sync.Once
	finish := func(error) { once.Do(func() { p.release(m) }) }
	stream, err := open(ctx, desc, m.conn, method, append(slices.Clip(opts), grpc.OnFinish(finish))...)
	if err != nil {
		finish(err)
	}
	return stream, err
}

// Connect starts connecting ahead of the first call. It does not wait.
func (p *Pool) Connect() {
	for _, m := range p.active() {
		m.conn.Connect()
	}
}

// Close closes every connection. Calls in progress, and later ones, fail as on
// a closed ClientConn. Closing a pool a second time returns an error.
func (p *Pool) Close() error {
	p.mu.Lock()
	if p.isClosed() {
		p.mu.Unlock()
		return fmt.Errorf("grpcpool: the pool for %s is already closed", p.target)
	}
	close(p.closed)
	all := slices.Concat(p.active(), p.retired)
	p.mu.Unlock()
	closeAll(all)
	p.tasks.Wait()
	return nil
}

func (p *Pool) isClosed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

// closeAll closes side by side, since each may wait seconds on a stalled peer.
func closeAll(members []*member) {
	var closing sync.WaitGroup
	for _, m := range members {
		closing.Go(func() { _ = m.conn.Close() }) // fails only if closed already
	}
	closing.Wait()
}

// Stats describes a pool at one moment.
type Stats struct {
	Size     int // connections, whatever their state
	Ready    int // those of them that are established
	InFlight int // calls and streams that have been given a connection
	Waiting  int // calls waiting for a connection to be established
}

// Stats returns the pool's counts. It does not hold up calls, so the counts may
// be from slightly different moments.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	all := slices.Concat(p.active(), p.retired)
	p.mu.Unlock()
	s := Stats{Size: len(all), Waiting: int(p.waiting.Load())}
	for _, m := range all {
		s.InFlight += int(m.busy.Load())
		if m.ready() {
			s.Ready++
		}
	}
	return s
}
