// Package command runs a tree of cobra commands, with the project's help text, signals and exit codes.
package command

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// helpTemplate puts the examples first, since most readers need no more.
const helpTemplate = `{{with .Example}}Examples:
{{.}}

{{end}}{{with or .Long .Short}}{{. | trimTrailingWhitespaces}}

{{end}}{{.UsageString}}`

// Run executes root and returns the exit code. Ctrl-C or SIGTERM ends the command's context, and a
// second one ends the process.
func Run(root *cobra.Command) int {
	ctx, stop := exit.SignalContext()
	defer stop()
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetHelpTemplate(helpTemplate)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{if .HasExample}}", "{{if false}}", 1))
	started := false // an error from before the command starts is a usage error
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit.Print(cmd.ErrOrStderr(), err)
	if !started {
		fmt.Fprintf(cmd.ErrOrStderr(), "See '%s --help'.\n", cmd.CommandPath())
		err = exit.BadInput(err)
	}
	return exit.Code(err)
}
