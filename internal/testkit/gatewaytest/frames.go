package gatewaytest

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// Frames is one end of an HTTP/2 connection that a test plays by hand. It grants no credit unasked.
type Frames struct {
	*http2.Framer
	Wire *Wire

	encoder *hpack.Encoder
	block   bytes.Buffer
}

// A Frame is what a test needs of a HEADERS, DATA, RST_STREAM or GOAWAY frame.
type Frame struct {
	Type   http2.FrameType
	Stream uint32 // of a GOAWAY, the last one
	End    bool
	Fields []string // each as "name: value"
	Data   string
	Code   http2.ErrCode
}

// Has reports whether the frame has a field, written as "name: value".
func (f Frame) Has(field string) bool { return slices.Contains(f.Fields, field) }

// DialFrames connects to the gateway and greets it.
func (g *Gateway) DialFrames(settings ...http2.Setting) *Frames {
	g.t.Helper()
	return newFrames(g.Dial().Send(http2.ClientPreface), settings)
}

// AcceptFrames waits for the next connection to a scripted backend, and greets it.
func (b *Backend) AcceptFrames(settings ...http2.Setting) *Frames {
	b.setup.t.Helper()
	return newFrames(b.Accept().Expect(http2.ClientPreface), settings)
}

func newFrames(w *Wire, settings []http2.Setting) *Frames {
	w.t.Helper()
	f := &Frames{Framer: http2.NewFramer(w, w), Wire: w}
	f.ReadMetaHeaders, f.AllowIllegalWrites = hpack.NewDecoder(4096, nil), true
	f.encoder = hpack.NewEncoder(&f.block)
	testenv.Must(w.t, f.WriteSettings(settings...))
	return f
}

// Encode makes a header block of fields, each written as "name: value".
func (f *Frames) Encode(fields ...string) []byte {
	f.block.Reset()
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		_ = f.encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	return f.block.Bytes()
}

// Headers sends a header block, in as many frames as it takes.
func (f *Frames) Headers(stream uint32, end bool, fields ...string) {
	f.Wire.t.Helper()
	pieces := slices.Collect(slices.Chunk(f.Encode(fields...), 16<<10))
	testenv.Must(f.Wire.t, f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, EndStream: end, BlockFragment: pieces[0], EndHeaders: len(pieces) == 1}))
	for i := 1; i < len(pieces); i++ {
		testenv.Must(f.Wire.t, f.WriteContinuation(stream, i == len(pieces)-1, pieces[i]))
	}
}

// RequestFields is the head of a request to the host "test".
func RequestFields(method, target string, fields ...string) []string {
	return append([]string{":method: " + method, ":scheme: http", ":authority: test", ":path: " + target}, fields...)
}

// Request sends the head of a request.
func (f *Frames) Request(stream uint32, end bool, method, target string, fields ...string) {
	f.Wire.t.Helper()
	f.Headers(stream, end, RequestFields(method, target, fields...)...)
}

// Data sends one DATA frame.
func (f *Frames) Data(stream uint32, end bool, data string) {
	f.Wire.t.Helper()
	testenv.Must(f.Wire.t, f.WriteData(stream, end, []byte(data)))
}

// Next returns the next Frame. On the way it acknowledges settings and pings.
func (f *Frames) Next() (Frame, error) {
	for {
		frame, err := f.ReadFrame()
		if err != nil {
			return Frame{}, err
		}
		next := Frame{Type: frame.Header().Type, Stream: frame.Header().StreamID}
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			next.End = frame.StreamEnded()
			for _, field := range frame.Fields {
				next.Fields = append(next.Fields, field.Name+": "+field.Value)
			}
		case *http2.DataFrame:
			next.End, next.Data = frame.StreamEnded(), string(frame.Data())
		case *http2.RSTStreamFrame:
			next.Code = frame.ErrCode
		case *http2.GoAwayFrame:
			next.Stream, next.Code = frame.LastStreamID, frame.ErrCode
		default:
			f.acknowledge(frame)
			continue
		}
		return next, nil
	}
}

// acknowledge leaves a failed write for the next read to find.
func (f *Frames) acknowledge(frame http2.Frame) {
	if settings, ok := frame.(*http2.SettingsFrame); ok && !settings.IsAck() {
		_ = f.WriteSettingsAck()
	}
	if ping, ok := frame.(*http2.PingFrame); ok && !ping.IsAck() {
		_ = f.WritePing(true, ping.Data)
	}
}

// Expect is Next for a frame that must have a type and the fields given.
func (f *Frames) Expect(kind http2.FrameType, fields ...string) Frame {
	f.Wire.t.Helper()
	frame, err := f.Next()
	if err != nil || frame.Type != kind || slices.ContainsFunc(fields, func(field string) bool { return !frame.Has(field) }) {
		f.Wire.t.Fatalf("read %+v (error %v), want %v with %q", frame, err, kind, fields)
	}
	return frame
}
