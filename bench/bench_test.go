//go:build linux

package main

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestRatioPairsRoundsWithTheBestPeer(t *testing.T) {
	c := comparison{
		scenario: scenario{name: "s", about: "work"}, bar: 1.6,
		ours:  series{"fullbore", []float64{10, 20, 40}},
		peers: []series{{"slow", []float64{5, 90, 90}}, {"quick", []float64{15, 40, 44}}},
	}
	book := notebook{comparisons: []comparison{c}}
	const row = "| s | work | 20 | slow 90, quick 40 | 1.50x quick (1.10 to 2.00) | 1.6x, **missed** |"
	if text := book.markdown(); !strings.Contains(text, row) || book.allHeld() {
		t.Errorf("held: %v, with\n%s", book.allHeld(), text)
	}
}

// onRig runs a scenario on a core that this process may use. What it measures means nothing.
func onRig(t *testing.T, fullbore string, run func(*rig) error) (*notebook, error) {
	for _, name := range []string{"taskset", "nginx", "haproxy", "h2load"} {
		testenv.Program(t, name)
	}
	allowed, err := allowedCores()
	if err != nil {
		t.Fatal(err)
	}
	peers, err := findPeers(nil)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{
		ctx: t.Context(), cores: cores{allowed[0], allowed[0]}, book: new(notebook), scenario: scenario{name: "test", run: run},
		settings: settings{fullbore: fullbore, rounds: 1, connections: 8, reply: 128, headers: usualHeaders, peers: peers},
	}
	return r.book, r.run(t.TempDir())
}

// The peers' files must stay valid, and every contender must give whole replies.
func TestEveryProxyCarriesEachTraffic(t *testing.T) {
	testenv.Program(t, "nginx")
	fullbore, err := findFullbore(t.Context(), "", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, load := range map[string]traffic{
		"churn": {churn: true}, "bulk": {Bulk: true}, "h2-tls": {HTTP2: true, TLS: true}, "grpc": {HTTP2: true, GRPC: true},
		"handshake": {TLS: true, churn: true}, "upload": {Upload: true}, "upload-h2": {HTTP2: true, TLS: true, Upload: true},
	} {
		load.requests = 16
		book, err := onRig(t, fullbore, proxying(load, 0))
		if err != nil || len(book.comparisons[0].peers) < 2 || book.comparisons[0].ours.costs[0] <= 0 {
			t.Errorf("%s: %v\n%s", name, err, book.markdown())
		}
	}
}

func TestFailedRequestsAreNotMeasured(t *testing.T) {
	_, err := onRig(t, "", func(r *rig) error {
		origin, err := r.startHTTPOrigin(true)
		if err == nil {
			_, err = r.race([]contender{r.h2load(origin, traffic{requests: 16})}) // with no X-Forwarded-For
		}
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "with h2load: the bodies had") {
		t.Errorf("got %v", err)
	}
}

func TestWaitsAreCountedOnlyOnLoops(t *testing.T) {
	sample := func(stack ...string) *profile.Sample {
		s := &profile.Sample{Value: []int64{2, 100}}
		for _, name := range stack {
			s.Location = append(s.Location, &profile.Location{Line: []profile.Line{{Function: &profile.Function{Name: name}}}})
		}
		return s
	}
	const take = "github.com/fullbore-go/fullbore/internal/gateway/policy/ratelimit.(*Limiter).Take"
	got := waitsOnLoops(&profile.Profile{Sample: []*profile.Sample{
		sample("sync.(*Mutex).Unlock", take, loopFunction), sample("sync.(*Mutex).Lock", take, loopFunction),
		sample("runtime.unlock", "runtime.mallocgc", take, loopFunction), sample("runtime.selectgo", take),
	}})
	if want := map[string]waiting{"ratelimit.(*Limiter).Take": {4, 200}, inRuntime: {2, 100}}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestFurtherPeersMustBeKnownPrograms(t *testing.T) {
	for program, want := range map[string]string{"/no/such/nginx": "is not installed", os.Args[0]: "must be called nginx"} {
		if _, err := findPeers([]string{program}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--peer %s: %v", program, err)
		}
	}
}

func TestTheManualsCommandsParse(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md", "README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range regexp.MustCompile("go run \\./bench ([^`#\n]*)").FindAllStringSubmatch(string(text), -1) {
			cmd := newCommand()
			err := cmd.ParseFlags(strings.Fields(found[1]))
			if _, unknown := choose(cmd.Flags().Args()); err != nil || unknown != nil {
				t.Errorf("%s: %s: %v", page, found[0], errors.Join(err, unknown))
			}
		}
	}
}
