package grpcpool

import (
	"bytes"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
)

func scanned(frames []byte, step int) int64 {
	s := limitScanner{limit: new(atomic.Int64)}
	for part := range slices.Chunk(frames, step) {
		s.scan(part)
	}
	return s.limit.Load()
}

func TestScannerFollowsSettings(t *testing.T) {
	var wire bytes.Buffer
	framer := http2.NewFramer(&wire, nil)
	expect := func(err error, want int64) {
		t.Helper()
		for step := 1; step <= wire.Len(); step++ {
			if got := scanned(wire.Bytes(), step); got != want || err != nil {
				t.Fatalf("%d bytes at a time: got %d, %v; want %d", step, got, err, want)
			}
		}
	}
	streams := func(n uint32) http2.Setting { return http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: n} }
	expect(framer.WriteSettings(), unlimited)
	expect(framer.WriteSettings(streams(7), http2.Setting{ID: http2.SettingInitialWindowSize, Val: 9}), 7)
	expect(framer.WriteData(1, false, []byte{0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 1}), 7)
	expect(framer.WriteSettingsAck(), 7)
	expect(framer.WriteSettings(streams(0)), unlimited)
	expect(framer.WriteSettings(streams(1), streams(100)), 100)
	expect(framer.WriteSettings(streams(math.MaxUint32)), unlimited)
}

func FuzzScanner(f *testing.F) {
	f.Add([]byte{0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 1}, uint8(2))
	f.Fuzz(func(t *testing.T, frames []byte, step uint8) {
		whole, split := scanned(frames, len(frames)+1), scanned(frames, int(step)+1)
		if whole != split || len(frames) >= frameHeaderSize && whole < 1 {
			t.Errorf("whole %d, split %d", whole, split)
		}
	})
}
