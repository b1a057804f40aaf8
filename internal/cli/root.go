// Package cli is the fullbore command: it turns flags into a call, and a result into text.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/cli/command"
)

// Main runs the command and returns its exit code.
func Main(args []string) int {
	root := New()
	root.SetArgs(args)
	return command.Run(root)
}

// New returns the tree of commands.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:   "fullbore",
		Short: "An API gateway and a load tester that move traffic at the machine's limit",
		Example: `  fullbore demo
  fullbore serve --listen :8080 --to http://127.0.0.1:9000
  fullbore load http://localhost:8080/ -c 64 -d 10s`,
		Version: version(),
	}
	root.AddCommand(
		newDemo(),
		newServe(),
		newCheck(),
		newImport(),
		newLoad(),
		newReport(),
		newCompare(),
		newEcho(),
		newWarm(),
		newPurge(),
		newDiagnose(),
		newCausal(),
		newVersion(),
	)
	return root
}
