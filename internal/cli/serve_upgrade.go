package cli

import (
	"context"
	"os"
	"syscall"

	"github.com/fullbore-go/fullbore/internal/cli/upgrade"
)

// upgrade reports whether a new process has taken over. Reloads wait meanwhile, so that the ports stay
// those that it was given.
func (p *serverProcess) upgrade(ctx context.Context) bool {
	notifyReloading(p.log)
	successor, err := p.awaitSuccessor(ctx)
	var pid int
	if err == nil {
		pid, err = successor.TakeOver()
	}
	if err != nil {
		if ctx.Err() == nil {
			p.log.Error("upgrade failed; this process goes on", "problem", err)
			notifyReady(p.log)
		}
		return false
	}

	// Whoever sees the new pid must reach only the new process.
	p.gateway.HandOver()
	if err := p.pidFile.write(pid); err != nil {
		p.log.Error("the pid file does not name the new process", "problem", err)
	}
	notifySuccessor(p.log, pid)
	successor.Release()
	p.forwardSignals(ctx, pid)
	if !underSystemd() { // which learns of a crash only if it inherits the zombie
		successor.Reap()
	}
	p.log.Info("upgraded; this process drains", "new_pid", pid)
	return true
}

// awaitSuccessor returns a new process that serves, or has failed to.
func (p *serverProcess) awaitSuccessor(ctx context.Context) (*upgrade.Successor, error) {
	successor, err := p.startSuccessor()
	for err == nil {
		select {
		case <-successor.Started:
			return successor, nil
		case <-ctx.Done():
			successor.Abort()
			return nil, ctx.Err()
		case <-p.upgrades:
			if successor.Outdated() {
				successor.Abort()
				successor, err = p.startSuccessor()
			} else {
				p.log.Warn("an upgrade to this binary is already under way")
			}
		}
	}
	return nil, err
}

func (p *serverProcess) startSuccessor() (*upgrade.Successor, error) {
	p.log.Info("upgrading", "binary", p.origin.Binary)
	sockets, err := p.gateway.Sockets()
	if err != nil {
		return nil, err
	}
	return upgrade.Start(p.origin.Binary, sockets)
}

// forwardSignals passes on what was meant for the gateway, and came while the pid file still named this process.
func (p *serverProcess) forwardSignals(ctx context.Context, pid int) {
	process, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer func() { _ = process.Release() }()
	switch {
	case ctx.Err() != nil:
		_ = process.Signal(syscall.SIGTERM)
	case len(p.hangUps) > 0:
		_ = process.Signal(syscall.SIGHUP)
	}
}
