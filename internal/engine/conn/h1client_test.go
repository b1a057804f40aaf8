package conn

import (
	"log/slog"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/testkit/sim"
)

// An h1Owner keeps the connections to one server.
type h1Owner struct {
	traits Traits
	latest Client
	gone   int
}

func (o *h1Owner) Vacant(c Client)            { o.latest = c }
func (o *h1Owner) Gone(Client, message.Fault) { o.gone++ }
func (o *h1Owner) Traits() *Traits            { return &o.traits }

// An h1Announcer answers each request with a Keep-Alive timeout of 4 s.
type h1Announcer struct {
	dialer
}

func (a *h1Announcer) OnOpen()       {}
func (a *h1Announcer) OnClose(error) {}

func (a *h1Announcer) OnData(p []byte) int {
	a.sock.Write([]byte("HTTP/1.1 204 No Content\r\nKeep-Alive: timeout=4\r\n\r\n"))
	return len(p)
}

func TestH1ConnectionThatWasNeverUsedKeepsToTheServersKeepAlive(t *testing.T) {
	n := sim.New(1, slog.New(slog.DiscardHandler))
	defer n.Group.Stop()
	listener, _ := n.Group.Listen("127.0.0.1:80", func(sock *loop.Conn) { sock.Handle(&h1Announcer{dialer{sock: sock}}) })
	local, owner := NewLocal(n.Loop), new(h1Owner)
	target := &Target{Address: loop.Address{TCP: listener.Address()}}
	local.Dial(target, time.Minute, owner)
	n.Run(time.Millisecond)
	request := &message.Head{Method: []byte("GET"), Authority: []byte("test"), Target: []byte("/"), Length: message.UnknownLength}
	owner.latest.Open(headIgnorer{}).Head(request, true)
	n.Run(time.Millisecond)

	local.Dial(target, time.Minute, owner)
	n.Run(2 * time.Second)
	if owner.gone != 0 {
		t.Fatalf("%d connections were closed early", owner.gone)
	}
	n.Run(1500 * time.Millisecond)
	if owner.gone != 2 {
		t.Errorf("%d of 2 connections were closed before the server's timeout", owner.gone)
	}
}

type headIgnorer struct{ Stream }

func (headIgnorer) Head(*message.Head, bool) {}
