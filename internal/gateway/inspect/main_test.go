package inspect_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gt.Main(m) }

// delay is what tests plant. A busy machine may move a part of it, so they look for half.
const delay = 300 * time.Millisecond

type entry struct {
	Time                time.Time
	Path, Route, Server string
	Status, Replays     int
	Stream              bool
	Error               string
	Detail              string             `json:"error_detail"`
	UserAgent           string             `json:"user_agent"`
	TraceID             string             `json:"trace_id"`
	Duration            float64            `json:"duration_ms"`
	Timing              map[string]float64 `json:"timing_ms"`
}

func (e entry) wantDelayIn(t *testing.T, phases ...string) {
	t.Helper()
	var sum float64
	for _, ms := range e.Timing {
		sum += ms
	}
	if math.Abs(sum-e.Duration) > 1e-6 {
		t.Errorf("%v does not add up to %v", e.Timing, e.Duration)
	}
	for _, phase := range phases {
		if e.Timing[phase] < float64(delay.Milliseconds())/2 {
			t.Errorf("the delay is not in %s: %v", phase, e.Timing)
		}
	}
}

type requests struct {
	Format          int
	Slowest, Failed []entry
}

type server struct {
	Upstream, Address, State string
	InFlight                 int `json:"in_flight"`
	Requests, Failed         int
	P50                      float64 `json:"p50_ms"`
	P99                      float64 `json:"p99_ms"`
	LastError                string  `json:"last_error"`
}

func readRequests(t *testing.T, g *gt.Gateway, query string) (r requests) {
	t.Helper()
	body := g.Admin("/requests" + query).WantStatus(200).Body
	testenv.Must(t, json.Unmarshal([]byte(body), &r))
	if r.Format != 1 || r.Slowest == nil || r.Failed == nil || strings.Contains(body, "secret") {
		t.Fatalf("/requests is %s", body)
	}
	return r
}

func readServers(t *testing.T, g *gt.Gateway) map[string]server {
	t.Helper()
	var document struct{ Servers []server }
	testenv.Must(t, json.Unmarshal([]byte(g.Admin("/servers").WantStatus(200).Body), &document))
	servers := map[string]server{}
	for _, s := range document.Servers {
		servers[s.Address] = s
	}
	return servers
}

// awaitSample waits for the request to a path among the slowest, where a test's few requests all have room.
func awaitSample(t *testing.T, g *gt.Gateway, path string) entry {
	t.Helper()
	return await(t, path, func() []entry { return readRequests(t, g, "").Slowest })
}

func awaitLine(t *testing.T, log, path string) entry {
	t.Helper()
	return await(t, path, func() (entries []entry) {
		for line := range strings.Lines(testenv.ReadFile(t, log)) {
			var e entry
			if json.Unmarshal([]byte(line), &e) == nil {
				entries = append(entries, e)
			}
		}
		return entries
	})
}

func await(t *testing.T, path string, read func() []entry) (found entry) {
	t.Helper()
	testenv.Eventually(t, path+" is recorded", func() bool {
		entries := read()
		i := slices.IndexFunc(entries, func(e entry) bool { return e.Path == path })
		if i >= 0 {
			found = entries[i]
		}
		return i >= 0
	})
	return found
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
}
