// Package exit runs a command, and turns signals into its context and its error into an exit code.
package exit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// The exit codes besides 0.
const (
	failed      = 1 // the command ran, and the outcome is bad
	wrongCall   = 2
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

// usage puts the examples first, since most readers need no more.
const usage = `{{with .Example}}Examples:
{{.}}

{{end}}{{with or .Long .Short}}{{. | trimTrailingWhitespaces}}

{{end}}{{.UsageString}}`

// Run executes root and returns the exit code. Ctrl-C or SIGTERM ends the command's context, and a
// second one ends the process.
func Run(root *cobra.Command) int {
	ctx, stop := signalContext()
	defer stop()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetHelpTemplate(usage)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{if .HasExample}}", "{{if false}}", 1))
	began := false // whatever cobra refuses before this is a wrong call
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		began = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, ErrReported) {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
		}
	}
	if !began {
		fmt.Fprintf(cmd.ErrOrStderr(), "See '%s --help'.\n", cmd.CommandPath())
	}
	if _, wrong := errors.AsType[inputError](err); wrong || !began {
		return wrongCall
	}
	return failed
}

// sameSignal is the time within which two signals count as one. timeout(1) and some supervisors
// signal a process and then its group.
const sameSignal = 100 * time.Millisecond

func signalContext() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		first := time.Now()
		cancel()
		for range signals {
			if time.Since(first) > sameSignal {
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
