package relay_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestTunnelPassesBytesAndHalfCloses(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, func(c *frametest.Conn) { // speaks first, and again only after the client's end
		_, _ = io.WriteString(c, "hello")
		all, _ := io.ReadAll(c)
		_, _ = c.Write(all)
	})
	g := setup{protocol: "tcp", servers: []string{testenv.FreeAddress(t), backend.Address}}.start(t)
	for _, size := range []int{0, 1, 100, 8 << 20} {
		sent := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		c := plain.Dial(t, g.address)
		if _, err := io.ReadFull(c, make([]byte, len("hello"))); err != nil {
			t.Fatal(err)
		}
		_, _ = c.Write(sent)
		c.CloseWrite()
		if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("sent %d bytes; got %d others, and %v", size, len(got), err)
		}
	}
	testenv.Eventually(t, "both sides are closed", func() bool {
		return g.metric(t, `client_connections{listener="in"}`) == "0" && g.metric(t, `upstream_connections{upstream="u"}`) == "0"
	})
}

func TestServerOfATunnelIsShownAsUp(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, func(c *frametest.Conn) { _, _ = io.WriteString(c, "hello") })
	g := setup{protocol: "tcp", servers: []string{backend.Address}}.start(t)
	if _, err := io.ReadAll(plain.Dial(t, g.address)); err != nil {
		t.Fatal(err)
	}
	if page := g.adminPage(t, "/"); !strings.Contains(page, ">up<") {
		t.Errorf("the status page is %s", page)
	}
}

func TestTunnelPassesAResetAfterTheLastWords(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, func(c *frametest.Conn) {
		_, _ = c.Read(make([]byte, 1))
		_, _ = io.WriteString(c, "sorry")
		_ = c.Conn.(*net.TCPConn).SetLinger(0)
	})
	c := plain.Dial(t, setup{protocol: "tcp", servers: []string{backend.Address}}.start(t).address)
	_, _ = io.WriteString(c, "x")
	if got, err := io.ReadAll(c); string(got) != "sorry" || err == nil {
		t.Errorf("got %q, %v; want the words and then an error", got, err)
	}
}

func TestTunnelEndsWhenIdleOrOverTheLimit(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, frametest.Echo)
	g := setup{protocol: "tcp", servers: []string{backend.Address}, upstream: "max_requests: 1, timeouts: {stream_idle: 2s}"}.start(t)
	first := plain.Dial(t, g.address)
	first.Submit(1, "")
	first.Expect(t, submit, 1, 0)
	if second, err := net.Dial("tcp", g.address); err == nil { // the reset may overtake the dial
		plain.Over(second).ExpectEnd(t)
		_ = second.Close()
	}
	first.ExpectEnd(t)
	for _, cause := range []string{"local_limit", "stream_idle_timeout"} {
		if got := g.metric(t, `client_errors_total{cause="`+cause+`",listener="in"}`); got != "1" {
			t.Errorf("%s was counted %q times", cause, got)
		}
	}
}
