package warmrun_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
	"github.com/fullbore-go/fullbore/internal/warm"
)

func TestWarmingAgainAfterAPurgeIsNoRepeat(t *testing.T) {
	t.Parallel()
	node, purge := newRecorder(t, nil), `{"url":"`+page+`","action":"PURGE"}`
	fetch := `{"url":"` + page + `","action":"warm"}`
	list := testenv.TempFile(t, "list", strings.Join([]string{fetch, fetch, purge, purge, fetch}, "\n"))
	run(t, warm.Purge, "--from", list, "--node", node.address, "--no-verify").want(3, 0, 0)
	node.want(t, "GET site.test/a", "PURGE site.test/a", "GET site.test/a")
}

func TestRequestWithNoReplyCountsNoBytes(t *testing.T) {
	t.Parallel()
	var node *recorder
	node = newRecorder(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = node.Listener.Close()
		w.Header().Set("Connection", "close")
		_, _ = io.WriteString(w, "hello")
	})
	if o := run(t, warm.Warm, node.URL, "--vary", "A: b", "--retries", "0").want(1, 1, 0); o.Bytes != 5 {
		t.Errorf("read %d bytes", o.Bytes)
	}
}

func TestStopInAFetchedListIsNoBadLineAndFilesAreStillRead(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	site := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/list" {
			fmt.Fprintf(w, "http://%s/first\nhttp://%[1]s/cu", r.Host)
			_ = http.NewResponseController(w).Flush()
		} else {
			interrupt()
		}
		<-r.Context().Done()
	})
	failures := testenv.TempFile(t, "list", "")
	o := runIn(ctx, t, warm.Warm, "--from", site.URL+"/list", "--from", testenv.TempFile(t, "list", site.URL+"/last"), "--failures", failures)
	o.want(0, 0, 2)
	if o.BadLines > 0 || !o.InputUnread {
		t.Errorf("got %s%s", o.stdout, o.stderr)
	}
	if saved, _ := os.ReadFile(failures); !strings.Contains(string(saved), "/last") || strings.Contains(string(saved), "nodes") {
		t.Errorf("saved %s", saved)
	}
}

// A burst is a stream whose first read interrupts the run, and gives many lines.
type burst struct {
	interrupt func()
	lines     string
}

func (b burst) Read(p []byte) (int, error) {
	b.interrupt()
	return copy(p, b.lines), nil
}

func TestLinesTakenFromAPipeAreSavedAfterAStop(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	node, failures := newRecorder(t, nil), testenv.TempFile(t, "list", "")
	err := execute(ctx, burst{interrupt, strings.Repeat(node.URL+"\n", 50)}, io.Discard, io.Discard, warm.Warm, "--from", "-", "--failures", failures)
	if saved, _ := os.ReadFile(failures); err == nil || strings.Count(string(saved), "\n") != 50 {
		t.Errorf("%v, and saved %s", err, saved)
	}
}

func TestRunThatCannotStartKeepsTheEarlierFailures(t *testing.T) {
	t.Parallel()
	node, failures := newRecorder(t, nil), testenv.TempFile(t, "list", page)
	o := run(t, warm.Warm, node.URL, "--failures", failures, "--admin", node.address)
	if kept, _ := os.ReadFile(failures); o.err == nil || string(kept) != page {
		t.Errorf("%v, and the file holds %q", o.err, kept)
	}
}

func TestResultsThatCannotBeWrittenFailTheRun(t *testing.T) {
	t.Parallel()
	reader, stdout := io.Pipe()
	_ = reader.Close()
	if err := execute(t.Context(), nil, stdout, io.Discard, warm.Warm, newRecorder(t, nil).URL, "--jsonl"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestFileWithNothingUsableIsWrongInput(t *testing.T) {
	t.Parallel()
	if o := run(t, warm.Warm, "--from", testenv.TempFile(t, "list", "<html>Sign in</html>")); !errors.Is(o.err, exit.BadInput(exit.ErrReported)) {
		t.Errorf("got %v", o.err)
	}
}
