package diagnoseview

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/pprof/profile"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/baseline"
	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
)

const (
	hostile = "\"'></div></script><img src=x onerror=alert(1)>\x1b[2J\u202e"
	// shown is what a reader should see of it.
	shown = `<img src=x onerror=alert(1)>\x1b[2J\u202e`
)

// profileOf takes stacks as "caller;callee".
func profileOf(sampleType string, stacks map[string]int64) *evidence.Profile {
	p := &profile.Profile{SampleType: []*profile.ValueType{{Type: sampleType}}}
	for stack, value := range stacks {
		sample := &profile.Sample{Value: []int64{value}}
		for name := range strings.SplitSeq(stack, ";") {
			location := &profile.Location{Line: []profile.Line{{Function: &profile.Function{Name: name}}}}
			sample.Location = append([]*profile.Location{location}, sample.Location...)
		}
		p.Sample = append(p.Sample, sample)
	}
	return &evidence.Profile{Profile: p}
}

// sample is a report with every part, and with extra in each string that comes from another program.
func sample(extra string) *Report {
	own := callstack.Frame{Function: "main.decode" + extra, File: "/src/shop/codec" + extra + ".go", Line: 12}
	d := &diagnose.Diagnosis{
		Limit: diagnose.LimitGC, Why: "The collector takes 31% of the CPU." + extra,
		Findings: []diagnose.Finding{{
			Kind: diagnose.Allocation, Frame: own, Share: 0.8, ShareOf: "allocated bytes", Cost: 0.3,
			Evidence: "It allocates 32 KiB a request." + extra, Advice: "Reuse the buffer:\n\tbuf := pool.Get()" + extra,
			Escape:  "make([]byte, n) is returned" + extra,
			Stack:   callstack.Stack{{Function: "bytes.growSlice"}, {Function: "io.ReadAll" + extra}, own, {Function: "main.serve"}},
			Related: []diagnose.Site{{Role: "also allocates", Frame: own, Share: 0.1}},
			Source:  []diagnose.SourceLine{{Line: 11}, {Line: 12, Text: "\t\tbody := make([]byte, n)" + extra, Share: 0.8}},
		}, {Kind: diagnose.CPUThrottled, Share: 0.2, ShareOf: "periods", Evidence: "It was stopped.", Advice: "Raise the quota."}},
		Usage: diagnose.Usage{Seconds: 10, Cores: 1.5, Procs: 2, GCShare: 0.31, LiveHeapBytes: 4 << 20, Goroutines: 40},
		PerRequest: &diagnose.PerRequest{
			Rate: 20_000, RateRange: diagnose.Range{19_000, 21_000}, CPUMicroseconds: 75, CPURange: diagnose.Range{70, 80}, AllocBytes: 32 << 10, Allocs: 12,
		},
		GC:    &diagnose.GCLog{Cycles: 5000, CPUPercent: 9, MaxPauseMs: 0.56, MaxMarkMs: 840},
		Notes: []string{"The mutex profile is off." + extra},
	}
	for i := range 5000 {
		d.Timeline = append(d.Timeline, diagnose.Cycle{AtSeconds: float64(i), PauseMs: 0.1, MarkMs: 2, HeapBefore: 8 << 20, HeapLive: 4 << 20, HeapGoal: 9 << 20})
	}
	d.Timeline[4321].MarkMs = 777
	before := &diagnose.Diagnosis{
		Limit: diagnose.LimitCPU, Usage: diagnose.Usage{Seconds: 10},
		PerRequest: &diagnose.PerRequest{Rate: 10_000, RateRange: diagnose.Range{9000, 11_000}, CPUMicroseconds: 150, CPURange: diagnose.Range{140, 160}, Syscalls: 3},
		Findings:   []diagnose.Finding{{Kind: diagnose.SmallIO, Frame: own, Share: 0.7, Cost: 0.7}},
	}
	return &Report{Diagnosis: d, Change: baseline.Compare("before.json"+extra, before, d), Evidence: &evidence.Evidence{
		Target: "http://localhost:6060" + extra, Host: &evidence.Host{ListenOverflows: 17},
		CPU: profileOf("cpu", map[string]int64{
			"main.serve;" + own.Function + ";runtime.mallocgc": 2e9, "main.serve;main.reply;net.(*conn).Write": 5e9, "runtime.gcBgMarkWorker": 3e9,
		}),
		Allocs: profileOf("alloc_space", map[string]int64{"main.serve;" + own.Function: 4 << 20, "main.serve;main.reply": 1 << 20}),
		Mutex:  profileOf("delay", nil),
	}}
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// expectInOrder disregards how the text is spaced and wrapped.
func expectInOrder(t *testing.T, text string, wanted ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(text), " ")
	for _, want := range wanted {
		var found bool
		_, rest, found = strings.Cut(rest, want)
		if !found {
			t.Fatalf("%q is missing or out of place in\n%s", want, text)
		}
	}
}

func TestSummary(t *testing.T) {
	text := written(t, sample("").WriteText)
	expectInOrder(t, text, "Limit garbage collection The collector", "1. Allocation 80% of allocated bytes",
		"main.decode /src/shop/codec.go:12 │ body := make([]byte, n)", "Calls io.ReadAll → bytes.growSlice",
		"also allocates main.decode shop/codec.go:12 (10%)", "32 KiB a request", "is returned", "Reuse the buffer",
		"2. CPU throttled 20% of periods Evidence", "75 µs of CPU · 32 KiB allocated", "560 µs longest pause",
		"Since before.json: the limit was CPU", "Small reads and writes main.decode was 105 µs gone", "Allocation main.decode 22.5 µs new",
		"CPU a request 150 µs 75 µs -50.0% Rate 10,000/s 20,000/s +100%", "The mutex profile is off.")
	for line := range strings.Lines(text) {
		if utf8.RuneCountInString(line) > screenWidth+1 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestHostileNamesCannotSteerATerminal(t *testing.T) {
	if text := written(t, sample(hostile).WriteText); strings.ContainsAny(text, "\x1b\u202e") || !strings.Contains(text, shown) {
		t.Errorf("got %q", text)
	}
}

func TestAnIdleServiceHasLittleToShow(t *testing.T) {
	d := &diagnose.Diagnosis{Limit: diagnose.LimitIdle, Why: "It used no CPU."}
	r := &Report{Diagnosis: d, Evidence: &evidence.Evidence{}, Change: baseline.Compare("busy.json", sample("").Diagnosis, d)}
	expectInOrder(t, written(t, r.WriteText), "none (idle) It used no CPU. Since", "idle in only one of the two runs", "for want of evidence")
	if html := written(t, r.WriteHTML); strings.Contains(html, "<script") || !strings.Contains(html, "It used no CPU.") {
		t.Errorf("got %s", html)
	}
}

func TestJSONHasTheBaseline(t *testing.T) {
	var got struct {
		Limit    string
		Baseline struct {
			Limit      string
			Findings   []struct{ Trend, Function string }
			PerRequest struct{ Rate float64 } `json:"per_request"`
		}
	}
	text := written(t, sample("").WriteJSON)
	err := json.Unmarshal([]byte(text), &got)
	if b := got.Baseline; err != nil || got.Limit != "gc" || b.Limit != "cpu" || b.PerRequest.Rate != 10_000 || b.Findings[0].Trend != "gone" {
		t.Errorf("%v in %s", err, text)
	}
}

func TestHeapProfilesStandInForMissingCollections(t *testing.T) {
	r := sample("")
	r.Timeline = nil
	for i := range int64(3) {
		heap := profileOf("inuse_space", map[string]int64{"main.cache": (i + 1) * 111 << 20})
		heap.Window.Start = time.Unix(5*i, 0)
		r.Evidence.Heaps = append(r.Evidence.Heaps, heap)
	}
	expectInOrder(t, written(t, r.WriteHTML), "as each heap profile", "111 MiB", "<dt>5 s", "222 MiB", "333 MiB")
}

func TestAWaitingServiceOpensOnItsWaits(t *testing.T) {
	r := sample("")
	r.Limit, r.Findings[0].Kind = diagnose.LimitLock, diagnose.LockContention
	r.Trace = &tracedigest.Digest{Waits: []*tracedigest.Wait{{
		Place: tracedigest.Place{Stack: callstack.Stack{r.Findings[0].Frame}}, Time: time.Second,
	}}}
	expectInOrder(t, written(t, r.WriteHTML), `data-flame="Waiting"`, ">Waiting</button>", ">CPU</button>", ">Allocation</button>")
}
