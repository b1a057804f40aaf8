package cli

import (
	"log/slog"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/input/watch"
)

const (
	watchInterval = 250 * time.Millisecond
	// watchRetry paces new tries after a failed reload, whose cause may be a file or port that is not watched.
	watchRetry = 5 * time.Second
)

// A reloader keeps a running gateway in step with its files.
type reloader struct {
	gateway *gateway.Gateway
	load    func() (*gateway.Config, error)
	log     *slog.Logger
	watcher *watch.Watcher   // nil without --watch
	failure string           // of the last reload
	retry   <-chan time.Time // nil unless a try is planned
}

// attempt reloads, tells systemd, and with --watch plans the next try after a failure.
func (r *reloader) attempt(isRetry bool) {
	notifyReloading(r.log)
	defer notifyReady(r.log)
	r.retry = nil
	succeeded := r.reload(isRetry)
	if !succeeded && r.watcher != nil {
		r.retry = time.After(watchRetry)
	}
}

// reload reports whether it succeeded. A retry that fails as the last reload did is not logged again.
func (r *reloader) reload(isRetry bool) bool {
	var cfg *gateway.Config
	err := r.gateway.ReloadFrom(func() (_ *gateway.Config, err error) {
		cfg, err = r.load()
		return cfg, err
	})
	if err != nil {
		if !isRetry || err.Error() != r.failure {
			for problem := range strings.SplitSeq(err.Error(), "\n") {
				r.log.Error("reload failed; the old configuration goes on", "problem", problem)
			}
		}
		r.failure = err.Error()
		return false
	}
	r.failure = ""
	if r.watcher != nil {
		r.watcher.Follow(cfg.Files(), cfg.Include...)
	}
	logWarnings(r.log, cfg)
	r.log.Info("reloaded", "listening", r.gateway.Addresses())
	return true
}

func logWarnings(log *slog.Logger, cfg *gateway.Config) {
	for _, warning := range cfg.Warnings() {
		log.Warn(warning)
	}
}
