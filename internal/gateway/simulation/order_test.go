package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// These tests pin orders of events that seeds meet too seldom.

// cannedServer says the same to every connection, as soon as it is asked anything, and reads no more.
func cannedServer(reply string) func(*world) {
	return func(w *world) {
		s := &server{address: w.addAddress("http")}
		w.servers = append(w.servers, s)
		if _, err := w.Group.Listen(s.address.String(), func(c *loop.Conn) { c.Handle(&canned{tape{sock: c, ended: func(bool) {}}, reply}) }); err != nil {
			w.t.Fatal(err)
		}
	}
}

type canned struct {
	tape
	reply string
}

func (c *canned) OnData([]byte) int {
	c.sock.Write([]byte(c.reply))
	c.sock.Pause()
	return 0
}

func TestServerThatDrainsANewConnectionFailsNobody(t *testing.T) {
	w := timedWorld(t, "h2c", oneServer("h2c"))
	w.servers[0].current.Drain()
	c := w.newCall("h2c", 10, 10)
	w.startClient(conn.HTTP1, 0, c)
	for w.servers[0].current.Accepted == 0 {
		w.Run(time.Microsecond)
	}
	w.servers[0].renew()
	w.finish(time.Minute)
	if !c.succeeded() {
		t.Errorf("status %d %s", c.status, c.proxyStatus)
	}
}

// The read that ends the reply also fills the client's queue, and the upload is still going on.
func TestCrashBehindAnEarlyReplyIsNoticed(t *testing.T) {
	chunk := "10000\r\n" + strings.Repeat("x", 64<<10) + "\r\n"
	w := timedWorld(t, "http", cannedServer("HTTP/1.1 200 OK\r\nx-call: 0\r\nTransfer-Encoding: chunked\r\n\r\n"+chunk+"0\r\n\r\n"))
	c := w.newCall("http", 1<<20, 0)
	c.method, c.reply.content, c.reply.readRest = "POST", []byte(strings.Repeat("x", 64<<10)), 100*time.Millisecond
	c.request.piece = 4 << 10
	w.startClient(conn.HTTP2, 0, c)
	w.after(time.Second, func() { w.Crash(w.servers[0].address) })
	w.finish(time.Minute)
	checkTime(t, c.end.Sub(c.began), time.Second)
	if !c.succeeded() {
		t.Errorf("status %d, whole %v", c.status, c.whole)
	}
}

func TestEndlessInterimRepliesAreCut(t *testing.T) {
	hint := "HTTP/1.1 103 Early Hints\r\nx-call: 0\r\nLink: " + strings.Repeat("x", 8<<10) + "\r\n\r\n"
	w := timedWorld(t, "http", cannedServer(strings.Repeat(hint, 200)))
	c := w.newCall("http", 0, 0)
	w.startPipeliner(saysClose, c)
	w.finish(time.Minute)
	if c.status != 502 {
		t.Errorf("status %d", c.status)
	}
}
