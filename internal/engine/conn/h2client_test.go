package conn

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func TestH2ClientObeysTheServersLimits(t *testing.T) {
	b := benchH2Client(t, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2}, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: 500})
	large := message.NewField("x", strings.Repeat("a", 500))
	b.heard(b.call("GET", true, large), "head_too_large")
	b.call("GET", true)
	p := b.call("POST", false)
	b.expect("HEADERS 1 GET end", "HEADERS 3 POST")
	if b.client.Room() != 0 || b.client.Active() != 2 {
		t.Fatalf("room %d with %d active", b.client.Room(), b.client.Active())
	}
	b.client = nil
	p.Trailers([]message.Field{large})
	b.heard(p, "head_too_large")
	b.expect("RST_STREAM 3 CANCEL")
	if b.client == nil || b.client.Room() != 1 {
		t.Fatal("the owner was not told of the room")
	}
}

func TestH2ClientHasNoRoomBehindAnUnreadUpload(t *testing.T) {
	b := benchH2Client(t)
	b.call("POST", false).Data(make([]byte, h2.DefaultWindow), false)
	b.run(time.Millisecond)
	if b.client.Room() != 0 {
		t.Fatal("there is room with the connection's window shut")
	}
	b.client = nil
	_ = b.WriteWindowUpdate(0, 1000)
	b.expect()
	if b.client == nil || b.client.Room() == 0 {
		t.Fatal("the owner was not told of the room")
	}
}

func TestH2ClientReplies(t *testing.T) {
	for name, c := range map[string]struct {
		method      string
		reply       func(b *h2Bench)
		want        string
		unprocessed bool
	}{
		"interim and trailers": {"GET", func(b *h2Bench) {
			b.headers(1, ":status=100", false)
			b.headers(1, ":status=200", false)
			b.headers(1, "x=y", true)
		}, "head 100, head 200, trailers", false},
		"HEAD with a length": {"HEAD", func(b *h2Bench) { b.headers(1, ":status=200|content-length=5", true) }, "head 200, end", false},
		"304 with a length":  {"GET", func(b *h2Bench) { b.headers(1, ":status=304|content-length=5", true) }, "head 304, end", false},
		"short body":         {"GET", func(b *h2Bench) { b.headers(1, ":status=200|content-length=5", true) }, "bad_reply", false},
		"DATA first":         {"GET", func(b *h2Bench) { _ = b.WriteData(1, true, nil) }, "bad_reply", false},
		"interim that ends":  {"GET", func(b *h2Bench) { b.headers(1, ":status=100", true) }, "bad_reply", false},
		"huge head":          {"GET", func(b *h2Bench) { b.headers(1, ":status=200|x="+strings.Repeat("a", 70000), true) }, "reply_head_too_large", false},
		"refused":            {"GET", func(b *h2Bench) { _ = b.WriteRSTStream(1, http2.ErrCodeRefusedStream) }, "stream_reset", true},
		"GOAWAY below":       {"GET", func(b *h2Bench) { _ = b.WriteGoAway(0, 0, nil) }, "connection_lost", true},
		"closed":             {"GET", func(b *h2Bench) { b.sock.Close() }, "connection_lost", false},
		"refused too late": {"GET", func(b *h2Bench) {
			b.headers(1, ":status=200", false)
			_ = b.WriteRSTStream(1, http2.ErrCodeRefusedStream)
		}, "head 200, stream_reset", false},
		"early reply": {"POST", func(b *h2Bench) {
			b.headers(1, ":status=413", true)
			_ = b.WriteRSTStream(1, http2.ErrCodeNo)
		}, "head 413, end, finished", false},
		"dies in the body": {"GET", func(b *h2Bench) {
			b.headers(1, ":status=200", false)
			b.run(time.Millisecond)
			b.sock.Abort()
		}, "head 200, reply_incomplete", false},
	} {
		t.Run(name, func(t *testing.T) {
			b := benchH2Client(t)
			p := b.call(c.method, c.method != "POST")
			b.run(time.Millisecond)
			c.reply(b)
			b.run(time.Millisecond)
			b.heard(p, c.want)
			if p.fault.Unprocessed != c.unprocessed || b.client.Active() != 0 {
				t.Errorf("fault %+v with %d active", p.fault, b.client.Active())
			}
		})
	}
}

func TestH2ClientFinishesBelowGoAway(t *testing.T) {
	b := benchH2Client(t)
	kept, dropped := b.call("GET", true), b.call("GET", true)
	_ = b.WriteGoAway(1, http2.ErrCodeNo, nil)
	b.run(time.Millisecond)
	if len(b.gone) != 1 || b.gone[0].Cause != message.Finished || !dropped.fault.Unprocessed || b.client.Room() != 0 {
		t.Fatalf("gone %v, fault %+v", b.gone, dropped.fault)
	}
	b.headers(1, ":status=200", true)
	b.expect("GOAWAY 0 NO_ERROR", "closed")
	b.heard(kept, "head 200, end")
}

func TestH2ClientRunsOutOfIDs(t *testing.T) {
	b := benchH2Client(t)
	b.client.(*h2Client).lastID = h2.MaxStreamID - 2
	b.call("GET", true)
	b.expect("HEADERS 2147483647 GET end")
	if b.client.Room() != 0 {
		t.Fatal("there is room beyond the last id")
	}
	b.headers(h2.MaxStreamID, ":status=200", true)
	b.expect("GOAWAY 0 NO_ERROR", "closed")
	if len(b.gone) != 1 {
		t.Errorf("gone %v", b.gone)
	}
}

func TestH2ClientMovesOnBeforeItsResetsLookLikeAFlood(t *testing.T) {
	b := benchH2Client(t)
	bystander := b.call("GET", true)
	resets := 0
	for ; b.client.Room() > 0 && resets < 1000; resets++ {
		b.call("GET", true).Reset(message.Fault{Cause: message.ClientGone})
	}
	b.run(time.Millisecond)
	b.headers(3, ":status=200|x=indexed", true) // it crossed the reset
	b.headers(1, ":status=200|x=indexed", true)
	b.run(time.Millisecond)
	b.heard(bystander, "head 200, end")
	if resets > 2*h2CancelBurst || len(b.gone) != 1 || b.gone[0].Cause != message.Finished {
		t.Errorf("gone %v after %d resets", b.gone, resets)
	}
}

func TestH2ClientStartsWindowsSmallInACrowd(t *testing.T) {
	b := benchH2Client(t)
	b.local.h2.open += h2ManyStreams
	b.skip = len(http2.ClientPreface)
	b.local.Dial(b.target, time.Second, b)
	b.expect("SETTINGS", "WINDOW_UPDATE 0")
	b.local.h2.open -= h2ManyStreams
	_ = b.WriteSettings()
	b.expect("SETTINGS")
	b.call("GET", true)
	b.headers(1, ":status=200", false)
	_ = b.WriteData(1, false, make([]byte, h2MinWindow/2))
	b.expect("HEADERS 1 GET end", "WINDOW_UPDATE 1")
	if b.window != h2MinWindow {
		t.Errorf("the server was told of windows of %d", b.window)
	}
}

func TestH2ClientPings(t *testing.T) {
	b := benchH2Client(t)
	b.expectIn(time.Hour)
	p := b.call("GET", true)
	b.expectIn(h2PingAfter+time.Second, "HEADERS 1 GET end", "PING")
	_ = b.WritePing(true, [8]byte{})
	b.expectIn(5 * time.Minute)
	b.expectIn(h2PingInterval-5*time.Minute+h2PingAfter, "PING")
	_ = b.WritePing(true, [8]byte{})
	b.headers(1, ":status=200", false)
	b.expectIn(h2PingAfter+time.Second, "PING")
	b.expectIn(h2PingTimeout, "closed")
	b.heard(p, "head 200, reply_incomplete")
}

func TestH2ClientGivesUpOnAServerThatAllowsNoStream(t *testing.T) {
	b := benchH2Client(t, http2.Setting{ID: http2.SettingMaxConcurrentStreams})
	b.expectIn(time.Second, "closed")
	if b.client != nil || len(b.gone) != 1 || b.gone[0].Cause != message.ConnectTimeout {
		t.Errorf("gone %v", b.gone)
	}
}
