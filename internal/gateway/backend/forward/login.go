package forward

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// followLogin keeps a client that logs in a connection, by NTLM or Negotiate, on connections of its
// own, and on the server and the side of a split where it did so.
func (c *call) followLogin(destinations []destination) {
	r := c.request
	session, _ := r.Peer.Session.(*upstream.Session)
	if session != nil {
		for i := range destinations {
			c.loggedInAt = session.Server(destinations[i].balancer, r.Client)
			if c.loggedInAt != nil {
				c.to = &destinations[i]
				break
			}
		}
	}
	if c.loggedInAt == nil && !message.LogsInConnection(r.Head.Fields) {
		return
	}
	if session == nil {
		session = new(upstream.Session)
		r.Peer.Session = session
	}
	c.claim.Session, c.claim.Client = session, r.Client
}
