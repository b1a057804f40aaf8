// Package diagnoseview shows a diagnosis: as a summary on a terminal, as JSON, and as an HTML page.
package diagnoseview

import (
	"encoding/json"
	"io"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/baseline"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

// A Report is a diagnosis and the evidence for it.
type Report struct {
	*diagnose.Diagnosis
	Evidence *evidence.Evidence `json:"-"`
	// Change is nil without a baseline.
	Change *baseline.Change `json:"baseline,omitempty"`
}

// WriteText writes the summary for a terminal, in colour if w is one.
func (r *Report) WriteText(w io.Writer) error { return terminal.New(w).Print(r.text()) }

// WriteJSON writes the diagnosis as one line, which can serve as a baseline.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// WriteHTML writes the report as one page.
func (r *Report) WriteHTML(w io.Writer) error { return r.page().Write(w) }
