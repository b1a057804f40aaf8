package main

import (
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/fullbore-go/fullbore/"

// layers runs from the bottom up. A package imports only from its own row and the rows before it, and a
// package in a folder that is named here stands in that folder's row. "internal/" is left out, and a
// public package starts with a slash.
var layers = [][]string{
	{"/httppool", "/grpcpool", "/causal"}, // these stand alone
	{"figure", "pattern", "pemfile", "tlscompat", "printable", "savefile", "stats", "suggest", "textfile", "units", "uuid", "wait", "logqueue", "memory", "watch", "exit", "terminal", "gctrace"},
	{"callstack", "tracedigest", "escape", "sourcetree"},
	{"loop", "overlay"},
	{"wire"},
	{"conn", "record", "headerline", "endpoint", "route"},
	{"upstream", "urllist", "health", "result", "check", "chart", "page", "report", "vary", "grpcschema", "policy/token"},
	{"config", "metrics", "accesslog", "admin", "evidence"},
	{"proxy", "backend", "warm", "policy", "framed", "generator", "httpload", "frameload", "scenario", "targets", "echo", "handler", "relay"},
	{"gateway", "warmrun", "loadtest", "capture", "host", "/frame"},
	{"diagnose"},
	{"baseline", "flame", "diagnoseview"},
	{"experiment", "causalreport", "causalrun"},
	{"/gateway", "/load"},
	{"cli"},
	{"/cmd", "/bench", "/examples", "/deploy"},
}

// forTests are the packages that only tests, and each other, may import.
var forTests = []string{"testenv", "frametest", "simulation", "manual", "loop/sim", "*/*test"}

// barred lists what a package must not pull in, however indirectly.
var barred = map[string][]string{
	"/httppool": {"google.golang.org/grpc"},
	"wire":      {"loop"}, // a codec has no socket and no clock
}

// shortName is a package's name in the tables above. Another module's keeps its import path.
func shortName(importPath string) string {
	if name, inside := strings.CutPrefix(importPath, module+"internal/"); inside {
		return name
	}
	return strings.Replace(importPath, module, "/", 1)
}

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

func layerOf(name string) int {
	if slices.ContainsFunc(forTests, func(pattern string) bool { ok, _ := path.Match(pattern, name); return ok }) {
		return len(layers)
	}
	return slices.IndexFunc(layers, func(row []string) bool {
		return slices.ContainsFunc(row, func(folder string) bool { return within(name, folder) })
	})
}

// list maps each package of this module to a list that go list keeps of it.
func list(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		packages[shortName(paths[0])] = paths[1:]
	}
	return packages
}

func TestLayersImportOneWay(t *testing.T) {
	packages := list(t, "Imports")
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		if layerOf(name) < 0 {
			t.Errorf("%s has no row in layers", name)
			continue
		}
		for _, imported := range packages[name] {
			if strings.HasPrefix(imported, module) && layerOf(shortName(imported)) > layerOf(name) {
				t.Errorf("%s imports %s, which stands above it", name, shortName(imported))
			}
		}
	}
}

func TestBarredPackagesStayOut(t *testing.T) {
	for name, dependencies := range list(t, "Deps") {
		for folder, unwanted := range barred {
			for _, dependency := range dependencies {
				if within(name, folder) && slices.ContainsFunc(unwanted, func(u string) bool { return within(shortName(dependency), u) }) {
					t.Errorf("%s pulls in %s", name, dependency)
				}
			}
		}
	}
}
