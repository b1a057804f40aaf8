package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// samples holds files as users of the first release have them. They are never written again: a change that one of
// them fails breaks somebody's file or script.
const samples = "testdata/format1/"

// onSamples runs a command among the samples, and returns its stdout.
func onSamples(t *testing.T, args string) string {
	t.Helper()
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	var stderr strings.Builder
	cmd := exec.Command("fullbore", strings.Fields(args)...)
	cmd.Dir, cmd.Stderr = samples, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

func TestFilesOfTheFirstReleaseOpen(t *testing.T) {
	certificate := testenv.NewCertificate(t, "example.com")
	t.Setenv("CERT", certificate.CertFile)
	t.Setenv("KEY", certificate.KeyFile)
	t.Setenv("SECRET", strings.Repeat("x", 32))
	const evidence = "../../../../internal/diagnose/evidence/testdata/format1.zip"
	for args, want := range map[string]string{
		"check -f fullbore.yaml":                                "is valid",
		"compare run.json run.json --json":                      `"ratio":1,`,
		"warm --from tasks.jsonl --dry-run --json":              `"urls":2,`,
		"diagnose --json --baseline diagnosis.json " + evidence: `"trend":"gone","kind":"small_io"`,
	} {
		if got := onSamples(t, args); !strings.Contains(got, want) {
			t.Errorf("%s: no %s in\n%s", args, want, got)
		}
	}
}

func TestKeysOfTheFirstReleaseStay(t *testing.T) {
	for name, written := range map[string]string{
		"run.json":       onSamples(t, "report run.json --json"),
		"sweep.json":     onSamples(t, "report sweep.json --json"),
		"diagnosis.json": rewritten[diagnose.Diagnosis](t, "diagnosis.json"),
		"causal.json":    rewritten[experiment.Report](t, "causal.json"),
	} {
		var then, now any
		testenv.Must(t, json.Unmarshal([]byte(testenv.ReadFile(t, samples+name)), &then))
		testenv.Must(t, json.Unmarshal([]byte(written), &now))
		wantKept(t, name, then, now)
	}
}

func rewritten[T any](t *testing.T, name string) string {
	var value T
	testenv.Must(t, json.Unmarshal([]byte(testenv.ReadFile(t, samples+name)), &value))
	text, err := json.Marshal(value)
	testenv.Must(t, err)
	return string(text)
}

// wantKept compares two JSON values, of which the later may have more keys.
func wantKept(t *testing.T, path string, then, now any) {
	switch then := then.(type) {
	case map[string]any:
		object, _ := now.(map[string]any)
		for key := range then {
			wantKept(t, path+"."+key, then[key], object[key])
		}
	case []any:
		list, _ := now.([]any)
		if len(list) != len(then) {
			t.Fatalf("%s had %d items, and is now %v", path, len(then), now)
		}
		for i := range then {
			wantKept(t, fmt.Sprintf("%s[%d]", path, i), then[i], list[i])
		}
	default:
		if then != now {
			t.Errorf("%s was %v, and is now %v", path, then, now)
		}
	}
}
