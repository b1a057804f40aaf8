package h2

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/net/http2"

	"github.com/fullbore-go/fullbore/internal/testkit/wiretest"
)

func conversation() []byte {
	out := bytes.NewBufferString(Preface)
	w := http2.NewFramer(out, nil)
	_ = w.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 9})
	_ = w.WriteHeaders(http2.HeadersFrameParam{
		StreamID: 1, BlockFragment: []byte("ab"), EndStream: true, PadLength: 3, Priority: http2.PriorityParam{Weight: 1},
	})
	_ = w.WriteContinuation(1, false, nil)
	_ = w.WriteContinuation(1, true, []byte("cd"))
	_ = w.WriteDataPadded(3, false, []byte("body"), make([]byte, 2))
	_ = w.WriteWindowUpdate(3, 7)
	_ = w.WriteRSTStream(3, http2.ErrCodeCancel)
	_ = w.WriteGoAway(3, http2.ErrCodeNo, []byte("bye"))
	return out.Bytes()
}

// frameStep describes the frames that a new Reader finds.
func frameStep() wiretest.Step {
	r := Reader{WantPreface: true}
	return func(p []byte, log *wiretest.Log) (int, error) {
		f, n, err := r.Next(p)
		if err != nil {
			return n, err.Code
		}
		if f != nil {
			log.Event(fmt.Sprintf("%d %d %v %q", f.Type, f.Stream, f.EndsStream(), f.Payload))
		}
		return n, nil
	}
}

func TestReadsFrames(t *testing.T) {
	want := []string{
		`4 0 false "\x00\x04\x00\x00\x00\t"`, `1 1 true "abcd"`, `0 3 false "body"`,
		`8 3 false "\x00\x00\x00\a"`, `3 3 false "\x00\x00\x00\b"`, `7 0 false "bye"`,
	}
	if got := wiretest.Split(t, conversation(), frameStep); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestConnectionErrors(t *testing.T) {
	frame := func(t Type, flags byte, stream uint32, payload string) []byte {
		return append(appendHeader(nil, len(payload), t, flags, stream), payload...)
	}
	for want, inputs := range map[Code][][]byte{
		ProtocolError: {
			frame(Data, 0, 0, ""), frame(Ping, 0, 1, "12345678"), frame(Continuation, 0, 1, ""), frame(PushPromise, 0, 1, "1234"),
			frame(Data, flagPadded, 1, "\x02a"), frame(WindowUpdate, 0, 0, "\x00\x00\x00\x00"),
			append(frame(Headers, 0, 1, ""), frame(Continuation, 0, 3, "")...), append(frame(Headers, 0, 1, ""), frame(99, 0, 1, "")...),
			AppendSettings(nil, Setting{EnablePush, 2}), AppendSettings(nil, Setting{MaxFrameSize, 1}),
		},
		FrameSizeError: {
			appendHeader(nil, MaxPayload+1, Data, 0, 1), frame(Ping, 0, 0, ""), frame(RSTStream, 0, 1, ""), frame(GoAway, 0, 0, ""),
			frame(Settings, 0, 0, "x"), frame(Headers, flagPriority, 1, "1234"), frame(WindowUpdate, 0, 1, ""),
		},
		FlowControlError: {AppendSettings(nil, Setting{InitialWindowSize, 1 << 31})},
		EnhanceYourCalm:  {AppendSettings(nil, make([]Setting, maxSettings+1)...)},
	} {
		for _, input := range inputs {
			if got := wiretest.Events(frameStep(), AppendSettings([]byte(Preface)), input); got[len(got)-1] != "error "+want.Error() {
				t.Errorf("%q gives %q, want %v", input, got, want)
			}
		}
	}
}

// FuzzReader holds that how the input is split makes no difference.
func FuzzReader(f *testing.F) {
	f.Add(conversation())
	f.Fuzz(func(t *testing.T, input []byte) { wiretest.Split(t, input, frameStep) })
}
