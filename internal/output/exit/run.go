package exit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// usage puts the examples first, since most readers need no more.
const usage = `{{with .Example}}Examples:
{{.}}

{{end}}{{with or .Long .Short}}{{. | trimTrailingWhitespaces}}

{{end}}{{.UsageString}}`

// Run executes root and returns the exit code. Ctrl-C or SIGTERM ends the command's context, and a
// second one ends the process.
func Run(root *cobra.Command) int {
	ctx, stop := SignalContext()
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
		return usageError
	}
	return failed
}
