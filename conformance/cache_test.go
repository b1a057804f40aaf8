package conformance

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A cacheResult is the outcome of one test of http-cache-tests.
type cacheResult struct {
	Kind      string
	DependsOn []string
	Failure   string
}

type cacheResults map[string]cacheResult

// failure counts as the suite does: a test fails with any that it depends on.
func (results cacheResults) failure(id string) string {
	for _, other := range results[id].DependsOn {
		if results.failure(other) != "" {
			return "it depends on " + other
		}
	}
	return results[id].Failure
}

// TestCache holds the cache to docs/cache.md, which names each required or optimal test that fails.
func TestCache(t *testing.T) {
	t.Parallel()
	suite := cacheSuite(t)
	gateway := "http://" + serveConfig(t, fmt.Sprintf(
		"listen: 127.0.0.1:0\nupstreams: {app: {servers: [%q]}}\nroutes: {upstream: app, cache: true}\n",
		"http://"+serveCacheOrigin(t, suite)))
	manual, err := os.ReadFile("../docs/cache.md")
	must(t, err)
	_, section, _ := strings.Cut(string(manual), "## Conformance")

	results := runCacheTests(t, suite, gateway)
	// Some responses are fresh for a second or two, which a busy machine can miss among all the others.
	for range 2 {
		var again []string
		for id, result := range results {
			if result.Kind != "check" && results.failure(id) != "" && !lists(section, id) {
				again = append(append(again, id), result.DependsOn...)
			}
		}
		if again != nil {
			maps.Copy(results, runCacheTests(t, suite, gateway, again...))
		}
	}

	passed, total := map[string]int{}, map[string]int{}
	for _, id := range slices.Sorted(maps.Keys(results)) {
		kind, failure := results[id].Kind, results.failure(id)
		total[kind]++
		switch {
		case failure == "":
			passed[kind]++
		case kind != "check" && !lists(section, id):
			t.Errorf("%s (%s): %s", id, kind, failure)
		}
	}
	for kind, least := range map[string]int{"required": 135, "optimal": 60} {
		score := fmt.Sprintf("%d of %d", passed[kind], total[kind])
		t.Logf("%s: %s", kind, score)
		if passed[kind] < least || !strings.Contains(section, score) {
			t.Errorf("%s %s tests pass; at least %d must, and docs/cache.md must say how many", score, kind, least)
		}
	}
}

var testName = regexp.MustCompile("`([^`]+)`")

// lists reports whether text names a test in backticks, in full or by a start and a star.
func lists(text, id string) bool {
	return slices.ContainsFunc(testName.FindAllStringSubmatch(text, -1), func(match []string) bool {
		start, isPattern := strings.CutSuffix(match[1], "*")
		return match[1] == id || isPattern && strings.HasPrefix(id, start)
	})
}

func cacheSuite(t *testing.T) string {
	folder := os.Getenv("HTTP_CACHE_TESTS")
	if _, err := exec.LookPath("node"); err == nil && folder != "" {
		return folder
	}
	const advice = "node must be installed, and HTTP_CACHE_TESTS name the folder of http-cache-tests 0.4.5; .ci/run does both"
	if os.Getenv("CI") == "true" {
		t.Fatal(advice)
	}
	t.Skip("skipped: " + advice)
	return ""
}

func cacheDriver(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "node", append([]string{"--no-warnings", "testdata/cache.mjs"}, args...)...)
	cmd.Stderr = t.Output()
	return cmd
}

func serveCacheOrigin(t *testing.T, suite string) (address string) {
	cmd := cacheDriver(t, suite, "serve")
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	address, err = bufio.NewReader(output).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(address)
}

// runCacheTests runs the tests that are named, or else all.
func runCacheTests(t *testing.T, suite, gateway string, ids ...string) (results cacheResults) {
	output, err := cacheDriver(t, append([]string{suite, "run", gateway}, ids...)...).Output()
	must(t, err)
	must(t, json.Unmarshal(output, &results))
	return results
}
