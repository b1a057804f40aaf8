package cli

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/causal/causalreport"
	"github.com/fullbore-go/fullbore/internal/causal/causalrun"
	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/cli/loadflags"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/savefile"
)

type causalCommand struct {
	causalrun.Options
	output    loadtest.Output
	loadFlags []string
}

func newCausal() *cobra.Command {
	c := &causalCommand{Options: causalrun.Options{Duration: time.Minute}}
	cmd := &cobra.Command{
		Use:   "causal PACKAGE [-- ARGS...]",
		Short: "Predict how much a Go program would gain if each function or line were faster",
		Long: `Predict how much a Go program would gain if each function or line were faster.

The package is built and run, and one target at a time is made to seem faster by holding all else back.
Progress is a call of causal.Progress, a span from causal.Begin, a reply to --load, or an iteration of --bench.
It needs Linux and an installed Go.`,
		Example: `  fullbore causal ./examples/thumbnails -d 20s
  fullbore causal ./cmd/server --load http://localhost:8080/ -c 32 -o report.html -- -port 8080
  fullbore causal ./cmd/worker --func main.encode --func worker.go:42
  fullbore causal ./internal/queue --bench BenchmarkPush`,
		Args: cobra.ArbitraryArgs,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.VarP((*units.Duration)(&c.Duration), "duration", "d", "how long to experiment, from the first progress")
	flags.StringArrayVar(&c.Funcs, "func", nil, "a `target` to try, as a function's name or FILE:LINE, in place of those picked from a CPU profile; may repeat")
	flags.StringVar(&c.Point, "point", "", "the `name` of the progress point or span to measure (default the busiest)")
	flags.StringVar(&c.Source.Benchmark, "bench", "", "run the package's benchmark of this `name`")
	flags.BoolVar(&c.ShowOutput, "show-output", false, "pass the program's output on to stderr")
	loadflags.AddOutput(flags, &c.output)
	flags.StringVar(&c.Traffic.URL, "load", "", "send requests to this `URL`, and measure their rate, or with -R their latency")
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	loadflags.AddSteadyLoad(all, &c.Traffic.Load)
	loadflags.AddRequest(all, &c.Traffic.Request)
	all.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"duration", "requests", "ramp", "warmup"}, flag.Name) {
			flags.AddFlag(flag)
			c.loadFlags = append(c.loadFlags, flag.Name)
		}
	})
	return cmd
}

func (c *causalCommand) run(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, c.Args = args[:dash], args[dash:]
	}
	if err := c.check(cmd.Flags(), args); err != nil {
		return err
	}
	c.Source.Package = args[0]
	report, err := c.Run(cmd.Context(), cmd.ErrOrStderr())
	if report == nil {
		return err
	}
	// Saving comes first, since printing to a closed pipe ends the process.
	for _, path := range c.output.Files {
		err = errors.Join(err, saveCausal(path, report))
	}
	if c.output.JSON {
		return errors.Join(err, causalreport.WriteJSON(cmd.OutOrStdout(), report))
	}
	return errors.Join(err, causalreport.WriteText(cmd.OutOrStdout(), report))
}

func (c *causalCommand) check(flags *pflag.FlagSet, packages []string) error {
	stray := slices.IndexFunc(c.loadFlags, flags.Changed)
	switch {
	case len(packages) == 0 || packages[0] == "":
		return exit.BadInputf("name the package to build, such as . or ./cmd/server")
	case len(packages) > 1:
		return exit.BadInputf("causal takes one package; the program's own arguments, such as %q, go after --", packages[1])
	case c.Duration < time.Second || c.Duration > 24*time.Hour:
		return exit.BadInputf("-d must be from 1s to 24h")
	case slices.Contains(c.Funcs, ""):
		return exit.BadInputf("--func is empty; name a function, such as main.encode, or a line, such as worker.go:42")
	case c.Traffic.URL == "" && stray >= 0:
		return exit.BadInputf("--%s describes the load, so it needs --load URL; the program's own flags go after --", c.loadFlags[stray])
	case c.Traffic.URL != "" && c.Source.Benchmark != "":
		return exit.BadInputf("--bench and --load are two kinds of work; give one")
	}
	return c.output.Check()
}

func saveCausal(path string, report *experiment.Report) error {
	write := causalreport.WriteHTML
	if strings.EqualFold(filepath.Ext(path), ".json") {
		write = causalreport.WriteJSON
	}
	var content bytes.Buffer
	if err := write(&content, report); err != nil {
		return err
	}
	return savefile.Write(path, content.Bytes())
}
