package warmrun

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// A failureFile gets a task in JSON for each node on which it failed, as it happens.
type failureFile struct {
	file    *os.File
	encoder *json.Encoder
	// replaces is set if that path is also an input, which must stay whole until the run is over.
	replaces string
	err      error
}

func createFailureFile(path string, sources []source) (*failureFile, error) {
	f := new(failureFile)
	existing, _ := os.Stat(path)
	isSameFile := func(s source) bool { return s.info != nil && os.SameFile(s.info, existing) }
	if existing != nil && slices.ContainsFunc(sources, isSameFile) {
		f.replaces = path
		path += ".new"
	}
	var err error
	f.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) // tasks may hold secrets in headers
	if err != nil {
		return nil, fmt.Errorf("--failures: %w", err)
	}
	f.encoder = newEncoder(f.file)
	return f, nil
}

func (f *failureFile) add(task *urllist.Entry, why string) {
	line := struct {
		*urllist.Entry
		Timeout string `json:"timeout,omitempty"`
		Error   string `json:"error"`
	}{Entry: task, Error: why}
	if task.Timeout > 0 {
		line.Timeout = task.Timeout.String()
	}
	f.err = cmp.Or(f.err, f.encoder.Encode(line))
}

// close replaces the input only if all of it was understood, so that no line is lost.
func (f *failureFile) close(inputWhole bool) (path string, err error) {
	path = f.file.Name()
	err = cmp.Or(f.err, f.file.Close())
	if err == nil && f.replaces != "" && inputWhole {
		err = os.Rename(path, f.replaces)
		path = f.replaces
	}
	if err != nil {
		return path, fmt.Errorf("--failures: %w", err)
	}
	return path, nil
}
