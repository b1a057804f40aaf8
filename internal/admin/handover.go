package admin

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A handOver lets a port's clients move to another process. http.Server.Shutdown would close idle and
// new connections at once, and so fail a probe that is on its way.
type handOver struct {
	accepting sync.WaitGroup
	begun     atomic.Bool

	mu        sync.Mutex
	conns     map[net.Conn]http.ConnState
	changedAt time.Time
}

func (h *handOver) serve(server *http.Server, listener net.Listener) {
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.begun.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
	h.conns = map[net.Conn]http.ConnState{}
	server.ConnState = h.track
	h.accepting.Go(func() { _ = server.Serve(listener) }) // it ends only when the listener is closed
}

func (h *handOver) track(c net.Conn, state http.ConnState) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changedAt = time.Now()
	if state == http.StateClosed || state == http.StateHijacked {
		delete(h.conns, c)
	} else {
		h.conns[c] = state
	}
}

// Listener is the port's socket.
func (p *Port) Listener() *net.TCPListener { return p.listener }

// HandOver stops accepting, and closes each connection after its next response.
func (p *Port) HandOver() {
	h := &p.handOver
	h.begun.Store(true)
	_ = p.listener.Close()
	h.accepting.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changedAt = time.Now()
}

// Deserted reports whether, since HandOver, every connection has closed or been idle for the grace.
func (p *Port) Deserted(grace time.Duration) bool {
	h := &p.handOver
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, state := range h.conns {
		if state == http.StateActive || time.Since(h.changedAt) < grace {
			return false
		}
	}
	return true
}
