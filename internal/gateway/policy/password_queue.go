package policy

import (
	"context"
	"net/netip"
	"runtime"
	"sync"
)

// maxChecksOfClient bounds the password checks that one client has waiting.
const maxChecksOfClient = 1024

// A passwordQueue decides whose password is hashed next. Clients take turns, and so do the user names of
// one client. A flood thus holds one place in the queue, however many requests it has.
type passwordQueue struct {
	// hashing has a place for each check in progress, and leaves the loops their share of the processors.
	hashing chan struct{}

	mu    sync.Mutex
	lines map[lineKey]*line
}

// A lineKey names the checks of a client, or of one user name from that client.
type lineKey struct {
	client netip.Prefix
	ofUser bool
	user   string
}

// A line lets its members through one at a time, in the order in which they came.
type line struct {
	front   chan struct{}
	members int
}

func newPasswordQueue() *passwordQueue {
	return &passwordQueue{hashing: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)), lines: map[lineKey]*line{}}
}

// run calls check when its turn comes. It does not if ctx ends first, if the client has too many waiting,
// or if settled holds once the earlier checks of that user are done.
func (q *passwordQueue) run(ctx context.Context, client netip.Addr, user string, settled func() bool, check func()) {
	network, _ := client.Prefix(min(client.BitLen(), 64)) // one subscriber has a whole /64
	clientKey, userKey := lineKey{client: network}, lineKey{client: network, ofUser: true, user: user}
	ofClient, waiting := q.join(clientKey)
	defer q.leave(clientKey)
	if waiting > maxChecksOfClient {
		return
	}
	ofUser, _ := q.join(userKey)
	defer q.leave(userKey)
	for _, places := range []chan struct{}{ofUser, ofClient, q.hashing} {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
		case <-ctx.Done():
			return
		}
		if ctx.Err() != nil || settled() {
			return
		}
	}
	check()
}

func (q *passwordQueue) join(key lineKey) (front chan struct{}, members int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[key]
	if l == nil {
		l = &line{front: make(chan struct{}, 1)}
		q.lines[key] = l
	}
	l.members++
	return l.front, l.members
}

func (q *passwordQueue) leave(key lineKey) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[key]
	l.members--
	if l.members == 0 {
		delete(q.lines, key)
	}
}
