package proxy

import (
	"github.com/fullbore-go/fullbore/internal/upstream"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// followLogin keeps a client that logs in a connection, by NTLM or Negotiate, on connections of its
// own. It returns the server that the client is logged in at, or nil to balance as usual.
func (x *exchange) followLogin() *upstream.Pool {
	session, _ := x.peer.Session.(*upstream.Session)
	if session != nil {
		for i := range x.plan.targets { // a split must not move it either
			target := &x.plan.targets[i]
			if pool := session.Server(x.balancers[target.place], x.address); pool != nil {
				x.claim.Session, x.claim.Client = session, x.address
				x.target = target
				return pool
			}
		}
	}
	if message.LogsInConnection(x.head.Fields) {
		if session == nil {
			session = new(upstream.Session)
			x.peer.Session = session
		}
		x.claim.Session, x.claim.Client = session, x.address
	}
	return nil
}
