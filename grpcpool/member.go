package grpcpool

import (
	"context"
	"math"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
)

const (
	unlimited = math.MaxInt32
	// closing is the busy count of a member that is being closed. It turns away
	// a call that picked the member from an older list.
	closing = -1
)

// A member is one connection and what the pool knows of it.
type member struct {
	conn    *grpc.ClientConn
	state   atomic.Int32   // a copy of conn's, because GetState takes a lock
	woken   atomic.Bool    // told to connect since the state last changed
	retired atomic.Bool    // it takes no new calls
	limit   atomic.Int64   // the streams that the server allows
	busy    atomic.Int64   // calls in progress
	peak    atomic.Int64   // about the most calls at once since the pool last looked
	_       [128 - 48]byte // no two members' counts share a cache line
}

func (m *member) getState() connectivity.State { return connectivity.State(m.state.Load()) }

func (m *member) ready() bool { return m.getState() == connectivity.Ready }

// take counts a call against m, unless it has limit calls already.
func (m *member) take(limit int64) bool {
	for {
		n := m.busy.Load()
		if n >= limit || n == closing {
			return false
		}
		if m.busy.CompareAndSwap(n, n+1) {
			if n >= m.peak.Load() {
				m.peak.Store(n + 1)
			}
			return true
		}
	}
}

// load ranks m for a new call: lower is better, and unlimited means unusable.
// gRPC leaves a lost connection idle until it is called, and the pool calls only
// ready ones, so being considered is what makes a member reconnect.
func (m *member) load() int64 {
	switch m.getState() {
	case connectivity.Ready:
		if n := m.busy.Load(); n != closing && n < m.limit.Load() {
			return n
		}
	case connectivity.Idle:
		if m.woken.CompareAndSwap(false, true) {
			m.conn.Connect()
		}
	}
	return unlimited
}

// watch copies m's state, and reports each change, until m is closed.
func (m *member) watch(changed func()) {
	for {
		state := m.conn.GetState()
		m.state.Store(int32(state))
		m.woken.Store(false)
		changed()
		if state == connectivity.Shutdown {
			return
		}
		m.conn.WaitForStateChange(context.Background(), state)
	}
}
