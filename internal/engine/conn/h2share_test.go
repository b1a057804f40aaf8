package conn

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// benchSharedClient is benchH2Client for a connection that clients share. Its streams have wide windows.
func benchSharedClient(t *testing.T, traits *Traits, streams int) *h2Bench {
	b := newH2Bench(t)
	b.skip = len(http2.ClientPreface)
	address := b.listen(func(sock *loop.Conn) { b.sock = sock; sock.Handle(b) })
	b.local.Dial(&Target{Address: address, Protocol: HTTP2, Streams: streams}, time.Second, h2Sharer{b, traits})
	b.run(time.Millisecond)
	_ = b.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 20})
	b.expect("SETTINGS")
	return b
}

type h2Sharer struct {
	*h2Bench
	traits *Traits
}

func (s h2Sharer) Traits() *Traits { return s.traits }

// bodies returns the bytes of DATA that arrive for each stream.
func (b *h2Bench) bodies() map[uint32]int {
	sizes := map[uint32]int{}
	for _, frame := range b.run(time.Millisecond) {
		var id uint32
		var size int
		if _, err := fmt.Sscanf(frame, "DATA %d %d", &id, &size); err == nil {
			sizes[id] += size
		}
	}
	return sizes
}

func TestH2UnreadUploadsLeaveAQuotaForEachOpenStream(t *testing.T) {
	const unread, size = 60, 3 << 20
	b := benchSharedClient(t, new(Traits), 0)
	_ = b.WriteWindowUpdate(0, 1<<20-h2.DefaultWindow)
	b.expect()
	var parties []*h2Party
	for range 1 + unread {
		parties = append(parties, b.call("POST", false))
	}
	for _, p := range parties[1:] {
		p.Data(make([]byte, 1<<20), false)
	}
	b.bodies()
	if b.client.Room() != 0 {
		t.Fatal("there is room with only the reserve left")
	}
	parties[0].Data(make([]byte, size), true)
	for got := 0; got < size; {
		n := b.bodies()[1]
		got += n
		if n < h2MinQuota && got < size {
			t.Fatalf("the upload that is read stopped after %d bytes", got)
		}
		_ = b.WriteWindowUpdate(0, uint32(n))
		_ = b.WriteWindowUpdate(1, uint32(n))
	}
}

// Many servers give credit only once half of a window is used. A lone stream may use all of it.
func TestH2ReserveSuitsServersThatGiveCreditLate(t *testing.T) {
	const half = h2.DefaultWindow/2 + 1
	for _, c := range []struct{ idle, busy, threshold int }{{100, 1, half}, {3, 7, half}, {0, 1, h2.DefaultWindow}} {
		const size = 500 << 10
		b := benchSharedClient(t, new(Traits), 0)
		var parties []*h2Party
		for range c.busy + c.idle {
			parties = append(parties, b.call("POST", false))
		}
		for _, p := range parties[:c.busy] {
			p.Data(make([]byte, size), true)
		}
		for left := c.busy * size; left > 0; {
			got := 0
			for _, n := range b.bodies() {
				got += n
			}
			left -= got
			if got < c.threshold && left > 0 {
				t.Fatalf("%+v: the uploads stopped with %d bytes left", c, left)
			}
			_ = b.WriteWindowUpdate(0, uint32(got))
		}
	}
}

func TestH2TrailersGoOnlyWhereTheyRiskNoOtherStream(t *testing.T) {
	trailers := []message.Field{message.NewField("x", "1")}
	b := benchSharedClient(t, new(Traits), 0)
	first, second := b.call("POST", false), b.call("POST", false)
	first.Trailers(trailers)
	b.expect("HEADERS 1 POST", "HEADERS 3 POST", "DATA 1 0 end")
	b.headers(1, ":status=200", true)
	b.expect()
	second.Trailers(trailers)
	b.expect("HEADERS 3 1 end")
	if b.client.Room() != 0 {
		t.Error("there is room behind trailers")
	}
}

func TestH2ClientLearnsAndForgetsWhenAServerEndsConnections(t *testing.T) {
	traits := new(Traits)
	for range 2 {
		b := benchSharedClient(t, traits, 0)
		for range 3 {
			b.call("GET", true)
		}
		_ = b.WriteGoAway(3, http2.ErrCodeNo, nil)
		b.run(time.Millisecond)
	}
	b := benchSharedClient(t, traits, 0)
	if room := b.client.Room(); room != 2 {
		t.Fatalf("room for %d streams on a server that takes 2", room)
	}
	b.call("GET", true)
	b.call("GET", true)
	b.headers(3, ":status=200", true)
	b.run(time.Millisecond)
	if room, next := b.client.Room(), benchSharedClient(t, traits, 0).client.Room(); room != h2SharedStreams-1 || next != h2SharedStreams {
		t.Errorf("room for %d, and %d on the next connection, though no GOAWAY came", room, next)
	}
}

func TestH2ServerThatStopsReadingAnUploadIsNotTakenForDead(t *testing.T) {
	b := benchSharedClient(t, new(Traits), 1)
	p := b.call("POST", false)
	p.Data([]byte("x"), false)
	_ = b.WriteWindowUpdate(0, h2.MaxWindow-h2.DefaultWindow)
	b.expectIn(time.Minute, "HEADERS 1 POST", "DATA 1 1")
	_ = b.WriteWindowUpdate(1, 1)
	b.expectIn(2*h2PingAfter+h2PingTimeout, "PING", "closed")
}

// growWindow sends size bytes on a new stream as fast as its window allows, and returns that window.
func (b *h2Bench) growWindow(id uint32, size int) (*h2Party, *h2Window) {
	p := b.request(id, h2Post, false)
	window := &p.Stream.(*h2Stream).window
	chunk := make([]byte, h2.MaxPayload)
	for size > 0 {
		for credit := window.credit; credit >= len(chunk) && size > 0; credit, size = credit-len(chunk), size-len(chunk) {
			_ = b.WriteData(id, false, chunk)
		}
		b.run(time.Millisecond)
		p.body = p.body[:0]
	}
	p.body = nil
	return p, window
}

func TestH2IdleStreamsDoNotNarrowOthersWindows(t *testing.T) {
	b := benchH2Server(t)
	var first *h2Party
	for i := range uint32(24) {
		p, window := b.growWindow(1+2*i, 4<<20)
		if window.size != h2MaxWindow {
			t.Fatalf("beside %d idle streams, a window grew to %d", i, window.size)
		}
		b.run(100 * time.Millisecond)
		if i == 0 {
			first = p
		}
	}
	before := b.local.h2.lent
	first.full = true
	_ = b.WriteData(1, false, []byte("x"))
	b.expect()
	if b.local.h2.lent-before != h2MaxWindow-h2MinWindow {
		t.Errorf("a stream that woke and is not read counts for %d", b.local.h2.lent-before)
	}
}
