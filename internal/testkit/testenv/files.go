package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ReadFile returns a file's text, with LF even where git has checked it out with CRLF.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// WriteFile saves text under dir, in any folders that name has, and returns the path.
func WriteFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// TempFile is WriteFile in a new folder that goes with the test.
func TempFile(t testing.TB, name, text string) string {
	t.Helper()
	return WriteFile(t, t.TempDir(), name, text)
}
