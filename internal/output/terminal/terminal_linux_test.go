package terminal

import (
	"os"
	"testing"
)

func TestColourFollowsTheEnvironment(t *testing.T) {
	pty, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skipf("skipped: no pseudo-terminal: %v", err)
	}
	defer pty.Close()
	for _, c := range []struct {
		term, noColour      string
		colour, interactive bool
	}{{"xterm", "", true, true}, {"xterm", "1", false, true}, {"dumb", "", false, false}} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColour)
		if screen := New(pty); screen.colour != c.colour || screen.Interactive() != c.interactive {
			t.Errorf("%+v: colour %v, interactive %v", c, screen.colour, screen.Interactive())
		}
	}
}
