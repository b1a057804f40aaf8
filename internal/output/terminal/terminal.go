// Package terminal writes styled lines, and redraws a block of them in place. Elsewhere than on a terminal it writes
// plain text. All text passes through package printable on its way out.
package terminal

import (
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// Style is a colour or a weight, as the parameter of its ANSI sequence.
type Style string

// The styles. They use the terminal's own palette, which suits its background.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// The escape sequences that Redraw uses.
const (
	noWrap     = "\x1b[?7l"
	wrap       = "\x1b[?7h"
	eraseLine  = "\x1b[K"
	eraseBelow = "\x1b[J"
)

// Span is text in one style.
type Span struct {
	style Style
	text  string
}

// Of returns text in the style.
func (s Style) Of(text string) Span { return Span{s, printable.Line(text)} }

// Width returns the number of cells that the text takes: two for a CJK character, none for a combining mark.
//
// This is the function behind lipgloss.Width. Importing lipgloss itself would make every command read
// terminfo, and run "tmux info", before main starts.
func (s Span) Width() int { return ansi.StringWidth(s.text) }

// Line is one line of output.
type Line []Span

// Screen is a destination of lines. It is not safe for concurrent use.
type Screen struct {
	out    io.Writer
	size   func() (width, height int) // nil unless out is a terminal
	colour bool
	drawn  int // lines that the next Redraw replaces
}

// New returns the screen of out. It uses colour on a terminal, unless NO_COLOR is set.
func New(out io.Writer) *Screen {
	screen := &Screen{out: out}
	file, isFile := out.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return screen
	}
	hasEscapes := enableEscapes(file)
	if !hasEscapes {
		return screen
	}
	screen.colour = os.Getenv("NO_COLOR") == ""
	screen.size = func() (int, int) {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
		return 80, 24
	}
	return screen
}

// Interactive reports whether Redraw shows anything.
func (s *Screen) Interactive() bool { return s.size != nil }

// Print writes lines that stay.
func (s *Screen) Print(lines []Line) error {
	_, err := io.WriteString(s.out, s.text(lines))
	return err
}

// Redraw replaces what the last Redraw showed; with no lines it erases that. Each call leaves the terminal as it
// found it, cursor and all, so that a program may exit at any time.
func (s *Screen) Redraw(lines []Line) {
	if !s.Interactive() || s.drawn+len(lines) == 0 {
		return
	}
	// A line that wraps or scrolls off the top could not be found again.
	_, height := s.size()
	lines = lines[:min(len(lines), height-1)]
	frame := "\r"
	if s.drawn > 0 {
		frame += "\x1b[" + strconv.Itoa(s.drawn) + "A"
	}
	s.drawn = len(lines)
	frame += noWrap + strings.ReplaceAll(s.text(lines), "\n", eraseLine+"\n") + wrap + eraseBelow
	_, _ = io.WriteString(s.out, frame) // a view that cannot be shown is no reason to stop the work
}

func (s *Screen) text(lines []Line) string {
	var all strings.Builder
	for _, line := range lines {
		var text strings.Builder
		for _, span := range line {
			if s.colour && span.style != Plain && span.text != "" {
				text.WriteString("\x1b[" + string(span.style) + "m" + span.text + "\x1b[0m")
			} else {
				text.WriteString(span.text)
			}
		}
		all.WriteString(strings.TrimRight(text.String(), " ") + "\n")
	}
	return all.String()
}
