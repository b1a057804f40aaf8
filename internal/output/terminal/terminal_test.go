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

func TestLayoutCountsCellsAndNotCharacters(t *testing.T) {
	var rows []Line
	for _, name := range []string{"日本語", "abcdef", "한글", "e\u0301", "👩\u200d💻"} {
		rows = append(rows, Line{Plain.Of(name), Plain.Of("|")})
	}
	lines := append(Columns(rows, 0), Wrap(Plain.Of("注 "), Plain.Of("東京 大阪 京都"), 12)...)
	var out strings.Builder
	if err := New(&out).Print(lines); err != nil {
		t.Fatal(err)
	}
	want := "日本語  |\nabcdef  |\n한글    |\ne\u0301       |\n👩\u200d💻      |\n注 東京 大阪\n   京都\n"
	if out.String() != want {
		t.Fatalf("got\n%s\nwant\n%s", out.String(), want)
	}
}
