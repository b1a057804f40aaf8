package report

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
	"github.com/fullbore-go/fullbore/internal/testkit/resulttest"
)

const hostile = "<script>document.title='ran'</script><img src=x>\x1b[2J"

func documents() map[string]result.Document {
	m := &resulttest.Machine{
		Random: rand.New(rand.NewPCG(1, 1)), Connections: 32, Latency: 4 * time.Millisecond, Jitter: 0.3,
		Wander: 0.03, Memory: time.Second, StallEvery: 5 * time.Second, FailShare: 0.002,
	}
	run := m.Run(10*time.Second, 1)
	run.Generator.CPUShare = 0.21
	run.Checks = []result.Check{{Expression: "p99<50ms", Passed: true, Actual: "8.1 ms"}, {Expression: "failed<0.1%", Actual: "0.2%"}}
	run.Warnings = []string{"the server allows 100 streams on a connection, fewer than the 128 that -m asks for"}

	nasty := m.Run(time.Second, 1)
	nasty.Settings.Target = "http://h/" + strings.Repeat(hostile, 4)
	nasty.Warnings = []string{hostile, hostile}
	nasty.Partial = true
	for i := range 20 {
		name := fmt.Sprint(i, hostile)
		nasty.Status[name], nasty.Errors[name], nasty.ErrorSamples[name] = 1, 1, strings.Repeat(hostile, 3)
		nasty.Checks = append(nasty.Checks, result.Check{Expression: hostile, Passed: i > 1})
	}

	m.StallEvery, m.FailShare = 0, 0
	comparison := result.Compare(m.Run(3*time.Second, 1), m.Run(3*time.Second, 1.2))
	comparison.First.Source, comparison.Second.Source = "before.json", "after.json"
	sweep := result.NewSweep()
	for _, m.Connections = range []int{1, 4, 16, 64, 256} {
		sweep.Runs = append(sweep.Runs, m.Run(time.Second, max(1, float64(m.Connections)/15*(1+float64(m.Connections)/500))))
	}
	empty := result.NewCollector(result.Settings{}).Finish(time.Time{}, 0)
	return map[string]result.Document{
		"run": run, "hostile": nasty, "sweep": sweep, "comparison": comparison, "empty": empty,
		"empty-sweep": result.NewSweep(empty, empty), "empty-comparison": result.CompareSlices(nil, nil),
	}
}

var expected = map[string][]string{
	"run":              {"https://shop.example.com/v1/orders", "connection reset by peer", "✗ missed", "100 streams"},
	"hostile":          {"<script>document.title='ran'</script>", `\x1b[2J`},
	"sweep":            {"← stops growing", "stops growing at -c 16"},
	"comparison":       {"before.json", "worse", "95% interval"},
	"empty":            {"0/s"},
	"empty-sweep":      {"No request succeeded."},
	"empty-comparison": {"unclear", "too little data"},
}

func expect(t *testing.T, name, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %q:\n%s", name, want, text)
		}
	}
	if strings.Contains(text, "\x1b") || strings.Contains(text, "NaN") {
		t.Errorf("%s holds an escape or a NaN:\n%q", name, text)
	}
}

func TestSummariesFitOneScreen(t *testing.T) {
	for name, document := range documents() {
		var out strings.Builder
		if err := WriteText(&out, document); err != nil {
			t.Fatal(err)
		}
		t.Log("\n" + out.String())
		expect(t, name, out.String(), expected[name]...)
		for i, line := range strings.Split(out.String(), "\n") {
			if i >= 24 || utf8.RuneCountInString(line) > 80 {
				t.Errorf("%s: line %d is off the screen: %s", name, i+1, line)
			}
		}
	}
}

func TestLiveViewShowsTheLastSecond(t *testing.T) {
	settings := result.Settings{Target: "http://u:secret@h/", DurationSeconds: 10}
	collector := result.NewCollector(settings)
	recorder := collector.NewRecorder()
	for at := time.Duration(0); at < 5*time.Second; at += time.Millisecond {
		recorder.Succeed(at, (1+at/(3*time.Second))*time.Millisecond, "200")
	}
	recorder.Fail(result.Failure{At: 5 * time.Second, Cause: "refused"})
	recorder.Flush()
	var out strings.Builder
	_ = terminal.New(&out).Print(NewLive(&out, settings).lines(collector.Snapshot(5 * time.Second)))
	t.Log("\n" + out.String())
	expect(t, "live", out.String(), "http://h/", "5 s of 10 s", "1,000/s", "p50 2 ms", "refused × 1")
}

func TestSaveGoesByTheExtension(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sweep.JSON")
	if err := Save(path, documents()["sweep"]); err != nil {
		t.Fatal(err)
	}
	if found, err := result.ReadFile(path); err != nil || len(found[0].Runs) != 5 {
		t.Fatalf("read back %v, %v", found, err)
	}
	if err := CheckPath(path + ".txt"); err == nil || !strings.Contains(err.Error(), ".json or .html") {
		t.Fatalf("got %v", err)
	}
}
