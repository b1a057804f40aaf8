package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/cli/loadflags"
	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/baseline"
	"github.com/fullbore-go/fullbore/internal/diagnose/diagnoseview"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/savefile"
)

type diagnoseCommand struct {
	diagnoseInput
	diagnose.Options
	baseline string
	output   loadtest.Output
}

func newDiagnose() *cobra.Command {
	var c diagnoseCommand
	cmd := &cobra.Command{
		Use:   "diagnose [ADDRESS] [FILE...] [-- PROGRAM [ARGUMENT...]]",
		Short: "Find what slows a Go service down: the limit, the line and the fix",
		Long: `Find what slows a Go service down: the limit that it is at, the lines that cost most, and what to change.

ADDRESS is where the service has net/http/pprof. A FILE is a gctrace log, a pprof profile, a goroutine dump, an
execution trace or a saved run, and - is standard input. A PROGRAM is started with gctrace on, and stopped at the end.`,
		Example: `  fullbore diagnose localhost:6060
  fullbore diagnose localhost:6060 --load http://localhost:8080/ -c 64 --source . -o report.html -o run.zip
  fullbore diagnose localhost:6060 --load http://localhost:8080/ -c 64 --baseline run.zip
  fullbore diagnose gc.log heap.pb.gz
  fullbore diagnose --load http://localhost:8080/ -- ./server -flag`,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.Source, "source", "", "the program's source `folder`, for excerpts and the compiler's escape analysis")
	flags.StringVar(&c.baseline, "baseline", "", "show what changed since the run in this .zip or .json `file`")
	flags.BoolVar(&c.output.JSON, "json", false, "print one JSON object in place of the summary")
	flags.StringArrayVarP(&c.output.Files, "output", "o", nil, "save a .html report, the .json findings, or the whole run as a .zip `file`; may repeat")
	c.addFlags(flags)
	cmd.SetFlagErrorFunc(loadflags.ExplainError)
	return cmd
}

func (c *diagnoseCommand) run(cmd *cobra.Command, args []string) error {
	if err := cmp.Or(c.parseArgs(cmd, args), c.check()); err != nil {
		return exit.BadInput(err)
	}
	if c.live.Load == nil { // a load must not be slowed by collections
		limitMemory()
	}
	before, err := c.readBaseline(cmd)
	if err != nil {
		return exit.BadInputf("--baseline: %w", err)
	}
	found, failure := c.gather(cmd)
	if found == nil {
		return failure
	}
	report := &diagnoseview.Report{Diagnosis: diagnose.Analyse(found, c.Options), Evidence: found}
	if before != nil {
		report.Change = baseline.Compare(c.baseline, before, report.Diagnosis)
	}
	var errs []error
	for _, path := range c.output.Files { // first, since printing to a closed pipe ends the process
		var data bytes.Buffer
		err = writerOf(path, report)(&data)
		if err == nil {
			err = savefile.Write(path, data.Bytes())
		}
		errs = append(errs, err)
	}
	write := report.WriteText
	if c.output.JSON {
		write = report.WriteJSON
	}
	return errors.Join(append(errs, write(cmd.OutOrStdout()), failure)...)
}

// limitMemory sets a soft memory limit, so that the heap does not double when the input is near its size limits.
func limitMemory() {
	const limit = 640 << 20
	if debug.SetMemoryLimit(-1) > limit {
		debug.SetMemoryLimit(limit)
	}
}

// writerOf picks the output format by a file's extension. It returns nil for an unknown one.
func writerOf(path string, report *diagnoseview.Report) func(io.Writer) error {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".html", ".htm":
		return report.WriteHTML
	case ".json":
		return report.WriteJSON
	case ".zip":
		return report.Evidence.Save
	}
	return nil
}

// check validates the output paths and --source before the run, so that a mistake does not waste it.
func (c *diagnoseCommand) check() error {
	for _, path := range c.output.Files {
		if writerOf(path, &diagnoseview.Report{}) == nil {
			return fmt.Errorf("-o %s: the name must end in .html for a report, .json for the findings, or .zip for the whole run", path)
		}
		if err := savefile.Check(path); err != nil {
			return fmt.Errorf("-o: %w", err)
		}
	}
	if c.Source == "" {
		return nil
	}
	if _, err := os.ReadDir(c.Source); err != nil {
		return fmt.Errorf("--source names the folder with the program's source: %w", err)
	}
	return nil
}

func (c *diagnoseCommand) readBaseline(cmd *cobra.Command) (*diagnose.Diagnosis, error) {
	if c.baseline == "" {
		return nil, nil
	}
	before, err := evidence.Read(cmd.Context(), []string{c.baseline}, cmd.InOrStdin())
	if errors.Is(err, evidence.ErrResult) || err != nil && strings.EqualFold(filepath.Ext(c.baseline), ".json") { // its keys may have been sorted
		return readDiagnosis(c.baseline)
	}
	if err != nil {
		return nil, err
	}
	return diagnose.Analyse(before, diagnose.Options{}), nil // today's source is not that run's
}

// readDiagnosis reads what --json printed.
func readDiagnosis(path string) (*diagnose.Diagnosis, error) {
	text, err := textfile.Read(path, 16<<20)
	if err != nil {
		return nil, err
	}
	var d diagnose.Diagnosis
	err = json.Unmarshal(text, &d)
	switch {
	case d.Format > 1:
		return nil, fmt.Errorf("%s: a newer fullbore saved it, in format %d; this one reads format 1", path, d.Format)
	case err != nil:
		return nil, fmt.Errorf("%s: it is cut short, damaged or no diagnosis: %w", path, err)
	case d.Limit == "":
		return nil, fmt.Errorf("%s: it is no diagnosis; load runs are compared by fullbore compare", path)
	}
	return &d, nil
}
