package cli

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/fullbore-go/fullbore/internal/engine/logqueue"
)

// serverLog makes stderr the log of a command that serves, which then goes on whether or not that is
// read. What libraries print through package log takes the same way. The caller flushes it.
func serverLog() *slog.Logger {
	signal.Ignore(syscall.SIGPIPE)
	log := logqueue.Wrap(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	slog.SetDefault(log)
	return log
}
