package forward

import (
	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// Trying begins an attempt.
func (s *fromServer) Trying(server *upstream.Server) bool {
	c := (*call)(s)
	c.attemptLife.End()
	r := c.request.Record
	r.Attempts = append(r.Attempts, record.Attempt{Server: server.Name, Began: c.local.loop.Now()})
	c.attempt = &r.Attempts[len(r.Attempts)-1]
	c.connectTimer.Set(c.to.timeouts.Connect)
	return true
}

func (c *call) connectTimedOut() {
	c.claim.Deny(message.Fault{Cause: message.ConnectTimeout, Unprocessed: true})
}

func (s *fromServer) Denied(fault message.Fault) { (*call)(s).attempt.Cause = fault.Cause }

func (s *fromServer) Exhausted(fault message.Fault) { (*call)(s).fail(fault) }

// Granted sends the request, as far as it has come.
func (s *fromServer) Granted(connection conn.Client, reused bool) {
	c := (*call)(s)
	c.connectTimer.Stop()
	c.attempt.Connected = c.local.loop.Now()
	c.reused = reused
	if c.hostless {
		c.claim.Head.Authority = c.claim.Server().Authority
	}
	server := connection.Open(s)
	c.server = server

	hasBody, hasTrailers := c.kept.body.Len() > 0, len(c.kept.trailers) > 0
	watch := c.attemptLife.Watch()
	server.Head(c.claim.Head, c.requestEnded && !hasBody && !hasTrailers)
	more := true
	if watch.Alive() && hasBody {
		more = server.Data(c.kept.body.Bytes(), c.requestEnded && !hasTrailers)
	}
	if watch.Alive() && hasTrailers {
		server.Trailers(c.kept.trailers)
	}
	if !watch.Alive() {
		return
	}
	if c.outgrowsReplay(c.kept.body.Len()) {
		c.dropKeptRequest()
	}
	if more && c.waited { // the client may have been paused, and the wait for the response starts now
		c.downstream.Resume()
	}
}

// dropServer gives up on the present attempt.
func (c *call) dropServer(fault message.Fault) {
	server := c.server
	c.server = nil
	if server != nil {
		server.Reset(fault)
	}
}
