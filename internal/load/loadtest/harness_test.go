package loadtest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/cli"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

const asCommand = "FULLBORE_TEST_AS_COMMAND"

// TestMain lets the test binary stand in for fullbore, so that signals, exit codes and memory are real.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	return startProgram(t, os.Args[0], args...)
}

func startProgram(t *testing.T, program string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, program, args...), t: t}
	p.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0")
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

// exits waits for the process, and checks its exit code and what it said on standard error.
func (p *process) exits(code int, says ...string) *process {
	p.t.Helper()
	_ = p.Wait()
	if got := p.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%q: exit %d, want %d\n%s\n%.1500s", p.Args[1:], got, code, &p.stderr, &p.stdout)
	}
	wantText(p.t, p.stderr.String(), says...)
	return p
}

func decode[T any](p *process) *T {
	p.t.Helper()
	value := new(T)
	if err := json.Unmarshal(p.stdout.Bytes(), value); err != nil {
		p.t.Fatalf("%v in %.500s", err, &p.stdout)
	}
	return value
}

// load runs the command, expects an exit code, and returns its result.
func load(t *testing.T, code int, args ...string) *result.Run {
	t.Helper()
	return decode[result.Run](start(t, append([]string{"load", "--json"}, args...)...).exits(code))
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %q", part, text)
		}
	}
}

func wantWarning(t *testing.T, run *result.Run, parts ...string) {
	t.Helper()
	wantText(t, strings.Join(run.Warnings, "\n"), parts...)
}

// wantAll checks that every request succeeded, and that the server saw just those.
func wantAll(t *testing.T, run *result.Run, seen *atomic.Uint64, n uint64) {
	t.Helper()
	if run.Succeeded != n || run.Failed != 0 || seen.Load() != n || run.Histogram.Count() != n || n == 0 {
		t.Fatalf("%d succeeded, %d failed, %d were timed and the server saw %d; want %d: %v %v",
			run.Succeeded, run.Failed, run.Histogram.Count(), seen.Load(), n, run.ErrorSamples, run.Warnings)
	}
}

// A server is net/http's, and counts for itself.
type server struct {
	*httptest.Server
	seen atomic.Uint64
}

func unstarted(t *testing.T, handle http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.seen.Add(1)
		if handle != nil {
			handle(w, r)
		}
	}))
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetHTTP2(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(s.Close)
	return s
}

func serve(t *testing.T, handle http.HandlerFunc) *server {
	s := unstarted(t, handle)
	s.Start()
	return s
}

func (s *server) h2c() string { return "h2c://" + s.Listener.Addr().String() }

func delay(d time.Duration) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
		case <-r.Context().Done():
		}
	}
}
