package overlay

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
)

// A watchdog is a shell that cleans up if this process is killed. A nil watchdog does nothing: without a shell, only an
// orderly exit cleans up.
type watchdog struct {
	shell *exec.Cmd
	// stdin is the shell's stdin. The kernel closes it however this process exits.
	stdin io.Closer
}

// startWatchdog starts a shell that runs command once its stdin is closed. In the command, $0 is the argument.
func startWatchdog(command, argument string) *watchdog {
	shell := exec.Command("sh", "-c", `trap "" HUP INT TERM; read -r _; `+command, argument)
	detach(shell)
	stdin, err := shell.StdinPipe()
	if err != nil {
		return nil
	}
	err = shell.Start()
	if err != nil {
		return nil
	}
	return &watchdog{shell, stdin}
}

// watchGroup kills a program's children if this process dies. The kernel then kills only the program itself.
func watchGroup(leader *os.Process) *watchdog {
	return startWatchdog(`kill -s KILL -- "-$0"`, strconv.Itoa(leader.Pid))
}

// stop stops the shell without running its command.
func (s *watchdog) stop() {
	if s != nil {
		_ = s.shell.Process.Kill()
		_ = s.shell.Wait() // which closes its stdin
	}
}

// A workFolder is temporary, and is removed even if this process is killed.
type workFolder struct {
	path     string
	watchdog *watchdog
}

func newWorkFolder() (*workFolder, error) {
	folder, err := os.MkdirTemp("", "fullbore-causal-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder to build in: %w; set TMPDIR to one that can be written", err)
	}
	return &workFolder{folder, startWatchdog(`rm -rf -- "$0"`, folder)}, nil
}

func (w *workFolder) remove() {
	os.RemoveAll(w.path)
	w.watchdog.stop()
}
