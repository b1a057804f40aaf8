package simulation

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

const mirrorName = "mirror"

// A mirrorHealth is how the mirror treats its copies. It is drawn in any weather, since no call may depend on it.
type mirrorHealth int

const (
	mirrorAnswers mirrorHealth = iota
	mirrorReadsSlowly
	mirrorAnswersAtOnce
	mirrorAnswersHugely
	mirrorHangs
	mirrorBreaksOff
	mirrorIsDown
	mirrorHealths
)

// A mirror is the server that takes the copies of requests.
type mirror struct {
	*world
	health mirrorHealth
}

func (s scenario) drawMirror() {
	m := &mirror{s.world, mirrorHealth(s.Rand.IntN(int(mirrorHealths)))}
	address := netip.MustParseAddrPort("127.0.2.1:1")
	url := oneOf(s.world, schemes...) + "://" + address.String()
	s.config.Upstreams[mirrorName] = config.Upstream{Servers: []config.Server{{URL: url}}}
	s.note("mirror %s: health %d", url, m.health)
	s.mirrorTakesAll = m.health <= mirrorReadsSlowly
	if m.health == mirrorIsDown {
		return
	}
	connections := &conn.Server{Local: s.local, Handler: m, Timeouts: conn.ServerTimeouts{Head: time.Hour, Idle: time.Minute}}
	port, err := s.Group.Listen(address.String(), func(c *loop.Conn) { connections.Serve(c) })
	if err != nil {
		s.t.Fatal(err)
	}
	s.servers = append(s.servers, &server{port: port})
}

func (m *mirror) Open(gateway conn.Stream, _ *conn.Peer) conn.Stream {
	return &copyTaker{party: party{world: m.world, other: gateway}, health: m.health}
}

func (m *mirror) Refused(cause message.Cause) { m.note("the mirror refuses: %v", cause) }

// A copyTaker is the mirror's end of a call. Its party holds that a cut copy does not look whole.
type copyTaker struct {
	party
	health mirrorHealth
}

func (t *copyTaker) Head(h *message.Head, end bool) {
	id, _ := strconv.Atoi(fieldValue(h.Fields, callField))
	c := t.calls[id]
	if c.forbidden || c.tunnel || !c.route.mirrored {
		t.failf("call %d must not be mirrored", id)
	}
	t.checkRequest(c, string(h.Method), string(h.Authority), string(h.Target), func(name string) string { return fieldValue(h.Fields, name) })
	request, reply := body{content: c.request.content}, body{content: noise[:10]}
	t.init(t.world, c, &reply, &request)
	t.onOver = func() {}
	t.onEnd = func() {
		c.copied = true
		t.after(time.Millisecond, t.reply)
	}
	switch t.health {
	case mirrorReadsSlowly:
		request.readRest = time.Millisecond
	case mirrorAnswersAtOnce:
		t.onEnd = func() {}
		t.after(0, t.reply)
	case mirrorAnswersHugely:
		reply.content = noise[:min(len(noise), 300*max(t.Faults.Window, 1000))]
	case mirrorHangs:
		t.onEnd = func() {}
		request.readRest = time.Minute
		t.resetAfter(3*time.Minute, message.Internal)
	case mirrorBreaksOff:
		t.resetAfter(t.upTo(5*time.Millisecond), message.Internal)
	default:
	}
	if end {
		t.Data(nil, true)
	}
}

func (t *copyTaker) reply() {
	if !t.over && t.sendHead(&message.Head{Status: 200}) {
		t.sender.Set(0)
	}
}

// needsCopy reports whether a healthy mirror must have had the whole call, when nothing goes wrong.
func (c *call) needsCopy() bool {
	return c.route.mirrored && c.succeeded() && !c.tunnel && (!c.early || c.route.buffered)
}
