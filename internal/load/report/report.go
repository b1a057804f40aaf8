// Package report shows the results of load runs: live and as a summary on a terminal, and as an HTML page.
package report

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/savefile"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

// WriteText writes the summary for a terminal, in colour if w is one.
func WriteText(w io.Writer, document result.Document) error {
	var lines []terminal.Line
	switch document := document.(type) {
	case *result.Run:
		lines = runText(document)
	case *result.Sweep:
		lines = sweepText(document)
	case *result.Comparison:
		lines = comparisonText(document)
	}
	return terminal.New(w).Print(lines)
}

// writeHTML writes the report as one page.
func writeHTML(w io.Writer, document result.Document) error {
	var p *page.Page
	switch document := document.(type) {
	case *result.Run:
		p = runPage(document)
	case *result.Sweep:
		p = sweepPage(document)
	case *result.Comparison:
		p = comparisonPage(document)
	}
	return p.Write(w)
}

// CheckPath finds out before a run whether Save could write to path.
func CheckPath(path string) error {
	if _, err := writerFor(path); err != nil {
		return err
	}
	return savefile.Check(path)
}

// Save writes a .json or .html file, whole or not at all.
func Save(path string, document result.Document) error {
	write, err := writerFor(path)
	if err != nil {
		return err
	}
	var content bytes.Buffer
	if err := write(&content, document); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return savefile.Write(path, content.Bytes())
}

func writerFor(path string) (func(io.Writer, result.Document) error, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		return result.WriteJSON, nil
	case ".html", ".htm":
		return writeHTML, nil
	}
	return nil, fmt.Errorf("cannot tell what to save as %s; end the name in .json or .html", path)
}
