package loadtest_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/echo"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestCtrlCReportsAndSaves(t *testing.T) {
	t.Parallel()
	s := serve(t, delay(time.Millisecond))
	for _, how := range []string{"-c=1,2", "-R=200"} {
		s.seen.Store(0)
		saved := testenv.TempFile(t, "run.json", "")
		p := start(t, "load", s.URL, "-d", "1h", how, "-o", saved)
		testenv.Eventually(t, "load arrives", func() bool { return s.seen.Load() > 20 })
		_ = p.Process.Signal(os.Interrupt)
		wantText(t, p.exits(0).stdout.String(), "artial")
		run := decode[result.Run](start(t, "report", saved, "--json").exits(0))
		wantAll(t, run, &s.seen, run.Requests)
		if !run.Partial || run.DurationSeconds > 30 {
			t.Errorf("partial is %v after %v s", run.Partial, run.DurationSeconds)
		}
	}
}

func TestCtrlCBeforeAnyRequestReplacesNoFile(t *testing.T) {
	t.Parallel()
	s, saved := serve(t, nil), testenv.TempFile(t, "run.json", "an earlier run")
	p := start(t, "load", s.URL, "-R", "100", "--warmup", "1h", "-o", saved)
	testenv.Eventually(t, "the warm-up has begun", func() bool { return s.seen.Load() > 0 })
	_ = p.Process.Signal(os.Interrupt)
	p.exits(1)
	if text, _ := os.ReadFile(saved); string(text) != "an earlier run" {
		t.Errorf("the file now holds %.100q", text)
	}
}

func TestRunningOutOfDescriptorsIsTheGeneratorsLimit(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	p := startProgram(t, "sh", "-c", `ulimit -n 60 && GOMAXPROCS=2 exec "$@"`, "sh", os.Args[0], "load", s.URL, "-c", "100", "-d", "200ms", "--json")
	run := decode[result.Run](p.exits(0))
	if run.Succeeded != s.seen.Load() || run.Failed == 0 || run.Errors["local_limit"] != run.Failed {
		t.Errorf("%d succeeded, the server saw %d, and errors are %v", run.Succeeded, s.seen.Load(), run.Errors)
	}
	wantWarning(t, run, "the generator's limit, not the server's", "ulimit")
}

func TestASaturatedGeneratorSaysSo(t *testing.T) {
	t.Parallel()
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	// Making each of these bodies takes long, so the generator is always behind with lanes to spare.
	run := load(t, 0, s.URL, "-R", "100000", "-c", "200", "-n", "80", "--body", "{{text 200000}}")
	wantAll(t, run, &s.seen, 80)
	wantWarning(t, run, "generator")
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory follows a process until it ends, and returns its highest use in MiB.
func peakMemory(p *process) (peak int) {
	for ; ; time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		match := peakLine.FindSubmatch(status)
		if match == nil {
			return peak >> 10
		}
		peak, _ = strconv.Atoi(string(match[1]))
	}
}

func TestMemoryIsFlat(t *testing.T) {
	t.Parallel()
	var written atomic.Uint64
	large := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		piece := make([]byte, 1<<20)
		for range 100 {
			n, _ := w.Write(piece)
			written.Add(uint64(n))
		}
	})
	quick, err := echo.Start(echo.Options{Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer quick.Close()
	many := []string{"load", "--json", "h2c://" + quick.Address().String(), "-c", "2", "-m", "64", "-n"}

	base := peakMemory(start(t, append(many, "2000")...))
	for requests, begin := range map[uint64]func() *process{
		40_000: func() *process { return start(t, append(many, "40000")...) },
		1:      func() *process { return start(t, "load", "--json", large.URL, "-n", "1", "--expect-body", "\x01") },
	} {
		p := begin()
		peak := peakMemory(p)
		_ = p.Wait()
		if run := decode[result.Run](p); run.Requests != requests || peak > base+16 || requests == 1 && run.Bytes.Received < written.Load() {
			t.Errorf("%d requests of %d, with %d bytes, took %d MiB, against %d for a short run", run.Requests, requests, run.Bytes.Received, peak, base)
		}
	}
}
