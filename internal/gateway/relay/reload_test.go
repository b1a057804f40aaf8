package relay_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func serverTLS(t *testing.T) string {
	c := testenv.NewCertificate(t, "127.0.0.1")
	return fmt.Sprintf("tls: {cert: %q, key: %q}", c.CertFile, c.KeyFile)
}

func TestTurningTLSOnDrainsFrameClients(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	servers := []string{plain.Serve(t, func(c *frametest.Conn) {
		m, _ := c.Receive()
		close(arrived)
		<-release
		c.Send(plain.Answer(m))
	}).Address}
	g := setup{servers: servers}.start(t)
	busy, idle := plain.Dial(t, g.address), plain.Dial(t, g.address)
	busy.Submit(1, "")
	<-arrived
	testenv.Eventually(t, "both are accepted", func() bool { return g.metric(t, `frame_connections{listener="in"}`) == "2" })

	g.reload(t, setup{servers: servers, listener: serverTLS(t)})
	idle.ExpectEnd(t)
	busy.Submit(2, "")
	busy.Expect(t, submit, 2, notSent)
	close(release)
	busy.Expect(t, submit, 1, 0)
	busy.ExpectEnd(t)
}

func TestTurningTLSOnCutsTunnels(t *testing.T) {
	t.Parallel()
	s := setup{protocol: "tcp", servers: []string{plain.Serve(t, frametest.Echo).Address}}
	g := s.start(t)
	c := plain.Dial(t, g.address)
	c.Submit(1, "")
	c.Expect(t, submit, 1, 0)
	g.reload(t, setup{protocol: "tcp", servers: []string{plain.Serve(t, frametest.Hoard).Address}})
	c.Submit(2, "")
	c.Expect(t, submit, 2, 0)

	s.listener = serverTLS(t)
	g.reload(t, s)
	c.Submit(3, "")
	if m, err := c.Receive(); err == nil {
		t.Errorf("the tunnel still answers: %+v", m)
	}
}

func TestOpenFrameClientsGetTheNewSizeLimit(t *testing.T) {
	t.Parallel()
	s, payload := setup{servers: []string{plain.Serve(t, frametest.Echo).Address}}, strings.Repeat("x", 200)
	g := s.start(t)
	c := plain.Dial(t, g.address)
	c.Submit(1, payload)
	c.Expect(t, submit, 1, 0)
	s.listener = "max_frame_size: 100"
	g.reload(t, s)
	c.Submit(2, "small")
	c.Expect(t, submit, 2, 0)
	c.Submit(3, payload)
	c.ExpectEnd(t)
}
