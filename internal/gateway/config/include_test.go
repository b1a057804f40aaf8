package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// inFolder writes files, given as names and texts, into a folder whose name looks like a pattern, and goes there.
func inFolder(t *testing.T, files ...string) (dir string) {
	dir = filepath.Join(t.TempDir(), "etc[1]")
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testenv.Must(t, os.WriteFile(path, []byte(pair[1]), 0o600))
	}
	t.Chdir(dir)
	return dir
}

func TestIncludes(t *testing.T) {
	dir := inFolder(t,
		"f.yaml", "include: [sites/*.yaml, '*.yaml', sites/a.yaml, none/*]\nlisten: :0\nroutes: {name: main, match: {host: m}, upstream: b}",
		"sites/b.yaml", "\ufeffupstreams: {b: {servers: http://b}}\r\nroutes: {name: b, match: {host: b}, error_pages: {502: down.html}, upstream: b}\r\n",
		"sites/a.yaml", "format: 1\nroutes: {name: a, upstream: b}",
		"sites/empty.yaml", "# nothing yet\n", "sites/.#a.yaml", "{", "sites/old.yaml/x", "", "sites/down.html", "down")
	c, err := Load("f.yaml")
	testenv.Must(t, err)
	testenv.Must(t, c.Validate())
	var names []string
	for _, r := range c.Routes {
		names = append(names, r.Name)
	}
	if page := filepath.Join(dir, "sites", "down.html"); !slices.Equal(names, []string{"main", "a", "b"}) || c.Routes[2].ErrorPages[502] != page {
		t.Errorf("got %+v", c.Routes)
	}
	if files := InputFiles(c); !slices.Contains(files, filepath.Join(dir, "sites", "empty.yaml")) {
		t.Errorf("got the files %q", files)
	}
	wantProblems(t, errors.New(strings.Join(c.Warnings(), "\n")), "f.yaml:1:49: include ")
}

func TestProblemsOfIncludes(t *testing.T) {
	const main = "include: s/*.yaml\nlisten: :0\nupstreams: {app: {servers: http://a}}\nroutes: {name: x, upstream: app}"
	a, b := filepath.Join("s", "a.yaml"), filepath.Join("s", "b.yaml")
	for _, test := range []struct {
		a, b string
		want []string
	}{
		{"routes: {respond: 200}", "routes:\n- {upstream: app}\n- routes:\n  - upstream: apq", []string{b + `:4:15: route 2.1 names upstream "apq"`}},
		{"\nupstreams: {app: {servers: http://b}}", "", []string{a + `:2:13: upstream "app" is repeated; it is also at f.yaml:3`}},
		{"upstreams: {u: {servers: http://b}}", "upstreams: {u: {servers: http://b}}", []string{b + `:1:13: upstream "u" is repeated; it is also at ` + a + ":1"}},
		{"upstreams: {u: {servers: ftp://b}}", "listen: :1", []string{a + ":1:26: ", b + `:1:1: unknown key "listen"`}},
		{"routes: {upstream: u}", "upstreams: [", []string{b + ":"}},
		{"routes: {name: x, upstream: app}", "", []string{a + `:1:16: route 1 has the name "x", as does route 1 at f.yaml:4`}},
		{"routes: {upstream: app, allow: []}", "include: x", []string{a + ":1:32: allow is empty", b + `:1:1: unknown key "include"`}},
	} {
		inFolder(t, "f.yaml", main, a, test.a, b, test.b)
		_, err := Load("f.yaml")
		wantProblems(t, err, test.want...)
	}
	inFolder(t, "f.yaml", "listen: :0\ninclude: [absent.yaml, 's/[*', '']\nroutes: {upstream: theirs}")
	_, err := Load("f.yaml")
	wantProblems(t, err, "f.yaml:2:11: cannot read the included file", "f.yaml:2:24: cannot list", "f.yaml:2:32: include is empty")
}

func TestIncludesFromGo(t *testing.T) {
	inFolder(t, "a.yaml", "upstreams: {app: {servers: http://a}}", "b.bad", "routes:\n- upstream: apq")
	build := func(patterns ...string) *Config {
		return &Config{Include: patterns, Listen: []Listener{{Address: ":0"}}, Routes: []Route{{Split: []Share{{"app", 1}}}}}
	}
	c := build("*.yaml")
	if files := InputFiles(c); !slices.Equal(files, []string{"a.yaml"}) || c.Upstreams != nil {
		t.Errorf("got the files %q, and the upstreams %v", files, c.Upstreams)
	}
	testenv.Must(t, c.Validate())
	testenv.Must(t, c.Validate())
	wantProblems(t, build("*.yaml", "b.bad").Validate(), `b.bad:2:13: route 1 names upstream "apq"`)
	wantProblems(t, build("absent").Validate(), "include[0]: cannot read")
}
