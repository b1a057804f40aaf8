package cli

import (
	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/cli/loadflags"
	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

func newReport() *cobra.Command {
	var output loadtest.Output
	var checks []string
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Show saved load runs, and merge those that ran side by side",
		Long:  "Show saved load runs, and merge those that ran side by side. A file may be a log that holds results, and - is standard input.",
		Example: `  fullbore report run.json -o run.html
  fullbore report pod-*.json --check 'p99<50ms'
  kubectl logs -l job-name=load --tail=-1 | fullbore report - -o all.html`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			limits, err := check.Parse(checks)
			if err != nil {
				return exit.BadInput(err)
			}
			if err := output.Check(); err != nil {
				return err
			}
			sweep, err := readRuns(cmd, paths...)
			if err != nil {
				return err
			}
			passed := len(limits) == 0 || judgeAgain(sweep, limits)
			if err := output.Write(cmd.OutOrStdout(), sweep.Document()); err != nil {
				return err
			}
			if !passed {
				return exit.ErrReported
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&checks, "check", nil, "a `limit` on the merged result that decides the exit code, such as 'p99<50ms'; may repeat")
	loadflags.AddOutput(cmd.Flags(), &output)
	return cmd
}

// judgeAgain replaces the saved checks, and reports whether the result passes.
func judgeAgain(sweep *result.Sweep, limits []check.Limit) (passed bool) {
	search := sweep.IsSearch()
	if search {
		limits = check.ForSearch(limits)
	}
	passed = true
	for _, run := range sweep.Runs {
		run.Checks = check.Run(limits, run)
		passed = passed && result.Passed(run.Checks)
	}
	if search {
		return sweep.SearchOutcome() == result.Held
	}
	return passed
}

// readRuns merges all the results in some files.
func readRuns(cmd *cobra.Command, paths ...string) (*result.Sweep, error) {
	var all []*result.Sweep
	for _, path := range paths {
		read := result.ReadFile
		if path == "-" {
			read = func(string) ([]*result.Sweep, error) { return result.Read("standard input", cmd.InOrStdin()) }
		}
		sweeps, err := read(path)
		if err != nil {
			return nil, exit.BadInput(err)
		}
		all = append(all, sweeps...)
	}
	merged, err := result.Merge(all)
	return merged, exit.BadInput(err)
}
