package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/cli/upgrade"
	"github.com/fullbore-go/fullbore/internal/engine/logqueue"
	"github.com/fullbore-go/fullbore/internal/input/watch"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// A serverProcess runs a gateway for serve, and acts on signals one at a time.
type serverProcess struct {
	gateway           *gateway.Gateway
	log               *slog.Logger
	reloads           reloader
	origin            *upgrade.Origin
	pidFile           pidFile
	hangUps, upgrades chan os.Signal
}

func (f *serveFlags) serve(ctx context.Context) error {
	p := serverProcess{pidFile: pidFile(f.pidFile), hangUps: make(chan os.Signal, 1), upgrades: make(chan os.Signal, 1)}
	signal.Notify(p.hangUps, syscall.SIGHUP)
	defer signal.Stop(p.hangUps)
	upgrade.Notify(p.upgrades)
	defer signal.Stop(p.upgrades)

	var err error
	p.origin, err = upgrade.FindOrigin()
	if err != nil {
		return err
	}
	activated, err := activatedSockets()
	if err != nil {
		return exit.BadInput(err)
	}
	cfg, err := f.load()
	if err != nil {
		return exit.BadInput(err)
	}
	p.log = serverLog()
	defer logqueue.Flush(p.log)
	logWarnings(p.log, cfg)
	p.reloads = reloader{load: f.load, log: p.log}
	if f.watch {
		p.reloads.watcher = new(watch.Watcher)
		defer p.reloads.watcher.Close()
		p.reloads.watcher.Follow(cfg.Files(), cfg.Include...)
	}
	p.gateway, err = gateway.StartWithSockets(cfg, &gateway.Options{Dedicated: true, Log: p.log}, append(activated, p.origin.Sockets...))
	if err != nil {
		return err
	}
	p.reloads.gateway = p.gateway
	defer p.pidFile.remove()
	defer p.shutDown(ctx)
	if err := p.announce(); err != nil {
		p.gateway.HandOver() // no balancer has been told of this process, so the delay would serve nobody
		return err
	}
	p.run(ctx)
	return nil
}

// announce makes this process the one that the pid file and systemd name.
func (p *serverProcess) announce() error {
	if p.origin.IsUpgrade() {
		if !p.origin.TakeOver() {
			return errors.New("the old process called the upgrade off")
		}
	} else {
		if err := p.pidFile.write(os.Getpid()); err != nil {
			return err
		}
		notifyReady(p.log)
	}
	for _, address := range p.gateway.Addresses() {
		p.log.Info("listening", "address", address)
	}
	if p.gateway.AdminAddress().IsValid() {
		p.log.Info("admin port open", "address", p.gateway.AdminAddress())
	}
	return nil
}

// run returns when the process is told to end, or has handed its ports over.
func (p *serverProcess) run(ctx context.Context) {
	var polls <-chan time.Time
	if p.reloads.watcher != nil {
		polls = time.Tick(watchInterval)
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-p.hangUps:
			p.reloads.attempt(false)
		case <-p.reloads.retry:
			p.reloads.attempt(true)
		case <-polls:
			if p.reloads.watcher.Poll() {
				p.reloads.attempt(false)
			}
		case <-p.upgrades:
			handedOver := p.upgrade(ctx)
			if handedOver {
				return
			}
		}
	}
	notifyStopping(p.log)
	p.log.Info("shutting down; a second signal ends it at once")
}

func (p *serverProcess) shutDown(ctx context.Context) {
	if err := p.gateway.Shutdown(context.WithoutCancel(ctx)); err != nil {
		p.log.Warn(err.Error())
	}
}
