package conn

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var h2NoWindow = http2.Setting{ID: http2.SettingInitialWindowSize}

func TestH2ServerReplies(t *testing.T) {
	b := benchH2Server(t)
	p := b.request(1, h2Post, true)
	p.Head(h2Status(103), false)
	p.Head(h2Status(200), false)
	p.Data([]byte("abc"), false)
	p.Trailers([]message.Field{message.NewField("X-Sum", "6")})
	b.expect("HEADERS 1 103", "HEADERS 1 200", "DATA 1 3", "HEADERS 1 6 end")

	b.request(3, h2Post, true).Head(h2Status(200), true)
	b.expect("HEADERS 3 200 end")

	p = b.request(5, strings.Replace(h2Post, "POST", "HEAD", 1), true)
	p.Head(h2Status(404), false)
	p.Data([]byte("no"), true)
	b.expect("HEADERS 5 404", "DATA 5 0 end")
}

func TestH2ServerRefusesOnlyTheBadStream(t *testing.T) {
	b := benchH2Server(t)
	b.headers(1, h2Post+"|x=a\r\nb|y=indexed", false)
	_ = b.WriteData(1, false, []byte("in flight"))
	b.headers(1, "z=indexed", true)
	b.headers(3, h2Post+"|x="+strings.Repeat("a", message.MaxHeadSize), false)
	b.headers(5, h2Post+"|content-length=1", true)
	b.headers(7, h2Post+"|y=indexed|z=indexed", true)
	b.expect("RST_STREAM 1 PROTOCOL_ERROR", "HEADERS 3 431 end", "RST_STREAM 3 NO_ERROR", "RST_STREAM 5 PROTOCOL_ERROR")
	if want := []message.Cause{message.BadRequest, message.HeadTooLarge, message.BadRequest}; !slices.Equal(b.refused, want) || len(b.parties) != 1 {
		t.Errorf("refused %v and opened %d", b.refused, len(b.parties))
	}
}

func TestH2BodyOfTheWrongLengthNeverLooksWhole(t *testing.T) {
	for _, c := range []struct{ first, last, body, log string }{
		{"abc", "", "abc", "head 0, end"}, {"ab", "c", "abc", "head 0, end"},
		{"abc", "d", "ab", "head 0, bad_request"}, {"a", "b", "a", "head 0, bad_request"},
	} {
		b := benchH2Server(t)
		p := b.request(1, h2Post+"|content-length=3", false)
		_ = b.WriteData(1, false, []byte(c.first))
		_ = b.WriteDataPadded(1, true, []byte(c.last), make([]byte, 5))
		b.run(time.Millisecond)
		b.heard(p, c.log)
		if string(p.body) != c.body {
			t.Errorf("%q and %q gave %q", c.first, c.last, p.body)
		}
	}
}

func TestH2ServerReset(t *testing.T) {
	b := benchH2Server(t, h2NoWindow)
	p := b.request(1, h2Post, false)
	p.Head(h2Status(413), false)
	p.Data([]byte("whole"), true)
	p.Reset(message.Fault{})
	b.expect("HEADERS 1 413")
	_ = b.WriteWindowUpdate(1, 9)
	b.expect("DATA 1 5 end", "RST_STREAM 1 NO_ERROR")
	b.heard(p, "head 0")

	id := uint32(1)
	for fault, code := range map[message.Fault]string{
		{Cause: message.ResponseIncomplete}: "INTERNAL_ERROR", {Cause: message.IdleTimeout}: "CANCEL",
		{Cause: message.StreamReset}: "INTERNAL_ERROR", {Cause: message.StreamReset, StreamCode: 7}: "INTERNAL_ERROR",
		{Cause: message.StreamReset, StreamCode: 11}: "ENHANCE_YOUR_CALM",
	} {
		id += 2
		b.request(id, h2Post, true).Reset(fault)
		b.expect(fmt.Sprint("RST_STREAM ", id, " ", code))
	}
}

func TestH2QueuedStreamsTakeTurns(t *testing.T) {
	b := benchH2Server(t, h2NoWindow)
	first, second := b.request(1, h2Post, true), b.request(3, h2Post, true)
	for _, p := range b.parties {
		p.Head(h2Status(200), false)
		if p.Data(make([]byte, 20000), false) {
			t.Fatal("Data asks for more with no window")
		}
	}
	second.Trailers([]message.Field{message.NewField("x", "late")})
	_ = b.WriteWindowUpdate(1, 30000)
	_ = b.WriteWindowUpdate(3, 30000)
	b.expect("HEADERS 1 200", "HEADERS 3 200", "DATA 1 16384", "DATA 3 16384", "DATA 1 3616", "DATA 3 3616", "HEADERS 3 late end")
	b.heard(first, "head 0, end, resume")
	b.heard(second, "head 0, end")
}

func TestH2CreditWaitsForTheParty(t *testing.T) {
	b := benchH2Server(t)
	p := b.request(1, h2Post, false)
	p.full = true
	for range 3 {
		_ = b.WriteData(1, false, make([]byte, 16384))
	}
	b.expect()
	p.Resume()
	b.expect("WINDOW_UPDATE 1")
	for range 9 {
		_ = b.WriteData(1, false, make([]byte, 16384))
	}
	b.expect("RST_STREAM 1 FLOW_CONTROL_ERROR")
}

func TestH2WindowsShareTheBudget(t *testing.T) {
	shared, promised := &h2Shared{open: 10000}, 0
	use := func(w *h2Window) {
		w.credit = w.size / 2
		w.renew(shared, 0, 1<<30)
	}
	for range 10000 {
		stuck := newH2Window(65535, 0)
		use(&stuck)
		use(&stuck)
		promised += stuck.credit
	}
	bulk := newH2Window(65535, 0)
	for range 60 {
		use(&bulk)
	}
	if promised > 200<<20 || bulk.size < h2MaxWindow/2 || shared.lent > h2WindowBudget {
		t.Errorf("stuck streams hold %d bytes of credit, a bulk one %d, and %d are lent", promised, bulk.size, shared.lent)
	}
}

func TestH2BusyWindowSurvivesASpentBudget(t *testing.T) {
	w := newH2Window(65535, 0)
	w.credit = 0
	if increment := w.renew(&h2Shared{open: 100, h2Loans: h2Loans{lent: h2WindowBudget}}, 0, 1<<30); increment != 65535 {
		t.Errorf("the window was renewed by %d", increment)
	}
}

func TestH2ServerDrains(t *testing.T) {
	b := benchH2Server(t)
	b.server.Drain()
	b.expect("GOAWAY 2147483647 NO_ERROR", "PING")
	p := b.request(1, h2Post, true)
	_ = b.WritePing(true, [8]byte{})
	b.headers(3, h2Post, true)
	b.expect("GOAWAY 1 NO_ERROR", "RST_STREAM 3 REFUSED_STREAM")
	p.Head(h2Status(200), true)
	b.expect("HEADERS 1 200 end", "closed")
	if b.server.Connections() != 0 {
		t.Error("the connection is still counted")
	}

	b = benchH2Server(t)
	b.server.Drain()
	b.expectIn(2*h2DrainGrace, "GOAWAY 2147483647 NO_ERROR", "PING", "GOAWAY 0 NO_ERROR", "closed")
}

func TestH2ServerTimeouts(t *testing.T) {
	b := benchH2Server(t)
	p := b.request(1, h2Post, true)
	b.expectIn(time.Hour)
	p.Head(h2Status(200), true)
	b.expectIn(h2TestIdle-time.Second, "HEADERS 1 200 end")
	b.expectIn(2*time.Second, "GOAWAY 1 NO_ERROR", "closed")

	b = benchH2Server(t)
	_ = b.WriteHeaders(http2.HeadersFrameParam{StreamID: 1})
	b.expectIn(h2TestHead - time.Second)
	_ = b.WriteContinuation(1, false, []byte{0x82})
	b.expectIn(2*time.Second, "GOAWAY 0 ENHANCE_YOUR_CALM", "closed")

	b = benchH2Server(t, h2NoWindow)
	p = b.request(1, h2Post, true)
	p.Head(h2Status(200), false)
	p.Data([]byte("never read"), true)
	b.expectIn(h2TestIdle+time.Second, "HEADERS 1 200", "RST_STREAM 1 CANCEL")

	b = benchH2Server(t, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = b.WriteWindowUpdate(0, 1<<30)
	p = b.request(1, h2Post, true)
	b.sock.Pause()
	p.Head(h2Status(200), false)
	p.Data(make([]byte, 1<<20), false)
	b.run(time.Second)
	if p.Stream.(Backlog).SinceSent() > 2*time.Second {
		t.Error("a stream that waits for the socket does not share its progress")
	}
	b.run(3 * h2TestIdle)
	b.heard(p, "head 0, end, client_timeout")
}

func TestH2Floods(t *testing.T) {
	for name, step := range map[string]func(b *h2Bench, id uint32){
		"rapid reset":    func(b *h2Bench, id uint32) { b.headers(id, h2Post, true); _ = b.WriteRSTStream(id, 8) },
		"provoked reset": func(b *h2Bench, id uint32) { b.headers(id, h2Post, true); _ = b.WriteWindowUpdate(id, 0) },
		"malformed":      func(b *h2Bench, id uint32) { b.headers(id, "x=y", true) },
		"too many":       func(b *h2Bench, id uint32) { b.headers(id, h2Post, true) },
		"PING":           func(b *h2Bench, _ uint32) { _ = b.WritePing(false, [8]byte{}) },
		"SETTINGS":       func(b *h2Bench, _ uint32) { _ = b.WriteSettings() },
		"PRIORITY":       func(b *h2Bench, id uint32) { _ = b.WritePriority(id, http2.PriorityParam{}) },
		"WINDOW_UPDATE":  func(b *h2Bench, _ uint32) { _ = b.WriteWindowUpdate(0, 1) },
		"empty DATA":     func(b *h2Bench, _ uint32) { _ = b.WriteData(1, false, nil) },
		"unknown":        func(b *h2Bench, _ uint32) { _ = b.WriteRawFrame(99, 0, 0, nil) },
		"CONTINUATION": func(b *h2Bench, id uint32) {
			if id == 3 {
				_ = b.WriteHeaders(http2.HeadersFrameParam{StreamID: 3})
			}
			_ = b.WriteContinuation(3, false, nil)
		},
		"bomb": func(b *h2Bench, id uint32) {
			if id < 50 {
				b.headers(id, h2Post+strings.Repeat("|x="+strings.Repeat("a", 3000), 20), true)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := benchH2Server(t)
			b.request(1, h2Post, false)
			for i := range uint32(6000) {
				step(b, 3+2*i)
			}
			frames := b.run(10 * time.Millisecond)
			if !slices.ContainsFunc(frames, func(f string) bool { return f[0] == 'G' && strings.HasSuffix(f, "CALM") }) ||
				b.refused[len(b.refused)-1] != message.ClientFlood || b.server.Connections() != 0 {
				t.Errorf("the flood was not ended after %d frames", len(frames))
			}
		})
	}
}

func TestH2LeavesHonestCancelsAlone(t *testing.T) {
	b := benchH2Server(t)
	for id := uint32(1); id < 8*h2WasteBurst; id += 8 {
		for cancelled := id; cancelled < id+6; cancelled += 2 {
			b.headers(cancelled, h2Post, true)
			_ = b.WriteRSTStream(cancelled, http2.ErrCodeCancel)
		}
		b.headers(id+6, h2Post, true)
		b.run(time.Millisecond)
		b.parties[len(b.parties)-1].Head(h2Status(200), true)
	}
	if len(b.refused) > 0 {
		t.Errorf("refused: %v", b.refused)
	}
}

func TestH2ClientThatNeverReads(t *testing.T) {
	b := benchH2Server(t)
	b.sock.Pause()
	reply := h2Status(200)
	reply.Fields = []message.Field{message.NewField("x", strings.Repeat("a", 60000))}
	for id := uint32(1); len(b.refused) == 0; id += 2 {
		if id > 4*h2ClientBacklog/60000 {
			t.Fatal("unread heads pile up without bound")
		}
		b.headers(id, h2Post, true)
		b.run(time.Millisecond)
		if len(b.refused) == 0 {
			b.parties[id/2].Head(reply, true)
		}
	}
}

// FuzzH2Server holds that no input panics or leaks, or has a party told anything after its reset.
func FuzzH2Server(f *testing.F) {
	f.Add([]byte("\x00\x00\x06\x01\x04\x00\x00\x00\x01\x83\x86\x84\x01\x01a" + "\x00\x00\x01\x00\x01\x00\x00\x00\x01x" +
		"\x00\x00\x04\x08\x00\x00\x00\x00\x01\x00\x00\x00\x09" + "\x00\x00\x04\x03\x00\x00\x00\x00\x01\x00\x00\x00\x08"))
	f.Fuzz(func(t *testing.T, input []byte) {
		b := benchH2Server(t, h2NoWindow)
		answered := 0
		for piece := range slices.Chunk(input, 11) {
			b.out.Write(piece)
			for b.run(time.Millisecond); answered < len(b.parties); answered++ {
				if p := b.parties[answered]; p.fault.Cause == message.Finished {
					p.Head(h2Status(200), false)
					p.Data(bytes.Repeat([]byte("x"), 5), answered%2 == 0)
				}
			}
		}
		b.sock.Abort()
		b.run(time.Second)
		for _, p := range b.parties {
			if cause := p.fault.Cause; cause != message.Finished && slices.Index(p.log, cause.String()) != len(p.log)-1 {
				t.Errorf("the party heard %q", p.log)
			}
		}
	})
}
