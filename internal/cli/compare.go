package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/cli/loadflags"
	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

type compareCommand struct {
	load    loadtest.Load
	request loadtest.Request
	output  loadtest.Output
	checks  []string
}

func newCompare() *cobra.Command {
	c := compareCommand{load: loadtest.Load{Dedicated: true}}
	cmd := &cobra.Command{
		Use:   "compare FIRST SECOND",
		Short: "Compare two saved runs, or two URLs, and say whether the difference is more than noise",
		Long: `Compare two saved runs, or two URLs, and say whether the difference is more than noise.

URLs are loaded in alternating slices, so that a machine's drift hits both alike. -d and -n are for each.
A check passes only if its whole 95% interval meets the limit. While one is inconclusive, URLs are loaded for
up to three times -d.`,
		Example: `  fullbore compare before.json after.json --check 'p99<+10%'
  fullbore compare http://localhost:8080/ http://localhost:8081/ -c 32 -d 10s`,
		Args: cobra.ExactArgs(2),
		RunE: c.run,
	}
	cmd.Flags().StringArrayVar(&c.checks, "check", nil, "a `limit` that decides the exit code, such as 'p99<+10%' or 'rate>-5%'; may repeat")
	loadflags.AddOutput(cmd.Flags(), &c.output)
	loadflags.AddSteadyLoad(cmd.Flags(), &c.load)
	loadflags.AddRequest(cmd.Flags(), &c.request)
	cmd.SetFlagErrorFunc(loadflags.ExplainError)
	return cmd
}

func (c *compareCommand) run(cmd *cobra.Command, args []string) error {
	limits, err := check.ParseForComparison(c.checks)
	if err != nil {
		return exit.BadInput(err)
	}
	if err := c.output.Check(); err != nil {
		return err
	}
	var comparison *result.Comparison
	saved := isSavedRun(args[0])
	switch {
	case saved != isSavedRun(args[1]):
		return exit.BadInputf("give two saved runs or two URLs; only one of %s and %s is a file", result.RedactURL(args[0]), result.RedactURL(args[1]))
	case saved:
		comparison, err = compareSaved(cmd, args, limits)
	default:
		comparison, err = c.compareURLs(cmd, args, limits)
	}
	if err != nil {
		return err
	}
	err = c.output.Write(cmd.OutOrStdout(), comparison)
	switch {
	case err != nil:
		return err
	case comparison.First.Succeeded == 0 || comparison.Second.Succeeded == 0:
		return errors.New("no request succeeded on one side")
	case !result.Passed(comparison.Checks):
		return exit.ErrReported
	}
	return nil
}

// isSavedRun tells a file, even a missing one, from a URL that lacks its scheme.
func isSavedRun(argument string) bool {
	if strings.Contains(argument, "://") {
		return false
	}
	if argument == "-" {
		return true
	}
	if info, err := os.Stat(argument); err == nil && !info.IsDir() {
		return true
	}
	host, _, _ := strings.Cut(argument, "/")
	hasPort := strings.Contains(host, ":") && filepath.VolumeName(argument) == ""
	if hasPort || host == "localhost" {
		return false
	}
	looksLikeDomain := strings.Contains(strings.Trim(host, "."), ".")
	return !looksLikeDomain || slices.Contains([]string{".json", ".jsonl", ".log", ".txt", ".html"}, filepath.Ext(argument))
}

func compareSaved(cmd *cobra.Command, paths []string, limits []check.Limit) (*result.Comparison, error) {
	var err error
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"check", "json", "output"}, flag.Name) {
			err = exit.BadInputf("--%s is for comparing two URLs, and these are saved runs", flag.Name)
		}
	})
	if err != nil {
		return nil, err
	}
	var runs [2]*result.Run
	for i, path := range paths {
		sweep, err := readRuns(cmd, path)
		if err != nil {
			return nil, err
		}
		if len(sweep.Runs) > 1 {
			return nil, exit.BadInputf("%s holds a sweep of %d runs; compare takes one run on each side", path, len(sweep.Runs))
		}
		runs[i] = sweep.Runs[0]
	}
	comparison := result.Compare(runs[0], runs[1])
	comparison.Checks = check.Comparison(limits, comparison)
	return comparison, nil
}

func (c *compareCommand) compareURLs(cmd *cobra.Command, urls []string, limits []check.Limit) (_ *result.Comparison, err error) {
	var subjects [2]*loadtest.Subject
	for i, url := range urls {
		subjects[i], err = c.request.Subject(cmd.Context(), url)
		if err != nil {
			return nil, err
		}
	}
	return c.load.Compare(cmd.Context(), subjects[0], subjects[1], limits, cmd.ErrOrStderr())
}
