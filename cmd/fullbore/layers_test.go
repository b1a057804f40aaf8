package main

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/fullbore-go/fullbore/"

// base holds the folders that know of no product.
var base = []string{"internal/engine", "internal/input", "internal/output", "internal/admin"}

// mayImport gives, for each folder, what it may import of this module besides itself.
var mayImport = map[string][]string{
	"internal/engine": base,
	"internal/input":  base,
	"internal/output": base,
	"internal/admin":  base,

	"internal/gateway":  base,
	"internal/load":     base,
	"internal/warm":     base,
	"internal/echo":     base,
	"internal/diagnose": append([]string{"internal/load"}, base...),
	"internal/causal":   append([]string{"internal/load"}, base...),

	"gateway":  append([]string{"internal/gateway"}, base...),
	"load":     append([]string{"internal/load", "internal/cli"}, base...), // for the flags of load.Main
	"frame":    base,
	"httppool": nil,
	"grpcpool": nil,
	"causal":   nil,

	"internal/cli":     {"internal", "gateway", "frame"},
	"internal/testkit": {"internal"},
	"cmd":              {"internal/cli"},
	"examples":         {"gateway", "load", "frame", "httppool", "grpcpool", "causal"},
	"bench":            {"internal", "gateway", "load", "frame", "httppool", "grpcpool", "causal"},
	"deploy":           nil,
}

// barred lists what a folder must not pull in, however indirectly.
var barred = map[string][]string{
	"httppool":             {"google.golang.org/grpc"},
	"frame":                {"github.com/golang-jwt", "github.com/caddyserver", "internal/gateway"},
	"gateway":              {"github.com/spf13"},
	"load":                 {"internal/gateway", "internal/warm", "internal/diagnose", "internal/causal"},
	"internal/engine/wire": {"internal/engine/loop"}, // a codec has no socket and no clock
}

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

func withinAny(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(name, folder) })
}

// list maps each package of this module to a list that go list keeps of it, joined over the systems that we build for.
func list(t *testing.T, field string) map[string][]string {
	t.Helper()
	packages := map[string][]string{}
	for _, system := range []string{"linux", "darwin", "windows"} {
		cmd := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...")
		cmd.Env = append(os.Environ(), "GOOS="+system)
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("go list for %s: %v", system, err)
		}
		for line := range strings.Lines(string(out)) {
			paths := strings.Fields(line)
			name := strings.TrimPrefix(paths[0], module)
			all := append(packages[name], paths[1:]...)
			slices.Sort(all)
			packages[name] = slices.Compact(all)
		}
	}
	return packages
}

func TestLayersImportOneWay(t *testing.T) {
	packages, folders := list(t, "Imports"), slices.Collect(maps.Keys(mayImport))
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		i := slices.IndexFunc(folders, func(folder string) bool { return within(name, folder) })
		if i < 0 {
			t.Errorf("%s is in no folder of mayImport", name)
			continue
		}
		folder := folders[i]
		for _, path := range packages[name] {
			imported, own := strings.CutPrefix(path, module)
			switch {
			case within(path, "github.com/spf13") && !withinAny(name, []string{"internal/cli", "bench"}):
				t.Errorf("%s imports %s; flags belong in internal/cli", name, path)
			case !own, within(imported, folder):
			case within(imported, "internal/testkit"):
				t.Errorf("%s imports %s, which is for tests", name, imported)
			case !withinAny(imported, mayImport[folder]):
				t.Errorf("%s imports %s, which %s may not", name, imported, folder)
			}
		}
	}
}

func TestBarredPackagesStayOut(t *testing.T) {
	for name, dependencies := range list(t, "Deps") {
		for folder, unwanted := range barred {
			for _, path := range dependencies {
				if within(name, folder) && withinAny(strings.TrimPrefix(path, module), unwanted) {
					t.Errorf("%s pulls in %s", name, path)
				}
			}
		}
	}
}

func TestInternalStaysShort(t *testing.T) {
	const maxFolders = 14
	entries, err := os.ReadDir("../../internal")
	if err != nil {
		t.Fatal(err)
	}
	if len(entries) > maxFolders {
		t.Errorf("internal has %d entries; put a new package under the product that it serves", len(entries))
	}
}
