package loadtest

import (
	"errors"
	"io"

	"github.com/fullbore-go/fullbore/internal/load/report"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// An Output is where a result goes.
type Output struct {
	JSON  bool
	Files []string
}

// Check finds a file that could not be saved.
func (o *Output) Check() error {
	for _, path := range o.Files {
		if err := report.CheckPath(path); err != nil {
			return exit.BadInputf("-o: %w", err)
		}
	}
	return nil
}

// Write saves a result and prints it. It saves first, since printing to a closed pipe ends the process.
func (o *Output) Write(stdout io.Writer, document result.Document) error {
	var errs []error
	for _, path := range o.Files {
		errs = append(errs, report.Save(path, document))
	}
	write := report.WriteText
	if o.JSON {
		write = result.WriteJSON
	}
	return errors.Join(append(errs, write(stdout, document))...)
}
