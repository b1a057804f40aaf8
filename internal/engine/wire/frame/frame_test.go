package frame

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/wiretest"
)

// general is the default layout without its shortcuts.
var general = func() *Layout { l := *Default; l.standard = false; return &l }()

var little = &Layout{
	RequestHeader: 12, ReplyHeader: 12, Adjust: 12, Submit: 0x0102, ReplySet: 0x8000,
	Magic:  []Constant{{Field{0, 2, true}, 0xCAFE}},
	Length: Field{9, 3, true}, Command: Field{2, 2, true}, ID: Field{4, 1, true}, Status: Field{5, 2, true},
}

var wide = &Layout{RequestHeader: 8, ReplyHeader: 8, Adjust: -4, Length: Field{Size: 8}}

func unhex(t testing.TB, text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func step(read func([]byte, int) (Header, *Fault)) func() wiretest.Step {
	return func() wiretest.Step {
		return func(p []byte, log *wiretest.Log) (int, error) {
			h, fault := read(p, 64)
			if fault != nil {
				return 0, fmt.Errorf("%s: %w", fault.Kind, fault)
			}
			if h.Size > 0 {
				log.Event(fmt.Sprintf("%x %x %x %d", h.Command, h.ID, h.Status, h.Size))
				log.Data(p[:h.Size])
			}
			return h.Size, nil
		}
	}
}

func TestKnownBytes(t *testing.T) {
	const id = 0x3030303030303031
	for _, l := range []*Layout{Default, general} {
		for want, got := range map[string][]byte{
			"0000000F 02 3030303030303031 6869": l.AppendRequest(nil, 2, id, []byte("hi")),
			"0000000E 81 3030303030303031 00":   l.AppendReply(make([]byte, 0, 14), 2, id, 0, nil),
			"0000000E 80 3030303030303031 FE":   l.AppendReply(nil, 1, id, NotSent, nil),
			"0000000D 01 3030303030303031":      l.AppendWithID(nil, l.AppendRequest(nil, 1, 9, nil), id),
			"FECA 0281 07 0300 0000 010000 21":  little.AppendReply(nil, 0x0102, 7, 3, []byte("!")),
		} {
			if !bytes.Equal(got, unhex(t, want)) {
				t.Errorf("got % X, want %s", got, want)
			}
		}
	}
}

var requests = []struct {
	layout      *Layout
	input, last string
}{
	{Default, "0000000F 02 3030303030303031 6869 0000000D 01 3030303030303032", "data"},
	{Default, "0000000D 02 3030303030303031 0000000C", "error too_short"},
	{Default, "00000000", "error too_short"},
	{Default, "00000041", "error too_large"},
	{Default, "FFFFFFFF 02 3030303030303031", "error too_large"},
	{Default, "47455420", "error too_large: a length of 1195725856 puts the frame over the limit of 64 bytes; the peer seems to speak HTTP"},
	{Default, "00000040 81", "error unknown_command: unknown command 0x81"},
	{little, "FECA 0500 07 0000 0000 020000 6869", "data"},
	{little, "CAFE", "error bad_magic"},
	{little, "FECA 0580 07 0000 0000 000000", "error unknown_command"},
	{wide, "000000000000000D 21", "data"},
	{wide, "FFFFFFFFFFFFFFFF", "error too_large"},
	{wide, "0000000000000001", "error too_short"},
}

func TestRequestsReadTheSameHoweverTheyAreCut(t *testing.T) {
	for _, c := range requests {
		events := wiretest.Split(t, unhex(t, c.input), step(c.layout.ReadRequest))
		if len(events) == 0 || !strings.HasPrefix(events[len(events)-1], c.last) {
			t.Errorf("%s gives %q, want %q last", c.input, events, c.last)
		}
	}
}

func TestRepliesReadTheSameHoweverTheyAreCut(t *testing.T) {
	for _, l := range []*Layout{Default, little} {
		input := l.AppendReply(l.AppendReply(nil, l.Submit, 1, 0, nil), l.Submit, 2, 9, []byte("why"))
		if events := wiretest.Split(t, input, step(l.ReadResponse)); len(events) != 4 || !strings.Contains(events[2], " 2 9 ") {
			t.Errorf("got %q", events)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range requests {
		f.Add(unhex(f, c.input), uint8(3))
	}
	f.Add(unhex(f, "0000000E 81 3030303030303031 07"), uint8(13))
	f.Fuzz(func(t *testing.T, input []byte, cut uint8) {
		at := min(int(cut), len(input))
		events := func(l *Layout) (all []string) {
			for _, newStep := range []func() wiretest.Step{step(l.ReadRequest), step(l.ReadResponse)} {
				whole, split := wiretest.Events(newStep(), input), wiretest.Events(newStep(), input[:at], input[at:])
				all = append(all, whole...)
				if !slices.Equal(whole, split) {
					t.Fatalf("cut at %d it gives %q, and whole %q", at, split, whole)
				}
			}
			return all
		}
		if short, long := events(Default), events(general); !slices.Equal(short, long) {
			t.Fatalf("the shortcuts give %q, and the layout %q", short, long)
		}
		if size, id := QuickSubmit(input, 64); size > 0 {
			room := make([]byte, 20)
			QuickSuccess(room, 2, id)
			room = room[:DefaultReplyHeader]
			if h, _ := general.ReadRequest(input, 64); h != (Header{size, 2, id, 0}) || !bytes.Equal(room, general.AppendReply(nil, 2, id, 0, nil)) {
				t.Fatalf("the shortcuts take %+v for %d bytes with id %#x, and answer % x", h, size, id, room)
			}
		}
		for _, l := range []*Layout{Default, little, wide} {
			events(l)
			if h, _ := l.ReadRequest(input, 64); h.Size > 0 {
				if again, _ := l.ReadRequest(l.AppendRequest(nil, h.Command, h.ID, input[l.RequestHeader:h.Size]), 64); again != h {
					t.Fatalf("%+v comes back as %+v", h, again)
				}
			}
		}
	})
}

func TestDigits(t *testing.T) {
	for n := uint64(0); n < 1e8; n += 1 + n/5000 {
		for _, n := range []uint64{n, 1e8 - 1 - n} {
			var text [8]byte
			(Field{Size: 8}).Put(text[:], toDigits(n))
			if string(text[:]) != fmt.Sprintf("%08d", n) || fromDigits(toDigits(n)) != n {
				t.Fatalf("%d is spelled %q", n, text)
			}
		}
	}
}

func TestPendingAgreesWithAMap(t *testing.T) {
	twoDigits := &Layout{ID: Field{Size: 2}, Digits: true}
	for _, l := range []*Layout{Default, little, twoDigits, wide} {
		random, pending := rand.New(rand.NewPCG(1, 2)), NewPending[int](l)
		values, ids := map[uint64]int{}, []uint64{}
		for i := range 20000 {
			if filling := i/2000%2 == 0; len(ids) < l.MaxPending() && (len(ids) == 0 || random.IntN(3) > 0 == filling) {
				id := pending.Add(i)
				if _, taken := values[id]; taken || !l.Ordered() && id > l.ID.Max() {
					t.Fatalf("id %#x is in use, or does not fit", id)
				}
				values[id], ids = i, append(ids, id)
				continue
			}
			at := 0
			if !l.Ordered() {
				at = random.IntN(len(ids))
			}
			id := ids[at]
			if got, found := pending.Take(id); !found || got != values[id] {
				t.Fatalf("id %#x gives %d, %v; want %d", id, got, found, values[id])
			}
			delete(values, id)
			ids = slices.Delete(ids, at, at+1)
			if !l.Ordered() {
				if _, found := pending.Take(id); found {
					t.Fatalf("id %#x was found twice", id)
				}
			}
		}
		if n := len(slices.Collect(pending.All())); n != len(ids) || pending.Len() != n {
			t.Errorf("%d are pending, want %d", n, len(ids))
		}
	}
}

func BenchmarkAcknowledge(b *testing.B) {
	in, out := Default.AppendRequest(nil, 2, 1, make([]byte, 20)), make([]byte, 64)
	b.Run("shortcuts", func(b *testing.B) {
		for b.Loop() {
			_, id := QuickSubmit(in, DefaultLimit)
			QuickSuccess(out, 2, id)
		}
	})
	b.Run("layout", func(b *testing.B) {
		for b.Loop() {
			h, _ := Default.ReadRequest(in, DefaultLimit)
			Default.AppendReply(out[:0], h.Command, h.ID, Success, nil)
		}
	})
}
