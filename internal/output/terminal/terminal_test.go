package terminal

import (
	"strings"
	"testing"
)

func TestAPipeGetsPlainTextAndNoLiveView(t *testing.T) {
	var out strings.Builder
	screen := New(&out)
	screen.Redraw([]Line{{Bold.Of("live")}})
	lines := Columns([]Line{{Red.Of("µs"), Plain.Of("1")}, {Plain.Of("\x1b[2J"), Plain.Of("100")}}, 0)
	lines = append(lines, Wrap(Bold.Of("! "), Plain.Of("one two three"), 9)...)
	if err := screen.Print(append(lines, Line{Sparkline([]float64{0, 4, 7})})); err != nil {
		t.Fatal(err)
	}
	if want := "µs         1\n\\x1b[2J  100\n! one two\n  three\n▁▅█\n"; out.String() != want {
		t.Fatalf("got %q, want %q", out.String(), want)
	}
}

func TestRedrawReplacesWhatFitsTheScreen(t *testing.T) {
	var out strings.Builder
	screen := &Screen{out: &out, colour: true, size: func() (int, int) { return 80, 3 }}
	screen.Redraw([]Line{{Red.Of("a")}, {Plain.Of("b")}, {Plain.Of("too many")}})
	screen.Redraw(nil)
	screen.Redraw(nil)
	want := "\r\x1b[?7l\x1b[31ma\x1b[0m\x1b[K\nb\x1b[K\n\x1b[?7h\x1b[J" + "\r\x1b[2A\x1b[?7l\x1b[?7h\x1b[J"
	if out.String() != want {
		t.Fatalf("got %q, want %q", out.String(), want)
	}
}
