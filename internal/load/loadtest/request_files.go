package loadtest

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/input/table"
	"github.com/fullbore-go/fullbore/internal/load/httpload"
	"github.com/fullbore-go/fullbore/internal/load/targets"
	"github.com/fullbore-go/fullbore/internal/load/vary"
)

// readFiles reads the body and the CSV file of a request that has no URL or headers to fill.
func (r *Request) readFiles() (*vary.Values, error) {
	if err := r.readHeadersAndBody(); err != nil {
		return nil, err
	}
	return r.readValues([]spec{{Spec: httpload.Spec{Body: r.Body}}})
}

// readHeadersAndBody puts the files' contents in place of their names.
func (r *Request) readHeadersAndBody() (err error) {
	if r.Targets == "" && r.TargetsFormat != "" {
		return errors.New("--targets-format describes the file of --targets, and none is given")
	}
	r.Headers, err = headerline.Expand(r.Headers)
	if err != nil {
		return fmt.Errorf("-H: %w", err)
	}
	if name, marked := strings.CutPrefix(r.Body, "@"); marked && !r.Literal {
		if _, err := os.Stat(name); err == nil || name == "-" {
			return errors.New("--body is sent as it is written; name a file with --body-file, or add --literal to send the @ and the name")
		}
	}
	if r.BodyFile == "" {
		return nil
	}
	if r.Body != "" {
		return errors.New("give --body or --body-file, not both")
	}
	r.Body, err = targets.ReadBody(r.BodyFile)
	if err != nil {
		return fmt.Errorf("--body-file: %w", err)
	}
	return nil
}

// readValues reads the columns of --csv that the requests use.
func (r *Request) readValues(specs []spec) (*vary.Values, error) {
	switch {
	case r.CSV == "" && r.CSVFormat != table.Format{}:
		return nil, errors.New("--csv-separator and --csv-header describe the file of --csv, and none is given")
	case r.CSV == "":
		return &vary.Values{Literal: r.Literal}, nil
	case r.Literal:
		return nil, errors.New("--literal turns off the placeholders that --csv fills; give only one of them")
	}
	values, err := vary.ReadTable(r.CSV, r.CSVFormat, placeholderNames(specs))
	if err != nil {
		return nil, fmt.Errorf("--csv: %w", err)
	}
	return &vary.Values{Table: values}, nil
}

func placeholderNames(specs []spec) vary.Names {
	names, seen := vary.Names{}, map[httpload.TextID]bool{}
	for _, s := range specs {
		names.Add(s.Endpoint.Target, vary.URL)
		for _, text := range append([]string{s.Body}, s.Headers...) {
			if !seen[httpload.IDOf(text)] {
				seen[httpload.IDOf(text)] = true
				names.Add(text, vary.Plain)
			}
		}
	}
	return names
}
