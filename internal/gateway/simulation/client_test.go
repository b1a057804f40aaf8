package simulation

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func (c *call) target() string { return "/" + c.route.name + "/" + strconv.Itoa(c.id) }

func (c *call) head() *message.Head {
	h := &message.Head{Method: []byte(c.method), Authority: []byte("gateway"), Target: []byte(c.target())}
	for _, name := range slices.Sorted(maps.Keys(c.header)) {
		h.Fields = append(h.Fields, message.NewField(name, c.header[name]))
	}
	if c.expects {
		h.Fields = append(h.Fields, message.NewField("expect", "100-continue"))
	}
	return h
}

// A client makes its calls in order, as many at once as its connection has room for, and connects
// again when it must.
type client struct {
	*world
	target     conn.Target
	queue      []*call
	think      time.Duration // between calls
	connection conn.Client
	dialing    bool
	timer      loop.Timer
}

func (w *world) startClient(protocol conn.Protocol, think time.Duration, calls ...*call) {
	c := &client{world: w, queue: calls, think: think}
	c.target = conn.Target{Address: loop.Address{TCP: gatewayAddress}, Protocol: protocol}
	c.timer.Init(w.Loop, c.next)
	c.timer.Set(0)
}

func (c *client) Vacant(connection conn.Client) {
	c.connection, c.dialing = connection, false
	c.timer.Set(c.think)
}

func (c *client) Gone(conn.Client, message.Fault) {
	c.connection, c.dialing = nil, false
	c.timer.Set(c.think)
}

func (c *client) next() {
	switch {
	case len(c.queue) == 0:
		if c.connection != nil {
			c.connection.Retire()
		}
	case c.connection == nil && !c.dialing:
		c.dialing = true
		c.local.Dial(&c.target, time.Minute, c)
	case c.connection != nil && c.connection.Room() > 0:
		c.timer.Set(c.think)
		call := c.queue[0]
		c.queue = c.queue[1:]
		c.ask(call)
	}
}

// A question is a client's end of a call.
type question struct {
	party
	waits   bool   // for 100 Continue
	encoded []byte // the body so far, if it is compressed
}

func (c *client) ask(call *call) {
	c.note("call %d begins in protocol %d", call.id, c.target.Protocol)
	call.began = c.Loop.Now()
	q := &question{}
	q.init(c.world, call, &call.request, &call.reply)
	q.onEnd = func() { call.whole = true }
	q.onOver = func() {
		if call.encoding != "" {
			c.checkEncoded(call, q.encoded)
		}
		c.conclude(call)
	}
	q.other = c.connection.Open(q)
	q.resetAfter(call.giveUp, message.ClientGone)
	if q.sendHead(call.head()) {
		q.waits = call.expects
		if !q.waits {
			q.sender.Set(q.out.pause)
		}
	}
}

func (q *question) Head(h *message.Head, end bool) {
	if !q.expect("Head") {
		return
	}
	if q.waits && h.Status != 103 {
		q.waits = false
		q.sender.Set(0)
	}
	if !q.checkReply(q.call, h.Status, func(name string) string { return fieldValue(h.Fields, name) }) {
		q.in = nil
	}
	if q.call.encoding != "" {
		q.collect = func(piece []byte) { q.encoded = append(q.encoded, piece...) }
	}
	if end {
		q.Data(nil, true)
	}
}

// checkReply notes a reply's head, and reports whether it is a backend's and not the gateway's own.
func (w *world) checkReply(c *call, status int, header func(name string) string) bool {
	if c.status >= 200 {
		w.failf("call %d got a %d after its %d", c.id, status, c.status)
	}
	c.status = status
	c.proxyStatus = header("proxy-status")
	if c.proxyStatus != "" {
		return false
	}
	if c.forbidden {
		w.failf("call %d got a %d without credentials", c.id, status)
	}
	labelled := c.route.backend != fixedBackend && (c.route.backend != handlerBackend && !c.route.buffered || status != 100)
	if label := header(callField); labelled && label != strconv.Itoa(c.id) {
		w.failf("call %d got a %d that is for call %q", c.id, status, label)
	}
	if status >= 200 {
		w.checkPolicyHeaders(c, header)
	}
	return true
}
