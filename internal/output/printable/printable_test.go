package printable

import "testing"

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 日本 \"q\" \\":   "plain é 日本 \"q\" \\",
		"\x1b[2J\x1b]0;t\a":     `\x1b[2J\x1b]0;t\a`,
		"a\r\nb\x7f":            `a\r\nb\x7f`,
		"\u009b31m \x9b \u202e": `\u009b31m \x9b \u202e`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestClip(t *testing.T) {
	for text, want := range map[string]string{"日本語です": "日本語です", "日本語ですね": "日本語で…", "abc\x1b": `abc\…`} {
		if got := Clip(text, 5); got != want {
			t.Errorf("Clip(%q) = %q, want %q", text, got, want)
		}
	}
}
