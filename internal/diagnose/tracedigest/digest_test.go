package tracedigest

import (
	"bytes"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/trace"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const (
	here    = "github.com/fullbore-go/fullbore/internal/diagnose/tracedigest."
	senders = 5
)

func send(c chan<- int) { c <- 1 }

func parked(function string) int {
	dump := make([]byte, 1<<20)
	n := 0
	for goroutine := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if strings.Contains(goroutine, "[chan send") && strings.Contains(goroutine, function) {
			n++
		}
	}
	return n
}

// record traces five senders of which two are served, three writes in a row, and one collection.
func record(t *testing.T) []byte {
	file, err := os.Create(t.TempDir() + "/out")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var data bytes.Buffer
	if err := trace.Start(&data); err != nil {
		t.Skip("the test itself is being traced:", err)
	}
	c := make(chan int)
	var group sync.WaitGroup
	for range senders {
		group.Go(func() { send(c) })
	}
	for parked(here+"send") < senders {
		time.Sleep(time.Millisecond)
	}
	<-c
	<-c
	for range 3 {
		_, _ = file.WriteString("x")
	}
	runtime.GC()
	trace.Stop()
	for range senders - 2 {
		<-c
	}
	group.Wait()
	return data.Bytes()
}

func TestDigestOfARealTrace(t *testing.T) {
	d, err := Read(bytes.NewReader(record(t)))
	if err != nil {
		t.Fatal(err)
	}
	w := d.Waits[slices.IndexFunc(d.Waits, func(w *Wait) bool { return w.Stack.Has(here + "send") })]
	if w.Began != senders || w.Ended != 2 || w.Open != 3 || w.ByReceiver != 2 || w.ByPeer != 0 || w.Reason != "chan send" || w.Time <= 0 {
		t.Errorf("the senders' wait: %+v", w)
	}
	if !w.Waker.Has(here+"record") || !w.Origin.Has(here+"record") {
		t.Errorf("woken from %v, started from %v", w.Waker, w.Origin)
	}
	if !slices.ContainsFunc(d.Spawns, func(s *Spawn) bool { return s.Stack.Has(here+"record") && s.Count == senders }) {
		t.Error("the go statement is missing")
	}
	writes := d.Syscalls[slices.IndexFunc(d.Syscalls, func(s *Syscall) bool { return s.Stack.Writes() && s.Stack.Has(here+"record") })]
	if writes.Count != 3 || writes.Repeats != 2 {
		t.Errorf("the writes: %+v", writes)
	}
	if c := d.Cycles[len(d.Cycles)-1]; c.Live <= 0 || c.Goal <= c.Live || c.Peak < c.Live || c.Pause <= 0 || d.Procs != runtime.GOMAXPROCS(0) {
		t.Errorf("%d processors, and the cycle %+v", d.Procs, c)
	}
}

func TestTheNextGoalFollowsFromWhatIsLive(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	var data bytes.Buffer
	if err := trace.Start(&data); err != nil {
		t.Fatal(err)
	}
	var kept [][]byte
	for range 3 {
		kept = append(kept, make([]byte, 8<<20))
		runtime.GC()
	}
	trace.Stop()
	runtime.KeepAlive(kept)
	d, err := Read(&data)
	if err != nil || len(d.Cycles) < 3 {
		t.Fatalf("%v with %+v", err, d)
	}
	for _, c := range d.Cycles {
		if c.NextGoal < 2*c.Live {
			t.Errorf("a growing heap seems to lack room: %+v", c)
		}
	}
}

// A trace lists every label and reason that its runtime knows, whether or not an event uses it.
func TestTheRuntimeStillHasTheWordsThatAreMatched(t *testing.T) {
	data := record(t)
	for _, words := range []string{idleWorkerLabel, "GC (dedicated)", preemptedReason, assistReason} {
		if !bytes.Contains(data, append([]byte{byte(len(words))}, words...)) {
			t.Errorf("a trace of %s lacks %q", runtime.Version(), words)
		}
	}
}

var garbage []*[64]*int

func TestAssistsOfARealTrace(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	testenv.Eventually(t, "a goroutine has to help the collector", func() bool {
		var data bytes.Buffer
		testenv.Must(t, trace.Start(&data))
		garbage = nil
		for range 10_000 {
			garbage = append(garbage, new([64]*int))
		}
		trace.Stop()
		d, err := Read(&data)
		testenv.Must(t, err)
		return len(d.Assists) > 0 && d.Assisting > 0 && d.Collecting >= d.Assisting
	})
	garbage = nil
}

func TestBadTracesNameTheCause(t *testing.T) {
	data := record(t)
	for want, bad := range map[string][]byte{
		"cut short": data[:len(data)/2],
		"newer Go":  slices.Concat([]byte("go 1.99 trace\x00\x00\x00"), data[16:]),
	} {
		if _, err := Read(bytes.NewReader(bad)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		damaged := slices.Clone(data)
		damaged[16+random.IntN(len(data)-16)] ^= 1 << random.IntN(7)
		if d, err := Read(bytes.NewReader(damaged)); d == nil && err == nil {
			t.Fatal("neither a digest nor an error")
		}
	}
}
