// Package exit turns signals into a command's context, and its error into a message and an exit code.
package exit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// The exit codes besides 0.
const (
	failed      = 1 // the command ran, and the outcome is bad
	usageError  = 2
	interrupted = 130
)

// ErrReported ends a command with exit code 1 and no message, when its output already says why.
var ErrReported = errors.New("failed")

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// BadInput marks an error as the fault of a flag, an argument or a file, for exit code 2. It returns nil for nil.
func BadInput(err error) error {
	if err == nil {
		return nil
	}
	return inputError{err}
}

// BadInputf is BadInput for a new error.
func BadInputf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// Code returns the exit code for a command's error.
func Code(err error) int {
	if err == nil {
		return 0
	}
	if _, isInput := errors.AsType[inputError](err); isInput {
		return usageError
	}
	return failed
}

// Print writes a command's error in a form that is safe for a terminal. It writes nothing for ErrReported.
func Print(w io.Writer, err error) {
	if errors.Is(err, ErrReported) {
		return
	}
	for line := range strings.Lines(err.Error()) {
		line = strings.TrimSuffix(line, "\n")
		fmt.Fprintln(w, printable.Line(strings.ReplaceAll(line, "\t", "  ")))
	}
}

// duplicateSignalWindow is the time within which two signals count as one. timeout(1) and some supervisors
// signal a process and then its group.
const duplicateSignalWindow = 100 * time.Millisecond

// SignalContext returns a context that Ctrl-C or SIGTERM ends, and a function that releases it. A second signal ends
// the process.
func SignalContext() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		first := time.Now()
		cancel()
		for range signals {
			if time.Since(first) > duplicateSignalWindow {
				os.Exit(interrupted)
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}
