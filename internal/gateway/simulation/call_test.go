package simulation

import (
	"bytes"
	"math/rand/v2"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// noise is what every body is cut from, each at a place of its own.
var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// A body is the content of one message, and how its sender and reader treat it.
type body struct {
	content  []byte
	declared bool // its length is in the head
	trailers bool
	piece    int           // the most that is sent at once; 0 for all
	pause    time.Duration // between pieces
	stopAt   int           // the sender falls silent after so many bytes; 0 for never
	readRest time.Duration // the reader rests so long after each piece
}

// A call is one request and its reply: what is meant to happen, and what did.
type call struct {
	id             int
	route          *route
	method         string
	header         map[string]string
	request, reply body

	forbidden bool // its credentials are wrong
	tunnel    bool
	expects   bool          // the client waits for 100 Continue
	hints     bool          // the server sends a 103 first
	early     bool          // the server replies without waiting for the request's end
	declines  bool          // and then wants no more of it
	flaky     bool          // the first reply is a 503
	delay     time.Duration // before the reply
	never     bool          // there is no reply
	giveUp    time.Duration // the client resets after this; 0 for never
	breakOff  time.Duration // the server does

	processed   int // how often a server saw it
	serving     int // by how many just now
	status      int
	proxyStatus string
	whole       bool   // the reply arrived, and ended as a whole one does
	encoding    string // of the reply
	copied      bool   // the mirror got all of the request
	skipped     bool   // the gateway closed its pipeline behind an earlier reply
	over        bool
	began, end  loop.Time
}

func (c *call) idempotent() bool { return c.method != "POST" }

func (c *call) succeeded() bool { return c.whole && (c.status == 200 || c.status == 101) }

// newCall enters a plain GET in the ledger.
func (w *world) newCall(upstream string, requestSize, replySize int) *call {
	c := &call{id: len(w.calls), route: &route{name: upstream}, method: "GET"}
	c.request.content, c.reply.content = noise[c.id*2003:][:requestSize], noise[c.id*2003+1001:][:replySize]
	w.calls = append(w.calls, c)
	return c
}

// process notes that a server has a request, and could have acted on it.
func (w *world) process(c *call) {
	w.note("call %d reaches a server", c.id)
	c.processed++
	if c.forbidden {
		w.failf("call %d got past its guard", c.id)
	}
	if c.processed > 1 && !c.idempotent() {
		w.failf("call %d, a %s, was processed twice", c.id, c.method)
	}
}

// checkPiece holds that p is what comes after the first at bytes of a body, and with end all the rest.
func (w *world) checkPiece(c *call, b *body, at int, p []byte, end bool) {
	switch rest := b.content[min(at, len(b.content)):]; {
	case !bytes.HasPrefix(rest, p):
		w.failf("call %d got %d bytes at offset %d that are not its own", c.id, len(p), at)
	case end && len(p) != len(rest):
		w.failf("call %d got a body of %d bytes that looks whole, but %d were sent", c.id, at+len(p), len(b.content))
	}
}

// conclude notes that a client has its outcome.
func (w *world) conclude(c *call) {
	c.over, c.end = true, w.Loop.Now()
	w.note("call %d is over: status %d %s, whole %v", c.id, c.status, c.proxyStatus, c.whole)
}
