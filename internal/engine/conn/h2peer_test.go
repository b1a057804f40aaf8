package conn

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/testkit/sim"
)

const (
	h2Post     = ":method=POST|:scheme=http|:path=/|:authority=a"
	h2TestHead = 10 * time.Second
	h2TestIdle = time.Minute
)

// An h2Party is the other party to an exchange. It notes what it is told.
type h2Party struct {
	Stream
	log   []string
	body  []byte
	full  bool
	fault message.Fault
}

type h2PartyEnd struct{ *h2Party }

func (p h2PartyEnd) note(event string, end bool) {
	p.log = append(p.log, event)
	if end {
		p.log = append(p.log, "end")
	}
}

func (p h2PartyEnd) Head(h *message.Head, end bool) { p.note(fmt.Sprint("head ", h.Status), end) }
func (p h2PartyEnd) Trailers([]message.Field)       { p.note("trailers", false) }
func (p h2PartyEnd) Resume()                        { p.note("resume", false) }

func (p h2PartyEnd) Data(data []byte, end bool) bool {
	p.body = append(p.body, data...)
	if end {
		p.note("end", false)
	}
	return !p.full
}

func (p h2PartyEnd) Reset(fault message.Fault) {
	p.fault = fault
	p.note(fault.Cause.String(), false)
}

// An h2Bench is one of our sides on a simulated network, facing x/net's framer.
type h2Bench struct {
	*http2.Framer
	t       *testing.T
	net     *sim.Network
	local   *Local
	sock    *loop.Conn
	in, out bytes.Buffer
	block   bytes.Buffer
	encoder *hpack.Encoder
	frames  []string
	window  uint32 // the last that was announced
	skip    int    // of the preface

	server  *Server
	parties []*h2Party
	refused []message.Cause

	target *Target
	client Client
	gone   []message.Fault
}

// h2FailOnLog fails a test in which the loop recovers from a panic.
type h2FailOnLog struct{ t testing.TB }

func (w h2FailOnLog) Write(p []byte) (int, error) {
	w.t.Errorf("%s", p)
	return len(p), nil
}

func newH2Bench(t *testing.T) *h2Bench {
	b := &h2Bench{t: t, net: sim.New(1, slog.New(slog.NewTextHandler(h2FailOnLog{t}, nil)))}
	b.local, b.Framer, b.encoder = NewLocal(b.net.Loop), http2.NewFramer(&b.out, &b.in), hpack.NewEncoder(&b.block)
	b.ReadMetaHeaders, b.AllowIllegalWrites = hpack.NewDecoder(4096, nil), true
	t.Cleanup(func() {
		b.net.Group.Stop()
		if buffers, shared := b.net.Loop.Buffers.Lent(), &b.local.h2; buffers != 0 || shared.lent != 0 || shared.open != 0 {
			t.Errorf("leaked %d buffers, %d streams and %d bytes of window", buffers, shared.open, shared.lent)
		}
	})
	return b
}

func (b *h2Bench) listen(serve func(*loop.Conn)) loop.Address {
	listener, err := b.net.Group.Listen("127.0.0.1:80", serve)
	if err != nil {
		b.t.Fatal(err)
	}
	return loop.Address{TCP: listener.Address()}
}

// benchH2Server returns a client of our server side, past the greeting.
func benchH2Server(t *testing.T, settings ...http2.Setting) *h2Bench {
	b := newH2Bench(t)
	b.server = &Server{Local: b.local, Handler: b, Timeouts: ServerTimeouts{Head: h2TestHead, Idle: h2TestIdle}}
	b.sock = b.net.Loop.Dial(b.listen(b.server.Serve), b)
	b.run(time.Millisecond)
	b.out.WriteString(http2.ClientPreface)
	_ = b.WriteSettings(settings...)
	b.expect("SETTINGS", "WINDOW_UPDATE 0", "SETTINGS")
	return b
}

// benchH2Client returns a server of our client side, past the greeting.
func benchH2Client(t *testing.T, settings ...http2.Setting) *h2Bench {
	b := newH2Bench(t)
	b.skip = len(http2.ClientPreface)
	address := b.listen(func(sock *loop.Conn) { b.sock = sock; sock.Handle(b) })
	b.target = &Target{Address: address, Protocol: HTTP2}
	b.local.Dial(b.target, time.Second, b)
	b.expect("SETTINGS", "WINDOW_UPDATE 0")
	if b.client != nil {
		t.Fatal("the client was vacant before the server's SETTINGS")
	}
	_ = b.WriteSettings(settings...)
	b.expect("SETTINGS")
	return b
}

func (b *h2Bench) Open(client Stream, _ *Peer) Stream {
	b.parties = append(b.parties, &h2Party{Stream: client})
	return h2PartyEnd{b.parties[len(b.parties)-1]}
}

func (b *h2Bench) Refused(cause message.Cause)        { b.refused = append(b.refused, cause) }
func (b *h2Bench) Vacant(c Client)                    { b.client = c }
func (b *h2Bench) Gone(_ Client, fault message.Fault) { b.gone = append(b.gone, fault) }

func (*h2Bench) OnOpen()         {}
func (*h2Bench) OnDrain()        {}
func (*h2Bench) OnTimeout()      {}
func (b *h2Bench) OnEOF()        { b.frames = append(b.frames, "closed") }
func (b *h2Bench) OnClose(error) { b.frames = append(b.frames, "closed") }

func (b *h2Bench) OnData(p []byte) int {
	b.in.Write(p)
	b.skip -= len(b.in.Next(b.skip))
	for rest := b.in.Bytes(); len(rest) >= 9 && len(rest) >= 9+int(rest[1])<<8+int(rest[2]); rest = b.in.Bytes() {
		f, err := b.ReadFrame()
		if err != nil {
			b.t.Errorf("the framer refuses our output: %v", err)
			break
		}
		b.frames = append(b.frames, b.describe(f))
	}
	return len(p)
}

func (b *h2Bench) describe(frame http2.Frame) string {
	end := map[bool]string{true: " end"}[frame.Header().Flags.Has(http2.FlagDataEndStream)]
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return fmt.Sprintf("HEADERS %d %s%s", f.StreamID, f.Fields[0].Value, end)
	case *http2.DataFrame:
		return fmt.Sprintf("DATA %d %d%s", f.StreamID, len(f.Data()), end)
	case *http2.RSTStreamFrame:
		return fmt.Sprint("RST_STREAM ", f.StreamID, " ", f.ErrCode)
	case *http2.GoAwayFrame:
		return fmt.Sprint("GOAWAY ", f.LastStreamID, " ", f.ErrCode)
	case *http2.SettingsFrame:
		if window, ok := f.Value(http2.SettingInitialWindowSize); ok {
			b.window = window
		}
	case *http2.WindowUpdateFrame:
		return fmt.Sprint("WINDOW_UPDATE ", f.StreamID)
	}
	return frame.Header().Type.String()
}

// run sends what was written, and returns the frames that arrive within d.
func (b *h2Bench) run(d time.Duration) []string {
	if b.out.Len() > 0 {
		b.sock.Write(b.out.Bytes())
		b.out.Reset()
	}
	b.net.Run(d)
	frames := b.frames
	b.frames = nil
	return frames
}

func (b *h2Bench) expect(want ...string) {
	b.t.Helper()
	b.expectIn(time.Millisecond, want...)
}

func (b *h2Bench) expectIn(d time.Duration, want ...string) {
	b.t.Helper()
	if got := b.run(d); strings.Join(got, ", ") != strings.Join(want, ", ") {
		b.t.Fatalf("got frames %q, want %q", got, want)
	}
}

func (b *h2Bench) heard(p *h2Party, want string) {
	b.t.Helper()
	if got := strings.Join(p.log, ", "); got != want {
		b.t.Fatalf("the party heard %q, want %q", got, want)
	}
}

// headers writes "name=value|name=value".
func (b *h2Bench) headers(id uint32, fields string, end bool) {
	for field := range strings.SplitSeq(fields, "|") {
		name, value, _ := strings.Cut(field, "=")
		_ = b.encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	first := b.block.Next(16384)
	_ = b.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: first, EndStream: end, EndHeaders: b.block.Len() == 0})
	for b.block.Len() > 0 {
		next := b.block.Next(16384)
		_ = b.WriteContinuation(id, b.block.Len() == 0, next)
	}
}

// request has the server side open an exchange.
func (b *h2Bench) request(id uint32, fields string, end bool) *h2Party {
	b.t.Helper()
	b.headers(id, fields, end)
	b.expect()
	return b.parties[len(b.parties)-1]
}

// call opens an exchange on the client side.
func (b *h2Bench) call(method string, end bool, fields ...message.Field) *h2Party {
	p := new(h2Party)
	p.Stream = b.client.Open(h2PartyEnd{p})
	p.Head(&message.Head{Method: []byte(method), Authority: []byte("a"), Target: []byte("/"), Length: -1, Fields: fields}, end)
	return p
}

func h2Status(status int) *message.Head { return &message.Head{Status: status, Length: -1} }
