package accesslog

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/testkit/sim"
)

func FuzzLineIsJSONInASCII(f *testing.F) {
	f.Add("/a\"b\\c\x1b[2J\xff\xf0\x9f\x98\x80?key=1")
	f.Fuzz(func(t *testing.T, text string) {
		h := &message.Head{Method: []byte(text), Fields: []message.Field{message.NewField("User-Agent", text)}}
		var r record.Request
		r.NoteHead(h, netip.IPv6Loopback())
		line := string(Line(time.Time{}, &r))
		var got struct{ Method string }
		if err := json.Unmarshal([]byte(line), &got); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		if want := string([]rune(text[:min(len(text), record.MaxText)])); got.Method != want {
			t.Errorf("read back %q, want %q", got.Method, want)
		}
		if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("not printable ASCII: %q", line)
		}
	})
}

func TestStuckDestinationCostsLinesAndNoWaiting(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	network, log := sim.New(1, quiet), New(quiet)
	reader, writer := io.Pipe()
	log.MoveTo(writer)
	lines := log.NewBuffer(network.Loop)
	const total = 20000
	for range total {
		lines.Add(&record.Request{Route: strings.Repeat("x", 1000), Status: 200})
	}
	network.Run(time.Second)
	if log.Dropped() == 0 {
		t.Fatal("nothing was dropped, so memory is not bounded")
	}
	go log.Close()
	text, _ := io.ReadAll(reader)
	if written := strings.Count(string(text), "\n"); written+int(log.Dropped()) != total {
		t.Errorf("%d written and %d dropped of %d", written, log.Dropped(), total)
	}
}

func BenchmarkLine(b *testing.B) {
	quiet := slog.New(slog.DiscardHandler)
	log := New(quiet)
	defer log.Close()
	lines := log.NewBuffer(sim.New(1, quiet).Loop)
	h := &message.Head{Method: []byte("GET"), Authority: []byte("api.example.com"), Target: []byte("/v1/orders/1234?expand=items")}
	r := &record.Request{Listener: "main", Route: "orders", Upstream: "app", Attempts: []record.Attempt{{Server: "10.0.0.1:9000"}}, Status: 200}
	r.Timing[record.PhaseUpstream] = time.Millisecond
	r.NoteHead(h, netip.IPv6Loopback())
	for b.Loop() {
		lines.Add(r)
	}
}

// A fullDisk takes only a part of its first write.
type fullDisk struct{ text []byte }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.text == nil {
		d.text = append(d.text, p[:2]...)
		return 2, io.ErrShortWrite
	}
	d.text = append(d.text, p...)
	return len(p), nil
}

func TestTornLineSpoilsNoOther(t *testing.T) {
	var disk fullDisk
	l := New(slog.New(slog.DiscardHandler))
	l.MoveTo(nopCloser{&disk})
	l.submit([]byte("first\n"))
	l.submit([]byte("second\n"))
	l.Close()
	if string(disk.text) != "fi\nsecond\n" || l.Dropped() != 1 {
		t.Errorf("wrote %q and dropped %d", disk.text, l.Dropped())
	}
}
