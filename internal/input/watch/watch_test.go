package watch

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func wantPolls(t *testing.T, w *Watcher, when string, want ...bool) {
	t.Helper()
	got := make([]bool, len(want))
	for i := range got {
		got[i] = w.Poll()
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: polls gave %v, want %v", when, got, want)
	}
}

func TestChangeIsReportedOnceItHasSettled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	write := func(text string) { testenv.Must(t, os.WriteFile(path, []byte(text), 0o600)) }
	write("one")
	var w Watcher
	w.Follow([]string{path})
	write("one")
	wantPolls(t, &w, "saved unchanged", false, false)
	write("t")
	wantPolls(t, &w, "half written", false)
	write("two")
	wantPolls(t, &w, "written", false, true, false)
	write("six")
	w.Follow([]string{path})
	wantPolls(t, &w, "changed during a reload", false, true)
	testenv.Must(t, os.Remove(path))
	wantPolls(t, &w, "removed", false, true, false)
}

// Kubernetes mounts each file as a link through ..data, and swaps that link.
func TestSwappedLinkIsAChange(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, version := range []string{"v1", "v2"} {
		testenv.Must(t, os.Mkdir(version, 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(version, "f"), []byte(version), 0o600))
	}
	if err := os.Symlink("v1", "..data"); err != nil {
		t.Skipf("skipped: no symbolic links here: %v", err)
	}
	testenv.Must(t, os.Symlink(filepath.Join("..data", "f"), "f"))
	var w Watcher
	w.Follow([]string{"f"})
	testenv.Must(t, os.Symlink("v2", "..tmp"))
	testenv.Must(t, os.Rename("..tmp", "..data"))
	wantPolls(t, &w, "swapped", false, true, false)
}

func TestAFileThatStartsOrCeasesToMatchIsAChange(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(path, text string) { testenv.Must(t, os.WriteFile(filepath.FromSlash(path), []byte(text), 0o600)) }
	write("f", "")
	var w Watcher
	w.Follow([]string{"f"}, filepath.Join("sites", "*.yaml"))
	testenv.Must(t, os.Mkdir("sites", 0o700))
	write("sites/a.log", "")
	write("sites/.a.yaml", "")
	wantPolls(t, &w, "other files", false, false)
	write("sites/a.yaml", "{")
	wantPolls(t, &w, "added", false, true, false)
	write("sites/a.yaml", "{}")
	wantPolls(t, &w, "mended before it was ever followed", false, true, false)
	testenv.Must(t, os.RemoveAll("sites"))
	wantPolls(t, &w, "removed", false, true, false)
}
