package textfile

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestEveryLineEndCountsOnce(t *testing.T) {
	const text = "a\r\nb\rc\n\n\r\r\nd"
	want := []string{"a", "b", "c", "", "", "", "d"}
	var lines []string
	for _, line := range Lines([]byte(text)) {
		lines = append(lines, line)
	}
	if !slices.Equal(lines, want) {
		t.Errorf("Lines gave %q", lines)
	}
	for _, from := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		if got, err := io.ReadAll(WithLF(from)); err != nil || string(got) != strings.Join(want, "\n") {
			t.Errorf("WithLF gave %q, %v", got, err)
		}
	}
}

func TestLimitIsExact(t *testing.T) {
	tooMuch := errors.New("too much")
	for limit, want := range map[int]error{2: tooMuch, 3: nil} {
		if _, err := io.ReadAll(&Limited{iotest.DataErrReader(strings.NewReader("abc")), limit, tooMuch}); !errors.Is(err, want) {
			t.Errorf("a limit of %d gave %v", limit, err)
		}
	}
}
