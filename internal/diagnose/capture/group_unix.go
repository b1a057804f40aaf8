//go:build unix

package capture

import (
	"os/exec"
	"syscall"
)

// A group is a process group of its own, so that a terminal's Ctrl-C leaves the program up for its last profiles,
// and so that its children end with it.
type group struct {
	id int
	// guard is a shell in the group that kills it when its input closes: when this process ends, however it does.
	// It also keeps the group's number from being used again.
	guard *exec.Cmd
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &group{id: cmd.Process.Pid}
	guard := exec.Command("/bin/sh", "-c", `trap "" TERM INT HUP; read -r line; kill -KILL 0`)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	_, guardErr := guard.StdinPipe()
	if guardErr == nil {
		guardErr = guard.Start()
	}
	if guardErr == nil { // an image may have no shell
		g.guard = guard
	}
	return g, nil
}

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

func (g *group) kill() {
	_ = syscall.Kill(-g.id, syscall.SIGKILL)
	if g.guard != nil {
		_ = g.guard.Wait()
	}
}
