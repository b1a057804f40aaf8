package watch

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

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
	write := func(text string) { must(t, os.WriteFile(path, []byte(text), 0o600)) }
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
	must(t, os.Remove(path))
	wantPolls(t, &w, "removed", false, true, false)
}

// Kubernetes mounts each file as a link through ..data, and swaps that link.
func TestSwappedLinkIsAChange(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, version := range []string{"v1", "v2"} {
		must(t, os.Mkdir(version, 0o700))
		must(t, os.WriteFile(filepath.Join(version, "f"), []byte(version), 0o600))
	}
	if err := os.Symlink("v1", "..data"); err != nil {
		t.Skipf("skipped: no symbolic links here: %v", err)
	}
	must(t, os.Symlink(filepath.Join("..data", "f"), "f"))
	var w Watcher
	w.Follow([]string{"f"})
	must(t, os.Symlink("v2", "..tmp"))
	must(t, os.Rename("..tmp", "..data"))
	wantPolls(t, &w, "swapped", false, true, false)
}
