package evidence

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/text/encoding/unicode"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
)

const cycle = "gc 7 @12.204s 9%: 0.21+840+0.35 ms clock, 0.84+310/795/0+1.4 ms cpu, 380->455->240 MB, 470 MB goal, 4 P\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readFiles reads contents from files whose names, a, b and so on, say nothing.
func readFiles(t *testing.T, contents ...string) (*Evidence, error) {
	var paths []string
	for i, content := range contents {
		paths = append(paths, filepath.Join(t.TempDir(), string(rune('a'+i))))
		if err := os.WriteFile(paths[i], []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Read(t.Context(), paths, nil)
}

func own(name string, debug int) string {
	runtime.GC()
	var data strings.Builder
	_ = pprof.Lookup(name).WriteTo(&data, debug)
	return data.String()
}

func ownTrace() string {
	var data bytes.Buffer
	if err := trace.Start(&data); err != nil {
		panic(err)
	}
	runtime.GC()
	trace.Stop()
	return data.String()
}

func gzipped(text string) string {
	var data strings.Builder
	w := gzip.NewWriter(&data)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return data.String()
}

func unzipped(data string) string {
	return string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(data))))))
}

func archiveOf(name, content string) string {
	var data strings.Builder
	w := zip.NewWriter(&data)
	_, _ = io.WriteString(must(w.Create(name)), content)
	_ = w.Close()
	return data.String()
}

// under adds up one of the values of the samples that pass through a function.
func under(p *Profile, function string, value int) (sum int64) {
	for _, sample := range p.Sample {
		if slices.ContainsFunc(sample.Location, func(l *profile.Location) bool {
			return slices.ContainsFunc(l.Line, func(line profile.Line) bool { return strings.HasSuffix(line.Function.Name, function) })
		}) {
			sum += sample.Value[value]
		}
	}
	return sum
}

var kept []byte

const large = 32 << 20 // always sampled

//go:noinline
func allocate() { kept = make([]byte, large) }

func TestTwoHeapProfilesGiveADifference(t *testing.T) {
	for debug := range 2 {
		allocate()
		first := own("heap", debug)
		allocate()
		allocate()
		e := must(readFiles(t, own("heap", debug), first))
		if got := under(e.Allocs, ".allocate", 1); got != 2*large || e.Allocs.Cumulative || len(e.Heaps) != 2 || len(e.MemStats) != 2*debug {
			t.Errorf("debug=%d: %d bytes in %+v", debug, got, e)
		}
		e = must(readFiles(t, first))
		if !e.Allocs.Cumulative || under(e.Allocs, ".allocate", 3) != large {
			t.Errorf("debug=%d: one profile gave %v", debug, e.Allocs)
		}
	}
}

func TestHeapProfilesOfTwoProcessesAreNotSubtracted(t *testing.T) {
	heap := func(function, objects string) string {
		return "heap profile: 0: 0 [0: 0] @ heap/2\n0: 0 [" + objects + ": 800] @ 0x1\n#\t0x1\t" + function + "+0x1\t/a.go:3\n\n# NumGC = 1\n"
	}
	e := must(readFiles(t, heap("main.a", "10"), heap("main.b", "20")))
	if !e.Allocs.Cumulative || len(e.Heaps) != 1 || !strings.Contains(e.Notes[0].Text, "not of one process") {
		t.Errorf("got %+v", e)
	}
}

func TestMemStatsAreTheRuntimes(t *testing.T) {
	got := must(ReadMemStats(strings.NewReader(own("heap", 1))))
	var want runtime.MemStats
	runtime.ReadMemStats(&want)
	last := got.Pauses[len(got.Pauses)-1]
	if i := (got.NumGC + 255) % 256; uint64(last.Duration) != want.PauseNs[i] || uint64(last.End.UnixNano()) != want.PauseEnd[i] ||
		got.NumForcedGC != uint64(want.NumForcedGC) || got.GCCPUFraction == 0 ||
		slices.Contains([]uint64{got.TotalAlloc, got.Mallocs, got.Frees, got.Sys, got.HeapAlloc, got.HeapInuse, got.HeapObjects, got.NextGC, got.StackInuse}, 0) {
		t.Errorf("got %+v", got)
	}
}

func TestMutexAndBlockProfilesAreToldApart(t *testing.T) {
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	runtime.SetBlockProfileRate(1)
	defer runtime.SetBlockProfileRate(0)
	var lock sync.Mutex
	for !strings.Contains(own("mutex", 1), "(*Mutex).Unlock") {
		lock.Lock()
		time.AfterFunc(5*time.Millisecond, func() { lock.Unlock() })
		lock.Lock()
		time.AfterFunc(0, lock.Unlock)
	}
	for debug := range 2 {
		e := must(readFiles(t, own("block", debug), own("mutex", debug)))
		if e.Mutex == nil || e.Block == nil || under(e.Mutex, "Unlock", 1) <= 0 || under(e.Block, ".Lock", 1) <= 0 {
			t.Errorf("debug=%d: mutex %v\nblock %v", debug, e.Mutex, e.Block)
		}
	}
}

func TestGoroutinesInEveryForm(t *testing.T) {
	done := make(chan struct{})
	var started, ended sync.WaitGroup
	for range 30 {
		started.Add(1)
		ended.Go(func() { park(&started, done) })
	}
	defer ended.Wait()
	defer close(done)
	started.Wait()
	for form, content := range []string{own("goroutine", 0), unzipped(own("goroutine", 0)), own("goroutine", 1), own("goroutine", 2)} {
		e := must(readFiles(t, content))
		if len(e.Goroutines) != 1 || under(e.Goroutines[0], "evidence.park", 0) != 30 || len(e.Notes) > 0 {
			t.Errorf("form %d: %+v", form, e)
		}
	}
}

func park(started *sync.WaitGroup, done chan struct{}) {
	started.Done()
	<-done
}

func at(function, file string, line int) callstack.Frame {
	return callstack.Frame{Function: function, File: file, Line: line}
}

func TestAHeadingWithANULIsCounted(t *testing.T) {
	const whole = "goroutine 1 [sleep]:\nmain.main()\n\t/a.go:3 +0x1\n\n"
	const heading, rest = "goroutine 20 [chan send]:", "\nmain.push()\n\t/a.go:9 +0x1\ncreated by main.main in goroutine 1\n\t/a.go:2 +0x1\n"
	for i := 1; i < len(heading); i++ {
		for _, garbled := range []string{heading[:i] + "\x00" + heading[i:], heading[:i] + "\x00" + heading[i+1:]} {
			e := must(readFiles(t, whole+garbled+rest))
			if groups := e.Dumps[0].Groups; len(groups) != 1 || len(groups[0].Stack) != 1 || len(e.Notes) != 1 || !strings.Contains(e.Notes[0].Text, "1, the first at line 5") {
				t.Errorf("%q: %+v with %+v", garbled, groups, e.Notes)
			}
			if _, err := readFiles(t, garbled+rest); err == nil || !strings.Contains(err.Error(), "not understood") {
				t.Errorf("%q alone: %v", garbled, err)
			}
		}
	}
	// A log that was truncated in place opens with a hole.
	if e := must(readFiles(t, "\x00\x00\x00\x00\x00\x00"+heading+rest)); len(e.Notes) > 0 || e.Dumps[0].Groups[0].Stack[0] != at("main.push", "/a.go", 9) {
		t.Errorf("after a hole: %+v with %+v", e.Dumps[0], e.Notes)
	}
}

func TestALogAsItIsSaved(t *testing.T) {
	text := cycle + "SIGQUIT: quit\n\n" + string(must(os.ReadFile("testdata/dump.txt")))
	var prefixed, docker, coloured strings.Builder
	for line := range strings.Lines(text) {
		prefixed.WriteString("Jan 02 15:04:05 web shop[8]: " + line)
		coloured.WriteString("\x1b[36mshop-1 |\x1b[0m \x1b[1;31m" + strings.TrimSuffix(line, "\n") + "\x1b[m\n")
		_ = json.NewEncoder(&docker).Encode(map[string]string{"log": line, "stream": "stderr"})
	}
	want := []Group{
		{
			State: "chan send", IDs: []int64{20, 21}, LongestWait: 3 * time.Minute, LongWaiters: 1, CreatedBy: at("main.handle", "/src/shop/main.go", 17),
			Stack: callstack.Stack{at("main.(*Queue[...]).push", "/src/my shop/queue.go", 12), at("main.handle.func1", "/src/shop/main.go", 18)},
		},
		{State: "chan receive", IDs: []int64{1}, LongestWait: 12 * time.Minute, LongWaiters: 1, Stack: callstack.Stack{at("main.main", "/src/shop/main.go", 30)}},
	}
	for name, content := range map[string]string{
		"plain": text, "gzip": gzipped(text), "BOM": "\ufeff" + text, "journald": prefixed.String(), "docker": docker.String(),
		"CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r"), "truncated in place": strings.Repeat("\x00", 200_000) + text,
		"coloured": coloured.String(),
		"UTF-16":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		e, err := readFiles(t, content)
		if err != nil || e.GC.Cycles != 1 || len(e.Dumps) != 1 || !reflect.DeepEqual(e.Dumps[0].Groups, want) || len(e.Notes) > 0 {
			t.Errorf("%s: %v, %s", name, err, must(json.Marshal(e)))
		}
	}
	if e := must(readFiles(t, text+text[:len(text)-30])); len(e.Dumps) != 2 || e.Dumps[0].Truncated || !e.Dumps[1].Truncated {
		t.Errorf("a dump and most of another: %s", must(json.Marshal(e.Dumps)))
	}
}

func TestABadFileIsNamedAndTheRestIsRead(t *testing.T) {
	half := func(s string) string { return s[:len(s)/2] }
	for content, cause := range map[string]string{
		"":                                         "it is empty",
		"hello\n":                                  "GODEBUG=gctrace=1",
		strings.ReplaceAll(cycle, " ", "\u00a0"):   "no-break spaces",
		"<html><body>":                             "text/html",
		"\x7fELF\x02\x01":                          "put -- before it",
		`{"format":1,"limit":"cpu"}`:               "-o run.zip",
		"gc 1 @0.1s 2%: pause 3 ms\n":              "line 1 starts as a gctrace line",
		half(own("heap", 0)):                       "cut short",
		half(unzipped(own("heap", 0))):             "cut short",
		half(own("heap", 1)):                       "cut short",
		own("threadcreate", 0):                     `profile of "threadcreate"`,
		half(ownTrace()):                           "cut short",
		"go 1.99 trace\x00\x00\x00":                "newer Go",
		archiveOf("a.txt", ""):                     "no saved run",
		archiveOf(indexFile, `{"format":2}`):       "a newer fullbore",
		half(archiveOf(indexFile, `{"format":1}`)): "cut short",
	} {
		e, err := readFiles(t, content, cycle)
		if err == nil || !strings.Contains(err.Error(), "a: ") || !strings.Contains(err.Error(), cause) || e == nil || e.GC == nil || len(e.Notes) == 0 {
			t.Errorf("%.30q: want %q, got %v with %+v", content, cause, err, e)
		}
		if e, err := readFiles(t, content); e != nil || err == nil {
			t.Errorf("%.30q alone: %v with %+v", content, err, e)
		}
	}
}

func TestACompressedLogThatIsCutShortKeepsItsCycles(t *testing.T) {
	data := gzipped(strings.Repeat(cycle, 5000))
	if e, err := readFiles(t, data[:len(data)-100]); err == nil || e == nil || e.GC.Cycles < 1000 {
		t.Errorf("%v with %+v", err, e)
	}
}

func TestInterruptEndsASilentPipe(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, feed := io.Pipe()
	defer feed.Close()
	go func() {
		_, _ = io.WriteString(feed, cycle)
		_, _ = io.WriteString(feed, "taken only once the cycle has been passed on\n")
		interrupt()
	}()
	if e, err := Read(ctx, []string{"-"}, stdin); err != nil || e.GC.Cycles != 1 || !e.Partial {
		t.Errorf("%v with %+v", err, e)
	}
}

// The sample stays as it is: a run that any version saved must be read by all later ones.
func TestASavedRun(t *testing.T) {
	e := must(Read(t.Context(), []string{"testdata/format1.zip"}, nil))
	if !e.Live || e.CPU.Window.Requests == 0 || len(e.Heaps) != 3 || len(e.Dumps) != 2 || len(e.MemStats) != 2 ||
		e.Load.Requests == 0 || e.GC.Cycles != 12 || e.Host.Threads == 0 || !IsTrace(e.Trace.Data) {
		t.Fatalf("got %+v", e)
	}
	var saved strings.Builder
	if err := e.Save(&saved); err != nil {
		t.Fatal(err)
	}
	again := must(readFiles(t, saved.String()))
	if !bytes.Equal(must(json.Marshal(e)), must(json.Marshal(again))) {
		t.Error("saving changed the run")
	}
	if e, err := readFiles(t, saved.String(), saved.String()); e == nil || err == nil || !strings.Contains(err.Error(), "--baseline") {
		t.Errorf("two runs: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(cycle + string(must(os.ReadFile("testdata/dump.txt"))))
	f.Add("heap profile: 1: 8 [2: 16] @ heap/1048576\n1: 8 [2: 16] @ 0x1\n#\t0x1\tmain.a+0x1\t/a.go:3\n# PauseNs = [1 2]\n# PauseEnd = [3 4]\n# NumGC = 3\n")
	f.Add("goroutine profile: total 2\n2 @ 0x1\n#\t0x1\tmain.a+0x1\t/a.go:3\n")
	f.Add("--- mutex:\ncycles/second=1000\n5 1 @ 0x1\n#\t0x1\tsync.(*Mutex).Unlock+0x1\t/a.go:3\n")
	f.Add(archiveOf(indexFile, `{"format":1,"cpu":{"file":"run.json"},"heaps":[null],"host":{}}`))
	f.Fuzz(func(t *testing.T, content string) {
		e, err := Read(t.Context(), []string{"-"}, strings.NewReader(content))
		if e == nil && err == nil {
			t.Fatal("there is neither evidence nor an error")
		}
		if e != nil {
			if err := e.Save(io.Discard); err != nil {
				t.Fatal(err)
			}
		}
	})
}
