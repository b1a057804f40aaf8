package relay_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const submit, login, notSent, unknown = 2, 1, 0xFE, 0xFF

var plain = frametest.Default

// verdict is a status that only one payload earns, so that a reply shows whose it is.
func verdict(payload string) (status uint32) {
	for _, b := range []byte(payload[max(len(payload)-32, 0):]) {
		status = status*31 + uint32(b)
	}
	return status % 3
}

// judge serves with verdict, and notes each request in seen before it answers.
func judge(d *frametest.Dialect, seen *sync.Map, count *atomic.Int64) func(*frametest.Conn) {
	return func(c *frametest.Conn) {
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			if _, again := seen.LoadOrStore(m.Payload, true); again {
				seen.Store("twice", m.Payload)
			}
			count.Add(1)
			reply := d.Answer(m)
			reply.Status = verdict(m.Payload)
			c.Send(reply)
		}
	}
}

// pipeline sends ids from 1 to n without waiting, ends its output, and returns the replies by id.
func pipeline(t *testing.T, d *frametest.Dialect, c *frametest.Conn, name string, n int) map[uint32]frametest.Message {
	go func() {
		for id := 1; id <= n; id++ {
			c.Submit(uint32(id), fmt.Sprint(name, id))
		}
		c.CloseWrite()
	}()
	replies := map[uint32]frametest.Message{}
	for m, err := c.Receive(); err == nil; m, err = c.Receive() {
		if d.Ordered {
			m.ID = uint32(len(replies) + 1)
		}
		if _, again := replies[m.ID]; again || m.ID < 1 || m.ID > uint32(n) || m.Command != d.ReplyTo(d.Submit) {
			t.Errorf("client %s: unasked reply %+v", name, m)
		}
		replies[m.ID] = m
	}
	if len(replies) != n {
		t.Errorf("client %s got %d replies of %d", name, len(replies), n)
	}
	return replies
}

func TestKilledBackendsLeaveEachRequestOneTrueReply(t *testing.T) {
	const clients, each = 4, 2500
	for _, d := range frametest.All {
		t.Run(d.Name, func(t *testing.T) {
			t.Parallel()
			var seen sync.Map
			var served, lost, passed atomic.Int64
			var dying atomic.Int64
			mortal := d.Serve(t, func(c *frametest.Conn) { // dies again and again, with requests unanswered
				for range 100 {
					m, err := c.Receive()
					if err != nil {
						return
					}
					if _, again := seen.LoadOrStore(m.Payload, true); again {
						seen.Store("twice", m.Payload)
					}
					if reply := d.Answer(m); dying.Add(1)%100 < 90 || d.Ordered {
						reply.Status = verdict(m.Payload)
						c.Send(reply)
					}
				}
			})
			doomed, sound := d.Serve(t, judge(d, &seen, &served)), d.Serve(t, judge(d, &seen, &served))
			g := setup{dialect: d, servers: []string{mortal.Address, doomed.Address, sound.Address}, upstream: "balance: round_robin, ejection: {off: true}, stall_timeout: 1s"}.start(t)
			var all sync.WaitGroup
			for i := range clients {
				c, name := d.Dial(t, g.address), fmt.Sprint("client", i, "-")
				all.Go(func() {
					for id, m := range pipeline(t, d, c, name, each) {
						payload := fmt.Sprint(name, id)
						_, arrived := seen.Load(payload)
						switch {
						case m.Status == unknown, m.Status == notSent && !arrived:
							lost.Add(1)
						case !arrived || m.Status != verdict(payload) || d.Payloads && m.Payload != payload:
							t.Errorf("%s got %+v, and reached a backend: %v", payload, m, arrived)
						default:
							passed.Add(1)
						}
					}
				})
			}
			testenv.Eventually(t, "the load is under way", func() bool { return served.Load() > 500 })
			doomed.Kill()
			all.Wait()
			if payload, twice := seen.Load("twice"); twice {
				t.Errorf("%v was sent twice", payload)
			}
			if lost.Load() == 0 || passed.Load() < clients*each/4 {
				t.Errorf("%d requests were lost and %d answered; want some of each", lost.Load(), passed.Load())
			}
		})
	}
}

// A server that does not read leaves most of its requests in the gateway when its connection breaks.
func TestRequestsThatNeverLeftGoToAnotherConnection(t *testing.T) {
	const clients, each = 10, 3
	for name, alone := range map[string]bool{"of another server": false, "of the same server": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seen sync.Map
			var served, connections, passed atomic.Int64
			deaf := plain.Serve(t, func(c *frametest.Conn) {
				if connections.Add(1) == 1 {
					<-t.Context().Done()
				}
				judge(plain, &seen, &served)(c)
			})
			servers, breakLink := []string{deaf.Address}, deaf.Cut
			if !alone {
				servers, breakLink = append(servers, plain.Serve(t, judge(plain, &seen, &served)).Address), deaf.Kill
			}
			g := setup{servers: servers, upstream: "balance: round_robin, stall_timeout: 1m"}.start(t)
			var all sync.WaitGroup
			for i := range clients {
				c, name := plain.Dial(t, g.address), fmt.Sprint(i, strings.Repeat("x", 1e6))
				all.Go(func() {
					for id, m := range pipeline(t, plain, c, name, each) {
						if _, arrived := seen.Load(fmt.Sprint(name, id)); arrived && m.Status == verdict(fmt.Sprint(name, id)) {
							passed.Add(1)
						} else if arrived || m.Status != unknown {
							t.Errorf("request %d of client %d got %#x, and was served: %v", id, i, m.Status, arrived)
						}
					}
				})
			}
			testenv.Eventually(t, "every request is read", func() bool {
				return g.metric(t, `frame_requests_total{listener="in"}`) == fmt.Sprint(clients*each) && connections.Load() > 0
			})
			breakLink()
			all.Wait()
			if _, twice := seen.Load("twice"); twice || passed.Load() <= clients*each/2 {
				t.Errorf("%d requests were served; one of them twice: %v", passed.Load(), twice)
			}
		})
	}
}

func TestOneClientIsSpreadOverSharedConnections(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	var counts [2]atomic.Int64
	a, b := plain.Serve(t, judge(plain, &seen, &counts[0])), plain.Serve(t, judge(plain, &seen, &counts[1]))
	g := setup{servers: []string{a.Address, testenv.FreeAddress(t), b.Address}, upstream: "balance: round_robin"}.start(t)
	for _, name := range []string{"a", "b", "c"} {
		for id, m := range pipeline(t, plain, plain.Dial(t, g.address), name, 200) {
			if m.Status != verdict(fmt.Sprint(name, id)) {
				t.Fatalf("%s%d got %+v", name, id, m)
			}
		}
		if counts[0].Swap(0) < 90 || counts[1].Swap(0) < 90 {
			t.Errorf("client %s was not spread evenly", name)
		}
	}
	if a.Accepted.Load() != 1 || b.Accepted.Load() != 1 {
		t.Errorf("the backends got %d and %d connections, want one each", a.Accepted.Load(), b.Accepted.Load())
	}
	for _, series := range []string{"frame_requests_total", "frame_replies_total", "frame_request_duration_seconds_count"} {
		if got := g.metric(t, series+`{listener="in"}`); got != "600" {
			t.Errorf("%s is %q, want 600", series, got)
		}
	}
}

func TestNoServerMeansNotSent(t *testing.T) {
	t.Parallel()
	g := setup{servers: []string{testenv.FreeAddress(t)}}.start(t)
	for _, m := range pipeline(t, plain, plain.Dial(t, g.address), "a", 2000) {
		if m.Status != notSent {
			t.Fatalf("got %+v", m)
		}
	}
}

func TestRepliesThatAreHeldBackAreCollected(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, frametest.Hoard)
	g := setup{servers: []string{backend.Address}, listener: "auth: none", upstream: "stall_timeout: 200ms, credential: x"}.start(t)
	c := plain.Dial(t, g.address)
	for id := range uint32(3) {
		c.Submit(id, "alone")
		c.Expect(t, submit, id, 0)
	}
	for _, m := range pipeline(t, plain, c, "a", 1000) {
		if m.Status != 0 {
			t.Fatalf("got %+v", m)
		}
	}
}

func TestSlowServerThatHangsUpIsHalfClosedOnlyOnce(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, func(c *frametest.Conn) {
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			time.AfterFunc(2*time.Second, func() { c.Send(plain.Answer(m)) })
		}
	})
	c := plain.Dial(t, setup{servers: []string{backend.Address}, upstream: "stall_timeout: 1s"}.start(t).address)
	c.Submit(1, "")
	c.Expect(t, submit, 1, unknown)
	c.Submit(2, "")
	c.Expect(t, submit, 2, 0)
}

func TestLateReplyIsDropped(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, func(c *frametest.Conn) {
		var late []frametest.Message
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			late = append(late, plain.Answer(m))
			if m.Payload != "slow" {
				c.Send(late...)
				late = nil
			}
		}
	})
	c := plain.Dial(t, setup{servers: []string{backend.Address}, upstream: "timeouts: {response: 500ms}"}.start(t).address)
	c.Submit(1, "slow")
	c.Expect(t, submit, 1, unknown)
	c.Submit(2, "")
	c.Expect(t, submit, 2, 0)
	c.CloseWrite()
	c.ExpectEnd(t)
}

func TestBadRepliesAreNeverSuccesses(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(frametest.Message) []byte{
		"another id":      func(m frametest.Message) []byte { m.ID += 4; return plain.Encode(m) },
		"another command": func(m frametest.Message) []byte { m.Command = 0x80; return plain.Encode(m) },
		"no result":       func(m frametest.Message) []byte { b := plain.Encode(m); b[3]--; return b[:13] },
		"HTTP":            func(frametest.Message) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n\r\n") },
	} {
		backend := plain.Serve(t, func(c *frametest.Conn) {
			for m, err := c.Receive(); err == nil; m, err = c.Receive() {
				_, _ = c.Write(spoil(plain.Answer(m)))
			}
		})
		g := setup{servers: []string{backend.Address}}.start(t)
		c := plain.Dial(t, g.address)
		c.Submit(7, name)
		c.Expect(t, submit, 7, unknown)
		if got := g.metric(t, `frame_errors_total{cause="bad_reply",listener="in"}`); got != "1" {
			t.Errorf("%s: counted %q", name, got)
		}
	}
}

func TestLogIns(t *testing.T) {
	t.Parallel()
	backend := plain.Serve(t, func(c *frametest.Conn) {
		m, _ := c.Receive()
		if m.Command != login || m.Payload != "inner" {
			c.Send(frametest.Message{Command: 0x80, ID: m.ID, Status: 9})
			return
		}
		c.Send(plain.Answer(m))
		frametest.Echo(c)
	})
	s := setup{servers: []string{backend.Address}, listener: "auth: {credentials: [one, two]}", upstream: "credential: inner"}
	g := s.start(t)
	logIn := func(credential string, status uint32) *frametest.Conn {
		c := plain.Dial(t, g.address)
		c.Submit(1, "early")
		c.Send(frametest.Message{Command: login, ID: 2, Payload: credential}, frametest.Message{Command: submit, ID: 3})
		c.Expect(t, submit, 1, notSent)
		c.Expect(t, login, 2, status)
		return c
	}
	logIn("inner", notSent).ExpectEnd(t)
	if backend.Accepted.Load() != 0 {
		t.Error("a stranger reached the backend")
	}
	c := logIn("two", 0)
	c.Expect(t, submit, 3, 0)

	s.upstream = "credential: wrong"
	g.reload(t, s)
	c.Submit(4, "")
	c.Expect(t, submit, 4, notSent)

	s.listener = "auth: {credentials: [one]}"
	g.reload(t, s)
	c.ExpectEnd(t)
}

func TestLinkMessagesStayOnTheirOwnConnection(t *testing.T) {
	t.Parallel()
	const enquire, unbind = 0x15, 6
	d := frametest.SMPP
	backend := d.Serve(t, func(c *frametest.Conn) {
		request, _ := c.Receive()
		c.Send(frametest.Message{Command: enquire, ID: request.ID})
		if m, _ := c.Receive(); m.Command == d.ReplyTo(enquire) && request.Command == d.Submit {
			c.Send(d.Answer(request))
		}
	})
	c := d.Dial(t, setup{dialect: d, servers: []string{backend.Address}}.start(t).address)
	c.Send(frametest.Message{Command: enquire, ID: 1}, frametest.Message{Command: d.Submit, ID: 2})
	c.Expect(t, enquire, 1, 0)
	c.Expect(t, d.Submit, 2, 0)
	c.Send(frametest.Message{Command: unbind, ID: 3})
	c.Expect(t, unbind, 3, 0)
	c.ExpectEnd(t)
}

func TestOtherBindsNeverReachTheSharedConnection(t *testing.T) {
	t.Parallel()
	const bindTransceiver = 9
	d := frametest.SMPP
	backend := d.Serve(t, frametest.Echo)
	c := d.Dial(t, setup{dialect: d, servers: []string{backend.Address}}.start(t).address)
	c.Send(frametest.Message{Command: bindTransceiver, ID: 1, Payload: "mine"})
	c.ExpectEnd(t)
	if backend.Accepted.Load() != 0 {
		t.Error("the bind was passed on")
	}
}

func TestClientThatNeverReadsHoldsUpNobody(t *testing.T) {
	t.Parallel()
	d := frametest.SMPP
	g := setup{dialect: d, servers: []string{d.Serve(t, frametest.Echo).Address}}.start(t)
	deaf := d.Dial(t, g.address)
	request := d.Encode(frametest.Message{Command: d.Submit, Payload: strings.Repeat("x", 60<<10)})
	for sent := 0; ; sent += len(request) {
		_ = deaf.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		if _, err := deaf.Write(request); err != nil {
			break
		}
		if sent > 200<<20 {
			t.Fatal("the gateway does not push back")
		}
	}
	c := d.Dial(t, g.address)
	c.Submit(1, "mine")
	if m := c.Expect(t, d.Submit, 1, 0); m.Payload != "mine" {
		t.Errorf("got %.80q", m.Payload)
	}
}

func TestReloadAndShutdownLoseNoReply(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	slow := plain.Serve(t, func(c *frametest.Conn) {
		m, _ := c.Receive()
		close(arrived)
		<-release
		c.Send(plain.Answer(m))
	})
	g := setup{servers: []string{slow.Address}}.start(t)
	c, idle := plain.Dial(t, g.address), plain.Dial(t, g.address)
	c.Submit(1, "")
	<-arrived
	if n := g.InFlight(); n != 1 {
		t.Errorf("%d requests are in flight, want 1", n)
	}
	g.reload(t, setup{servers: []string{plain.Serve(t, frametest.Echo).Address}})
	c.Submit(2, "")
	c.Expect(t, submit, 2, 0)

	cut := make(chan int)
	go func() { cut <- g.Shutdown(context.Background()) }()
	idle.ExpectEnd(t)
	c.Submit(3, "")
	c.Expect(t, submit, 3, notSent)
	close(release)
	c.Expect(t, submit, 1, 0)
	c.ExpectEnd(t)
	_, _ = c.Close(), idle.Close()
	if n := <-cut; n != 0 {
		t.Errorf("%d connections were cut", n)
	}
}

func TestTLSOnBothSides(t *testing.T) {
	t.Parallel()
	cert := testenv.NewCertificate(t, "127.0.0.1")
	backend, err := frame.Listen("127.0.0.1:0", func(*frame.Request) frame.Reply { return frame.Reply{Status: 7} },
		&frame.ServerOptions{TLS: &tls.Config{Certificates: []tls.Certificate{cert.Certificate}, NextProtos: []string{"own"}}})
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	g := setup{
		scheme: "frames", servers: []string{backend.Addr().String()}, upstream: "tls: {ca: '" + cert.CertFile + "'}",
		listener: "tls: {cert: '" + cert.CertFile + "', key: '" + cert.KeyFile + "'}",
	}.start(t)
	secure, err := tls.Dial("tcp", g.address, &tls.Config{RootCAs: cert.Roots})
	if err != nil {
		t.Fatal(err)
	}
	defer secure.Close()
	for _, m := range pipeline(t, plain, plain.Over(secure), "a", 500) {
		if m.Status != 7 {
			t.Fatalf("got %+v", m)
		}
	}
}
