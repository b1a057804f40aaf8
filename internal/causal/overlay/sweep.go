package overlay

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
)

// A sweeper is a shell that cleans up if this process dies first. The nil sweeper does nothing: without a shell,
// only an orderly exit cleans up.
type sweeper struct {
	shell *exec.Cmd
	// lifeline is closed by any exit.
	lifeline io.Closer
}

// startSweeper runs a command, in which $0 is the argument, once the lifeline is closed.
func startSweeper(command, argument string) *sweeper {
	shell := exec.Command("sh", "-c", `trap "" HUP INT TERM; read -r _; `+command, argument)
	detach(shell)
	lifeline, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return nil
	}
	return &sweeper{shell, lifeline}
}

// sweepGroup covers a program's children. The kernel ends only the program itself along with this process.
func sweepGroup(leader *os.Process) *sweeper {
	return startSweeper(`kill -s KILL -- "-$0"`, strconv.Itoa(leader.Pid))
}

// dismiss ends the sweeper with its command not run.
func (s *sweeper) dismiss() {
	if s != nil {
		_, _ = s.shell.Process.Kill(), s.shell.Wait() // which closes the lifeline
	}
}

// A workFolder is temporary, and is removed even if this process is killed.
type workFolder struct {
	path    string
	sweeper *sweeper
}

func newWorkFolder() (*workFolder, error) {
	folder, err := os.MkdirTemp("", "fullbore-causal-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder to build in: %w; set TMPDIR to one that can be written", err)
	}
	return &workFolder{folder, startSweeper(`rm -rf -- "$0"`, folder)}, nil
}

func (w *workFolder) remove() {
	os.RemoveAll(w.path)
	w.sweeper.dismiss()
}
