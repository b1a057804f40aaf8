// Package scenariocmd is the command line of a program that calls load.Main. It is apart from package cli, so that
// such a program links no other product.
package scenariocmd

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/cli/command"
	"github.com/fullbore-go/fullbore/internal/cli/loadflags"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
)

// A Builder prepares the scenario once the flags are parsed. Only the TLS fields of tlsFlags are set.
type Builder func(ctx context.Context, tlsFlags *loadtest.Request) (*loadtest.Subject, error)

// Main runs a scenario with the process's arguments, and returns the exit code.
func Main(build Builder) int {
	cmd := newCommand(build)
	if err := adoptGoFlags(cmd.Flags()); err != nil {
		panic(err) // a mistake in the program; package flag also panics on a flag that is defined twice
	}
	cmd.SetArgs(withTwoDashes(os.Args[1:]))
	return command.Run(cmd)
}

func newCommand(build Builder) *cobra.Command {
	options := loadtest.Options{Load: loadtest.Load{Dedicated: true}}
	var tlsFlags loadtest.Request
	name := filepath.Base(os.Args[0])
	cmd := &cobra.Command{
		Use:   name,
		Short: "Run a load scenario, and report the rate and latency of its iterations and steps",
		Example: strings.ReplaceAll(`  NAME -c 50 -d 10s
  NAME -R 200 -c 100 -d 1m --check 'p99<500ms' --check 'failed<0.1%' -o run.html`, "NAME", name),
		Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			subject, err := build(cmd.Context(), &tlsFlags)
			if err != nil {
				return err
			}
			return options.Execute(cmd.Context(), subject, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	addFlags(cmd.Flags(), &options, &tlsFlags)
	cmd.InitDefaultHelpFlag() // now, so that adoptGoFlags sees it
	cmd.SetFlagErrorFunc(loadflags.ExplainError)
	return cmd
}

// addFlags defines the flags of "fullbore load" that apply to a scenario, and words them for one.
func addFlags(flags *pflag.FlagSet, options *loadtest.Options, tlsFlags *loadtest.Request) {
	loadflags.AddOptions(flags, options)
	for name, usage := range map[string]string{
		"connections": "virtual users; a list such as 1,10,50 runs a sweep (default 10, or 64 with -R)",
		"requests":    "exactly how many iterations to run",
		"rate":        "iterations per second over all users, started on schedule whatever the replies do",
		"timeout":     "how long an iteration may take, besides its think time (default 30s)",
		"check":       "a `limit` that decides the exit code, such as 'failed<0.1%', or 'STEP:p99<50ms' for a step; may repeat",
	} {
		flags.Lookup(name).Usage = usage
	}
	flags.Lookup("streams").Hidden = true
	requestFlags := pflag.NewFlagSet("", pflag.ContinueOnError)
	loadflags.AddRequest(requestFlags, tlsFlags)
	for _, name := range []string{"insecure", "legacy-tls", "cacert", "cert", "key"} {
		flags.AddFlag(requestFlags.Lookup(name))
	}
}

// adoptGoFlags adds the flags that the program defined with package flag.
func adoptGoFlags(flags *pflag.FlagSet) (err error) {
	flag.VisitAll(func(own *flag.Flag) {
		if isDefined(flags, own.Name) {
			err = fmt.Errorf("load: the program's flag %q is also one of load's; give it another name", own.Name)
			return
		}
		flags.AddGoFlag(own)
	})
	if err != nil {
		return err
	}
	return flag.CommandLine.Parse(nil) // for libraries that ask flag.Parsed
}

func isDefined(flags *pflag.FlagSet, name string) bool {
	if flags.Lookup(name) != nil {
		return true
	}
	return len(name) == 1 && flags.ShorthandLookup(name) != nil
}

// withTwoDashes lets the program's flags keep the spelling of package flag. pflag would read -name as -n ame.
func withTwoDashes(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if len(name) > 2 && name[0] == '-' && flag.Lookup(name[1:]) != nil {
			args[i] = "-" + arg
		}
	}
	return args
}
