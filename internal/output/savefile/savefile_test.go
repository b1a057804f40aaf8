package savefile

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestCheckAndWriteLeaveOnlyTheFile(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, "run.json")
	testenv.Must(t, Check(path))
	if entries, _ := os.ReadDir(directory); len(entries) != 0 {
		t.Fatalf("Check left %v", entries)
	}
	testenv.Must(t, Write(path, []byte("a longer first version")))
	testenv.Must(t, Check(path))
	testenv.Must(t, Write(path, []byte("second")))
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
	testenv.Must(t, os.WriteFile(target, []byte("old"), 0o600))
	testenv.Must(t, os.Symlink(target, link))
	reader, err := os.Open(target)
	testenv.Must(t, err)
	defer reader.Close()
	testenv.Must(t, Write(link, []byte("new")))
	state, err := os.Stat(target)
	testenv.Must(t, err)
	if data, _ := os.ReadFile(target); string(data) != "new" || state.Mode().Perm() != 0o600 {
		t.Fatalf("got %q with mode %v", data, state.Mode())
	}
	old := make([]byte, 3)
	_, _ = reader.Read(old)
	if string(old) != "old" {
		t.Fatalf("the file was changed in place: a reader saw %q", old)
	}
}
