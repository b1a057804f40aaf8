package causalrun

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestAnUntestedGoIsRefusedBeforeAnyBuild(t *testing.T) {
	if err := overlay.Supported(); err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	const fakeGo = "#!/bin/sh\necho \"$1\" >>\"$0.calls\"\necho '{\"GOVERSION\": \"go1.28.0\"}'\n"
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "go"), []byte(fakeGo), 0o700))
	t.Setenv("PATH", dir)

	var stderr strings.Builder
	options := Options{Source: overlay.Source{Package: "."}}
	_, err := options.Run(t.Context(), &stderr)
	if err == nil || !strings.Contains(err.Error(), "never tested on go1.28.0") {
		t.Errorf("the error is %v", err)
	}
	calls, err := os.ReadFile(filepath.Join(dir, "go.calls"))
	testenv.Must(t, err)
	if string(calls) != "env\n" || stderr.Len() > 0 {
		t.Errorf("go was called with %q, and stderr has %q", calls, &stderr)
	}
}
