package savefile

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCheckAndWriteLeaveOnlyTheFile(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, "run.json")
	must(t, Check(path))
	if entries, _ := os.ReadDir(directory); len(entries) != 0 {
		t.Fatalf("Check left %v", entries)
	}
	must(t, Write(path, []byte("a longer first version")))
	must(t, Check(path))
	must(t, Write(path, []byte("second")))
	entries, _ := os.ReadDir(directory)
	if data, _ := os.ReadFile(path); string(data) != "second" || len(entries) != 1 {
		t.Fatalf("got %q in %v", data, entries)
	}
}

func TestUnwritablePathsAreExplained(t *testing.T) {
	directory := t.TempDir()
	for path, want := range map[string]string{
		directory: "it is a directory", filepath.Join(directory, "gone", "run.json"): "gone does not exist", "": "empty",
	} {
		for _, err := range []error{Check(path), Write(path, nil)} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
				t.Errorf("%q: got %v, want %q", path, err, want)
			}
		}
	}
}

func TestWriteFollowsLinksAndKeepsPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("skipped: needs Unix links and permissions")
	}
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	must(t, os.WriteFile(target, []byte("old"), 0o600))
	must(t, os.Symlink(target, link))
	reader, err := os.Open(target)
	must(t, err)
	defer reader.Close()
	must(t, Write(link, []byte("new")))
	state, err := os.Stat(target)
	must(t, err)
	if data, _ := os.ReadFile(target); string(data) != "new" || state.Mode().Perm() != 0o600 {
		t.Fatalf("got %q with mode %v", data, state.Mode())
	}
	old := make([]byte, 3)
	if _, _ = reader.Read(old); string(old) != "old" {
		t.Fatalf("the file was changed in place: a reader saw %q", old)
	}
}
