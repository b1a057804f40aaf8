package cli

import (
	"fmt"
	"os"

	"github.com/fullbore-go/fullbore/internal/output/savefile"
)

// A pidFile is the path of --pid-file, or empty.
type pidFile string

func pidLine(pid int) string { return fmt.Sprintln(pid) }

func (f pidFile) write(pid int) error {
	if f == "" {
		return nil
	}
	return savefile.Write(string(f), []byte(pidLine(pid)))
}

// remove leaves a file that names another process, such as a successor.
func (f pidFile) remove() {
	if info, err := os.Stat(string(f)); err != nil || !info.Mode().IsRegular() {
		return
	}
	if text, err := os.ReadFile(string(f)); err == nil && string(text) == pidLine(os.Getpid()) {
		_ = os.Remove(string(f))
	}
}
