package diagnose

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime/trace"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

// The holder sleeps, so the queue is there however fast or crowded the machine is.
func TestARealTraceLeadsToTheLine(t *testing.T) {
	var data bytes.Buffer
	if err := trace.Start(&data); err != nil {
		t.Skip("the test itself is being traced:", err)
	}
	var lock sync.Mutex
	var workers sync.WaitGroup
	for range 50 {
		workers.Go(func() {
			lock.Lock() // here
			defer lock.Unlock()
			time.Sleep(10 * time.Millisecond)
		})
	}
	workers.Wait()
	trace.Stop()

	d := Analyse(&evidence.Evidence{Trace: &evidence.Trace{Data: data.Bytes()}}, Options{Source: "."})
	if d.Limit != LimitLock || !slices.ContainsFunc(d.Findings[0].Source, func(l SourceLine) bool {
		return l.Line == d.Findings[0].Line && strings.HasSuffix(l.Text, "// here") && l.Share > 0.9
	}) {
		t.Errorf("got %+v", d)
	}
}

func TestABadTraceLeavesTheRest(t *testing.T) {
	var s scene
	garbage(&s)
	s.Trace = &evidence.Trace{Data: []byte("go 1.99 trace\x00\x00\x00"), Source: "new.trace"}
	d := Analyse(&s.Evidence, Options{})
	if len(d.Findings) != 1 || !strings.HasPrefix(d.Notes[0], "new.trace: ") || !strings.Contains(d.Notes[0], "newer Go") {
		t.Errorf("got %+v", d)
	}
}

func TestSourceGivesTheReasonForAnEscape(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":  "module shop\n",
		"file.go": "package main\n\nfunc send(write func([]byte)) {\n\tb := make([]byte, 4096)\n\twrite(b)\n}\n\nfunc main() {}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var s scene
	s.allocates(900, 0, 4096, "main.send:4")
	f := Analyse(&s.Evidence, Options{Source: dir}).Findings[0]
	if !strings.Contains(f.Escape, "write(b) (call parameter), at file.go:5") || !strings.Contains(f.Advice, f.Escape) {
		t.Errorf("got %+v", f)
	}
}

func TestRawSystemCallsAreNotTakenForNone(t *testing.T) {
	for call, raw := range map[string]bool{"syscall.RawSyscall6": true, "syscall.RawSyscall6 syscall.Syscall6": false} {
		var s scene
		s.spends(0.6, call+" main.send:7")
		s.calls(10, "syscall.read main.doorbell:9")
		s.digest.Running, s.Trace.Window.Requests = 2*time.Second, 1000 // as a loop that waits in epoll_wait seems
		s.Load = &result.Run{Requests: 4000}
		d := prepare(&s.Evidence, s.digest, "").conclude(Options{})
		noted := strings.Contains(strings.Join(d.Notes, " "), "System calls are not counted")
		if noted != raw || d.PerRequest.Syscalls == 0 != raw || strings.Contains(d.Why, "100%") == raw || !strings.Contains(d.Findings[0].Advice, "fewer system calls") {
			t.Errorf("%s: got %+v with %+v", call, d, d.PerRequest)
		}
	}
}

func TestALibrarysFileIsNotTakenForTheProgramsOwn(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file.go"), []byte("package main\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for at, lines := range map[string]int{"net/http.serve:1": 0, "main.serve:1": 1} {
		c := &candidate{Finding: Finding{Frame: stack(at)[0]}}
		prepare(&evidence.Evidence{}, nil, "").annotate([]*candidate{c}, Options{Source: dir})
		if len(c.Source) != lines {
			t.Errorf("%s has the source %+v", at, c.Source)
		}
	}
}
