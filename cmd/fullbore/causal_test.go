package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// TestCausalScripts runs testdata/causal/*.txtar, which build programs. They check no predicted figure, since
// that needs a quiet machine. $ROOT is this module's folder, and $FREE an address of the script's own.
func TestCausalScripts(t *testing.T) {
	if err := overlay.Supported(); err != nil {
		t.Skip(err)
	}
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE", "CGO_ENABLED").Output()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/causal",
		Setup: func(env *testscript.Env) error {
			values := strings.Split(string(caches), "\n")
			env.Vars = append(env.Vars, "GOCACHE="+values[0], "GOMODCACHE="+values[1], "CGO_ENABLED="+values[2], "GOFLAGS=-buildvcs=false",
				"ROOT="+root, "FREE="+testenv.FreeAddress(t), "GORACE=atexit_sleep_ms=0")
			env.Values[serversKey{}] = map[string]*server{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "start": start, "end": end},
	})
}
