package gateway

import (
	"context"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

// maxHandOverGrace is how long an idle connection is kept after a hand-over. Closing one can cross a request
// on its way, so a client that is in use gets the time to send another and be told in the response.
const maxHandOverGrace = 3 * time.Second

// handOverGrace leaves the idle connections time to close before the timeout would cut them.
func handOverGrace(timeout time.Duration) time.Duration { return min(maxHandOverGrace, timeout/2) }

// Sockets returns new handles on the socket of each port, for the caller to close.
func (g *Gateway) Sockets() (sockets []Socket, err error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	if !g.ready() {
		return nil, errShuttingDown
	}
	add := func(s Socket, activated bool) {
		if activated {
			s.Address = ""
		}
		sockets = append(sockets, s)
	}
	current := g.current.Load()
	for _, ln := range current.listeners {
		listener, err := ln.socket.Duplicate()
		if err != nil {
			closeSockets(sockets)
			return nil, err
		}
		add(Socket{listener, ln.spec.Name, ln.spec.Address}, ln.activated)
	}
	if current.admin != nil {
		listener, err := loop.Duplicate(current.admin.Listener())
		if err != nil {
			closeSockets(sockets)
			return nil, err
		}
		add(Socket{listener, adminName, current.config.Admin.Address}, current.adminActivated)
	}
	return sockets, nil
}

func closeSockets(sockets []Socket) {
	for _, s := range sockets {
		_ = s.Listener.Close()
	}
}

// HandOver leaves new connections to another process that has the Sockets, and begins to drain. Shutdown
// waits for the end of that.
func (g *Gateway) HandOver() {
	g.changing.Lock()
	defer g.changing.Unlock()
	if !g.ready() {
		return
	}
	g.handedOver.Store(true)
	g.beginShutdown()
	current := g.current.Load()
	// Every port closes before any client is sent away, so that none comes back here.
	for _, ln := range current.listeners {
		ln.socket.Close()
	}
	if current.admin != nil {
		current.admin.HandOver()
	}
	grace := handOverGrace(current.config.Shutdown.Timeout)
	g.group.Each(func(l *loop.Loop) {
		for _, ln := range current.listeners {
			ln.handOver(l, grace)
		}
	})
}

// takesTraffic answers /readyz. After a hand-over the ports are still served, by another process.
func (g *Gateway) takesTraffic() bool { return g.ready() || g.handedOver.Load() }

// awaitDeparture waits for clients to leave after a hand-over. It returns the last part of the timeout, in
// which frame clients that are still busy get the replies that they are owed.
func (g *Gateway) awaitDeparture(ctx context.Context, timeout time.Duration) (left time.Duration) {
	left = timeout / 10
	ctx, cancel := context.WithTimeout(ctx, timeout-left)
	defer cancel()
	port := g.current.Load().admin
	wait.Until(ctx, func() bool {
		return g.group.Accepted() == 0 && (port == nil || port.Deserted(handOverGrace(timeout)))
	})
	return left
}
