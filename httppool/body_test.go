package httppool

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

type body struct {
	io.Reader
	closed bool
}

func (b *body) Close() error { b.closed = true; return nil }

func TestReadBody(t *testing.T) {
	for name, c := range map[string]struct {
		source io.Reader
		limit  int64
		want   string
		err    error
	}{
		"at the limit": {strings.NewReader("abc"), 3, "abc", nil},
		"no limit":     {iotest.OneByteReader(strings.NewReader("ab")), math.MaxInt64, "ab", nil},
		"empty":        {http.NoBody, 0, "", nil},
		"over":         {strings.NewReader("abcd"), 3, "unused", ErrTooLarge},
		"endless":      {rand.NewChaCha8([32]byte{}), 100, "unused", ErrTooLarge},
		"cut":          {iotest.ErrReader(io.ErrUnexpectedEOF), 3, "unused", io.ErrUnexpectedEOF},
	} {
		b, got := &body{Reader: c.source}, "unused"
		err := ReadBody(&http.Response{Body: b}, c.limit, func(b []byte) error { got = string(b); return nil })
		if got != c.want || !errors.Is(err, c.err) || !b.closed {
			t.Errorf("%s: got %q, %v, closed %v", name, got, err, b.closed)
		}
	}
}

func TestDiscardBody(t *testing.T) {
	short := strings.NewReader("abc")
	for source, want := range map[io.Reader]error{
		short:                                 nil,
		rand.NewChaCha8([32]byte{}):           nil,
		iotest.ErrReader(io.ErrUnexpectedEOF): io.ErrUnexpectedEOF,
	} {
		b := &body{Reader: source}
		if err := DiscardBody(&http.Response{Body: b}); !errors.Is(err, want) || !b.closed {
			t.Errorf("%T: got %v, closed %v", source, err, b.closed)
		}
	}
	if short.Len() > 0 {
		t.Error("a short body was left unread")
	}
}
