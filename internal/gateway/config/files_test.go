package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestProblemsOfFilesAndErrorPages(t *testing.T) {
	paths := strings.NewReplacer(
		"DIR", fmt.Sprintf("%q", t.TempDir()),
		"PAGE", fmt.Sprintf("%q", testenv.TempFile(t, "page.html", "sorry")),
		"HUGE", fmt.Sprintf("%q", testenv.TempFile(t, "huge.html", strings.Repeat("a", maxErrorPage+1))),
	)
	for keys, want := range map[string]string{
		"files: PAGE":                               "is not a folder",
		"files: {fallback: /a}":                     "files needs a root",
		"files: {root: DIR, fallback: index.html}":  "such as /index.html",
		"files: {root: DIR, fallback: /../a}":       "under root",
		"files: {root: DIR, index: a/b}":            "not the name of a file",
		"files: {root: DIR, index: []}":             "index: none",
		"files: {root: DIR, extensions: html}":      "with its dot",
		"files: DIR, respond: 200":                  "only one of files, redirect and respond",
		"files: DIR, upstream: missing":             `names upstream "missing"`,
		"files: DIR, error_pages: {5xx: PAGE}":      `"5xx" is not a whole number`,
		"files: DIR, error_pages: {200: PAGE}":      "from 400 to 599",
		"files: DIR, error_pages: {404: gone.html}": "cannot read the page for 404",
		"files: DIR, error_pages: {404: DIR}":       "not a regular file",
		"files: DIR, error_pages: {404: HUGE}":      "larger than the limit",
	} {
		_, err := parseText("listen: :8080\nroutes: {" + paths.Replace(keys) + "}")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), ":2:") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n got: %v\nwant: %s", keys, err, want)
		}
	}
}

func TestErrorPagesAreWatchedAndRootsAreNot(t *testing.T) {
	root, page := t.TempDir(), testenv.TempFile(t, "page.html", "sorry")
	files := InputFiles(mustParse(t, fmt.Sprintf("listen: :8080\nroutes: {files: %q, error_pages: {404: %q}}", root, page)))
	if !slices.Contains(files, page) || slices.Contains(files, root) {
		t.Errorf("the input files are %q", files)
	}
}

func TestWarningsOfFiles(t *testing.T) {
	const guarded = "listen: :8080\nroutes:\n- {match: {path_prefix: /private}, files: %[1]q, allow: 10.0.0.0/8}\n"
	root := t.TempDir()
	wantWarning(t, fmt.Sprintf(guarded+"- {files: %[1]q}", root), "")
	const stripped = guarded + "- {match: {path_prefix: /s}, strip_prefix: true, files: %[2]q}"
	wantWarning(t, fmt.Sprintf(stripped, root, root+"/"), "")
	wantWarning(t, fmt.Sprintf(stripped, root, filepath.Dir(root)), "/private to the same files")
	wantWarning(t, fmt.Sprintf(strings.Replace(stripped, "/private}", "/private, host: a.test}", 1), root, root), "takes /s/private to the same files")
	wantWarning(t, fmt.Sprintf(guarded+"- {match: {path_prefix: /s}, rewrite: {prefix: /private}, files: %[1]q}", root), "takes /s to the same files")
	wantWarning(t, fmt.Sprintf(guarded+"- {files: %[2]q}", root, root+"/missing"), "no file is served until")
}
