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
	if c.attempt != nil {
		c.request.Stopwatch.Lap()
	}
	c.attempt = c.request.Record.BeginAttempt(server.Name, c.claim.Stats(), c.local.loop.Now())
	if trace := c.request.Trace; trace != nil {
		trace.BeginAttempt(c.claim.Head, c.request.Record, server.UsesTLS())
	}
	c.connectTimer.Set(c.to.timeouts.Connect)
	return true
}

// Waiting begins the wait for a connection.
func (s *fromServer) Waiting(dials bool) {
	s.request.Stopwatch.Lap()
	s.request.Connecting = true
	s.request.ConnectPhase = connectPhase(dials)
}

func connectPhase(ownConnection bool) record.Phase {
	if ownConnection {
		return record.PhaseConnect
	}
	return record.PhaseQueue
}

func (c *call) endWait() {
	c.request.Stopwatch.Lap()
	c.request.Connecting = false
}

// noteFault keeps the first thing that went wrong in the present attempt.
func (c *call) noteFault(fault message.Fault) {
	if a := c.attempt; a != nil && a.Cause == message.Finished && !c.responseEnded {
		a.Cause = fault.Cause
		a.Err = fault.Err
		a.Sending = !c.requestEnded && !c.grpc
	}
}

func (c *call) connectTimedOut() {
	c.claim.Deny(message.Fault{Cause: message.ConnectTimeout, Unprocessed: true})
}

func (s *fromServer) Denied(fault message.Fault) {
	c := (*call)(s)
	c.endWait()
	c.noteFault(fault)
}

func (s *fromServer) Exhausted(fault message.Fault) {
	s.attempt = nil // the last one has its own outcome
	(*call)(s).fail(fault)
}

// Granted sends the request, as far as it has come.
func (s *fromServer) Granted(connection conn.Client, reused bool) {
	c := (*call)(s)
	c.connectTimer.Stop()
	if c.request.Connecting { // whichever request a connection was dialed for, the first to use it has opened it
		c.request.ConnectPhase = connectPhase(!reused)
		c.endWait()
	}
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
