package upstream

import (
	"net/netip"
	"slices"
)

// maxLogins bounds the private pools of one client connection. Beyond it the least recently used closes.
const maxLogins = 64

// A Session holds the connections that one client connection has logged in on, by NTLM or Negotiate.
// No other client gets them, and they close with it.
type Session struct {
	logins []login // the most recently used last
	closed bool
}

// A login is a private pool. A trusted proxy may send several clients' requests over one connection,
// so each client's address has its own.
type login struct {
	client netip.Addr
	pool   *Pool
}

// Server returns the pool of the server that the client last logged in at among those of b, or nil.
func (s *Session) Server(b *Balancer, client netip.Addr) *Pool {
	for _, l := range slices.Backward(s.logins) {
		shared := l.pool.shared
		if l.client == client && b.takesRequests(shared) {
			return shared
		}
	}
	return nil
}

// privatePool returns the client's own pool for the server of a shared one.
func (s *Session) privatePool(shared *Pool, client netip.Addr) *Pool {
	var p *Pool
	i := slices.IndexFunc(s.logins, func(l login) bool { return l.client == client && l.pool.shared == shared })
	if i >= 0 {
		p = s.logins[i].pool
		s.logins = slices.Delete(s.logins, i, i+1)
	} else {
		p = shared.newPrivatePool()
	}
	s.logins = append(s.logins, login{client, p})
	if len(s.logins) > maxLogins || s.closed {
		s.logins[0].pool.closePrivate()
		s.logins = slices.Delete(s.logins, 0, 1)
	}
	p.eachPool(func(p *Pool) { p.balancer = shared.balancer }) // a reload may have replaced it
	return p
}

// Close closes each of the session's connections as soon as it is unused.
func (s *Session) Close() {
	logins := s.logins
	s.logins = nil
	s.closed = true
	for _, l := range logins {
		l.pool.closePrivate()
	}
}

func (p *Pool) newPrivatePool() *Pool {
	private := newPool(p.balancer, p.Server, p.target)
	private.shared = p
	private.isPrivate = true
	private.closed = p.closed
	if p.private == nil {
		p.private = map[*Pool]struct{}{}
	}
	p.private[private] = struct{}{}
	return private
}

func (p *Pool) closePrivate() {
	delete(p.shared.private, p)
	p.close()
}
