package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// followMany watches files that are far too many for one poll, and returns the last to have its turn.
func followMany(t *testing.T, n int) (w *Watcher, last string) {
	dir := t.TempDir()
	var paths []string
	for i := range n {
		paths = append(paths, testenv.WriteFile(t, dir, fmt.Sprint(i), "old"))
	}
	w = new(Watcher)
	t.Cleanup(w.Close)
	w.Follow(paths)
	wantPolls(t, w, "at rest", false, false)
	return w, paths[n-1]
}

// Each file that is looked at costs allocations, which unlike time can be counted on a busy machine.
func TestIdlePollDoesNotGrowWithTheFiles(t *testing.T) {
	cost := func(n int) float64 {
		w, _ := followMany(t, n)
		return testing.AllocsPerRun(10, func() { w.Poll() })
	}
	if few, many := cost(readsPerPoll), cost(600); many > 1.2*few {
		t.Errorf("a poll of 600 files takes %v allocations, and one of %d takes %v", many, readsPerPoll, few)
	}
}

func TestChangeAmongManyIsSeenAtOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("skipped: only Linux sends events")
	}
	w, last := followMany(t, 600)
	elsewhere := t.TempDir()
	replace := func(text string) {
		testenv.Must(t, os.Rename(testenv.WriteFile(t, elsewhere, "new", text), last))
	}
	link := func(name string) {
		testenv.Must(t, os.Symlink(testenv.WriteFile(t, elsewhere, name, name), filepath.Join(elsewhere, "link")))
		testenv.Must(t, os.Rename(filepath.Join(elsewhere, "link"), last))
	}
	write := func(text string) { testenv.Must(t, os.WriteFile(last, []byte(text), 0o600)) }

	write("written")
	wantPolls(t, w, "written", false, true, false)
	replace("renamed")
	wantPolls(t, w, "renamed", false, true, false)
	replace("renamed")
	wantPolls(t, w, "replaced by the same", false, false)
	write("written to the new file")
	wantPolls(t, w, "written again", false, true, false)
	link("v1")
	wantPolls(t, w, "linked", false, true, false)
	link("v2")
	wantPolls(t, w, "link swapped", false, true, false)
	write("through the link")
	wantPolls(t, w, "target written", false, true, false)
	testenv.Must(t, os.Remove(last))
	wantPolls(t, w, "removed", false, true, false)
	write("back")
	wantPolls(t, w, "made again", false, true, false)
}

func TestChangeAmongManyIsSeenWithoutEvents(t *testing.T) {
	w, last := followMany(t, 100)
	w.events.close()
	testenv.Must(t, os.WriteFile(last, []byte("new"), 0o600))
	for range 100/(readsPerPoll-1) + 2 {
		if w.Poll() {
			return
		}
	}
	t.Error("the change was not seen in a whole round")
}
