package warmrun_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/cli/warmflags"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
	"github.com/fullbore-go/fullbore/internal/warm"
)

// browserEncodings is the usual Accept-Encoding, which a recorder leaves out.
const browserEncodings = "gzip, deflate, br, zstd"

// A recorder is a node that notes each request as "METHOD host/target", and then runs a handler.
type recorder struct {
	*httptest.Server
	address string
	mu      sync.Mutex
	lines   []string
}

func newRecorder(t *testing.T, handler http.HandlerFunc, start ...func(*httptest.Server)) *recorder {
	r := new(recorder)
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		line := request.Method + " " + request.Host + request.RequestURI
		for _, name := range []string{"Accept-Encoding", "X-Secret", "X-Forwarded-Proto"} {
			if value := request.Header.Get(name); value != browserEncodings {
				line = strings.TrimSpace(line + " " + value)
			}
		}
		r.mu.Lock()
		r.lines = append(r.lines, line)
		r.mu.Unlock()
		if handler != nil {
			handler(w, request)
		}
	}))
	append(start, (*httptest.Server).Start)[0](r.Server)
	t.Cleanup(r.Close)
	r.address = r.Listener.Addr().String()
	return r
}

func (r *recorder) seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}

func (r *recorder) want(t *testing.T, lines ...string) {
	t.Helper()
	if got := r.seen(); !slices.Equal(got, lines) {
		t.Errorf("the node saw\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

// replying makes a handler from a status and "Name: value" lines.
func replying(status int, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Add(name, value)
		}
		w.WriteHeader(status)
	}
}

// A summary is the part of --json that the tests read.
type summary struct {
	warm.Counts
	Format          int                    `json:"format"`
	BadLines        int                    `json:"bad_lines"`
	DurationSeconds float64                `json:"duration_seconds"`
	InputUnread     bool                   `json:"input_unread"`
	Nodes           map[string]warm.Counts `json:"nodes"`
}

type outcome struct {
	summary
	t      *testing.T
	stdout string
	stderr string
	err    error
}

// execute runs a command, in which the name edges.test has the addresses 127.0.0.1 and ::1.
func execute(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, action warm.Action, args ...string) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	command := warmflags.Add(flags, action)
	command.Options.Resolver = func(_ context.Context, host string) ([]netip.Addr, error) {
		return map[string][]netip.Addr{"edges.test": {netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()}}[host], nil
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	return command.Run(ctx, flags.Args(), stdin, stdout, stderr)
}

func runIn(ctx context.Context, t *testing.T, action warm.Action, args ...string) *outcome {
	var stdout, stderr strings.Builder
	o := &outcome{t: t, err: execute(ctx, nil, &stdout, &stderr, action, append(args, "--json")...)}
	o.stdout, o.stderr = stdout.String(), stderr.String()
	_ = json.Unmarshal([]byte(o.stdout), &o.summary) // want shows what there was
	return o
}

func run(t *testing.T, action warm.Action, args ...string) *outcome {
	return runIn(t.Context(), t, action, args...)
}

// want checks the counts, the exit code that follows from them, and what was said.
func (o *outcome) want(succeeded, failed, skipped int, said ...string) *outcome {
	o.t.Helper()
	all := o.stdout + o.stderr
	countsMatch := o.Succeeded == succeeded && o.Failed == failed && o.Skipped == skipped && o.Requests == succeeded+failed
	shouldFail := failed+o.NotDone+o.BadLines > 0 || o.URLs == 0
	lacksText := slices.ContainsFunc(said, func(s string) bool { return !strings.Contains(all, s) })
	if o.Format != 1 || !countsMatch || (o.err != nil) != shouldFail || lacksText {
		o.t.Errorf("wanted %d succeeded, %d failed, %d skipped and %q; got %v with\n%.3000s", succeeded, failed, skipped, said, o.err, all)
	}
	return o
}

func pages(t *testing.T, n int) (path string) {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "http://site.test/%0200d\n", i)
	}
	return testenv.TempFile(t, "list", text.String())
}
