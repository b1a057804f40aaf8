package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

func newDemo() *cobra.Command {
	each := units.Duration(3 * time.Second)
	var asJSON, showPage bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Load sample backends through the gateway, and show throughput and latency",
		Long: "Start sample backends, put the gateway before them, load it on each protocol, and show throughput\n" +
			"and latency. It needs no file and no network, and takes free loopback ports.\n\n" +
			"With --page, keep light traffic going to a sample shop with a slow server, to find on the status page.",
		Example: "  fullbore demo\n  fullbore demo -d 10s --json\n  fullbore demo --page",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if each <= 0 || time.Duration(each) > 24*time.Hour {
				return exit.BadInputf("-d must be more than 0, and at most 24h")
			}
			if showPage {
				return showPageDemo(cmd, time.Duration(each), asJSON)
			}
			runs, err := runDemo(cmd.Context(), time.Duration(each), cmd.ErrOrStderr())
			if err != nil && len(runs) == 0 {
				return err
			}
			if asJSON {
				err = errors.Join(err, result.WriteJSON(cmd.OutOrStdout(), result.NewSweep(runs...)))
			} else {
				err = errors.Join(err, writeDemo(cmd.OutOrStdout(), runs, cmd.Context().Err() != nil))
			}
			return errors.Join(err, demoFailures(runs))
		},
	}
	cmd.Flags().VarP(&each, "duration", "d", "how long to load each protocol")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the runs as one JSON object")
	cmd.Flags().BoolVar(&showPage, "page", false, "show the status page of a gateway with a slow server, until Ctrl-C or for -d")
	return cmd
}

func showPageDemo(cmd *cobra.Command, duration time.Duration, asJSON bool) error {
	if asJSON {
		return exit.BadInputf("--page measures nothing, so it has no --json")
	}
	ctx := cmd.Context()
	if cmd.Flags().Changed("duration") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, duration)
		defer cancel()
	}
	return runPageDemo(ctx, cmd.OutOrStdout())
}

func writeDemo(w io.Writer, runs []*result.Run, interrupted bool) error {
	var heading terminal.Line
	for _, name := range []string{"Protocol", "In flight", "Requests/s", "p50", "p99", "Requests", "Failed"} {
		heading = append(heading, terminal.Faint.Of(name))
	}
	rows := []terminal.Line{heading}
	for i, run := range runs {
		rows = append(rows, demoCells(demoRows[i].name, run))
	}
	title := fmt.Sprintf("load tester -> gateway -> %d backends", demoBackends)
	lines := slices.Concat([]terminal.Line{{terminal.Bold.Of(title)}, nil}, terminal.Columns(rows, 0), []terminal.Line{nil})
	if interrupted {
		lines = append(lines, terminal.Line{terminal.Yellow.Of("Interrupted: this is what was measured until then.")})
	}
	cores := fmt.Sprintf("%d cores", runtime.GOMAXPROCS(0))
	if runtime.GOMAXPROCS(0) == 1 {
		cores = "one core"
	}
	for _, note := range []string{
		"All three share " + cores + " of this machine, so the gateway alone would carry more.",
		"The load is as heavy as they can take, so latency is mostly time in queues.",
		"Next, fullbore demo --page shows how the status page finds a slow server.",
	} {
		lines = append(lines, terminal.Line{terminal.Faint.Of(note)})
	}
	return terminal.New(w).Print(lines)
}

func demoCells(name string, run *result.Run) terminal.Line {
	p50, p99, failed := "-", "-", terminal.Plain
	if run.HasLatency() {
		p50, p99 = figure.Milliseconds(run.Latency.P50), figure.Milliseconds(run.Latency.P99)
	}
	if run.Failed > 0 {
		failed = terminal.Red
	}
	return terminal.Line{
		terminal.Plain.Of(name), terminal.Plain.Of(figure.Count(uint64(run.Settings.Connections * run.Settings.Streams))),
		terminal.Bold.Of(figure.Number(run.Goodput)), terminal.Plain.Of(p50), terminal.Plain.Of(p99),
		terminal.Plain.Of(figure.Count(run.Requests)), failed.Of(figure.Count(run.Failed)),
	}
}

func demoFailures(runs []*result.Run) (err error) {
	for i, run := range runs {
		if run.Failed > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s requests failed; the statuses were %v, and the errors %v", demoRows[i].name,
				figure.Count(run.Failed), slices.Sorted(maps.Keys(run.Status)), slices.Sorted(maps.Values(run.ErrorSamples))))
		}
	}
	return err
}
