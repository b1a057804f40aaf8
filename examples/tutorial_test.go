package examples

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// TestDiagnoseTutorial types the tutorial's commands, with free ports and shorter runs.
func TestDiagnoseTutorial(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../docs/diagnose-tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	fullbore, server, dir := build(t, "../cmd/fullbore"), build(t, "frameserver"), t.TempDir()
	var frames, pprof string
	var diagnoses []diagnose.Diagnosis
	for line := range strings.Lines(strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(string(text))) {
		if flags, starts := strings.CutPrefix(line, "$ go run ./examples/frameserver"); starts {
			frames, pprof = startFrameServer(t, server, strings.Fields(flags))
		}
		command, isOurs := strings.CutPrefix(line, "$ fullbore ")
		if !isOurs {
			continue
		}
		args := strings.Fields(strings.NewReplacer("localhost:8888", frames, "localhost:6060", pprof, "examples/", "").Replace(command))
		for i, arg := range args {
			if filepath.Ext(arg) == ".json" || filepath.Ext(arg) == ".zip" || filepath.Ext(arg) == ".html" {
				args[i] = filepath.Join(dir, arg)
			}
		}
		switch args[0] {
		case "load":
			args = append(args, "-d", "500ms", "--check", "failed==0")
		case "diagnose":
			args = append(args, "-d", "1s", "-o", filepath.Join(dir, "latest.json"))
		}
		if run(t, 0, fullbore, args...); args[0] == "diagnose" {
			diagnoses = append(diagnoses, readDiagnosis(t, filepath.Join(dir, "latest.json")))
		}
	}
	if len(diagnoses) != 3 {
		t.Fatalf("the tutorial has %d diagnoses", len(diagnoses))
	}
	expectFixed(t, diagnoses[0], diagnoses[1], diagnose.SmallIO, func(p *diagnose.PerRequest) float64 { return p.Syscalls })
	expectFixed(t, diagnoses[1], diagnoses[2], diagnose.Allocation, func(p *diagnose.PerRequest) float64 { return p.AllocBytes })
}

func startFrameServer(t *testing.T, program string, flags []string) (frames, pprof string) {
	frames, pprof = testenv.FreeAddress(t), testenv.FreeAddress(t)
	cmd := exec.CommandContext(t.Context(), program, append(flags, "-listen", frames, "-pprof", pprof)...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Eventually(t, "the server listens", func() bool {
		conn, err := net.Dial("tcp", pprof)
		return err == nil && conn.Close() == nil
	})
	return frames, pprof
}

func readDiagnosis(t *testing.T, path string) (d diagnose.Diagnosis) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &d)
	}
	if err != nil || d.PerRequest == nil {
		t.Fatalf("%v\n%s", err, data)
	}
	return d
}

func expectFixed(t *testing.T, before, after diagnose.Diagnosis, kind diagnose.Kind, cost func(*diagnose.PerRequest) float64) {
	t.Helper()
	if cost(after.PerRequest) >= cost(before.PerRequest)/2 {
		t.Errorf("%s: a request cost %+v, and then %+v", kind, before.PerRequest, after.PerRequest)
	}
	isFault := func(f diagnose.Finding) bool { return f.Kind == kind && strings.HasSuffix(f.File, "naive.go") }
	// A crowded machine leaves the server too few samples to be judged by.
	if before.Usage.Cores > 0.5 && !slices.ContainsFunc(before.Findings, isFault) || slices.ContainsFunc(after.Findings, isFault) {
		t.Errorf("%s: the findings were %+v, and then %+v", kind, before.Findings, after.Findings)
	}
}
