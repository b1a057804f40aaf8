package diagnose

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

func (s *scene) diagnose() *Diagnosis { return prepare(&s.Evidence, s.digest, "").conclude(Options{}) }

// healthy has every piece of evidence, of a service at work.
func healthy() *scene {
	s := &scene{}
	s.Live = true
	s.spends(1, "syscall.write net/http.(*conn).serve")
	s.allocates(1, 0, 64, "main.reply:4"+handler)
	s.traced().Running = time.Second
	return s
}

func TestMissingEvidenceIsNeverHealth(t *testing.T) {
	if d := healthy().diagnose(); d.Verdict != Clear {
		t.Fatalf("with all the evidence: %+v", d)
	}
	for name, c := range map[string]struct {
		spoil func(*scene)
		open  Kind
	}{
		"no CPU profile":       {func(s *scene) { s.CPU = nil }, CPU},
		"a thin CPU profile":   {func(s *scene) { s.CPU = nil; s.spends(0.01, "syscall.write"); s.digest.Running *= 2 }, CPU},
		"no heap profile":      {func(s *scene) { s.Allocs, s.Heaps = nil, nil }, HeapGrowth},
		"one heap profile":     {func(s *scene) { s.Allocs.Cumulative = true }, HeapGrowth},
		"a pool that may fill": {func(s *scene) { s.allocates(80, 80, 1024, "main.fresh:8 sync.(*Pool).Get main.relay:9") }, HeapGrowth},
		"a log that ends rising": {func(s *scene) {
			s.Allocs, s.GC = nil, logOf(1, func(c float64) float64 { return max(20, 3*c-60) })
		}, HeapGrowth},
		"no trace":             {func(s *scene) { s.digest, s.Trace = nil, nil }, Blocked},
		"raw system calls":     {func(s *scene) { s.spends(0.5, "syscall.RawSyscall6") }, SmallIO},
		"CPU time withheld":    {func(s *scene) { s.digest.Running *= 2 }, CPUThrottled},
		"a short run":          {func(s *scene) { s.Partial = true }, ""},
		"a file not read":      {func(s *scene) { s.NoteLoss("dump.txt", "it is cut short", "") }, ""},
		"a trace not all kept": {func(s *scene) { s.digest.Incomplete = true }, ""},
		"a load that fails":    {func(s *scene) { s.Load = &result.Run{Requests: 100, Failed: 100} }, ""},
	} {
		s := healthy()
		c.spoil(s)
		d := s.diagnose()
		if d.Verdict != Inconclusive || len(d.NotJudged) == 0 || d.NotJudged[0].Fix == "" || c.open != "" && d.Judged(c.open) {
			t.Errorf("%s: %s, with %+v and %+v", name, d.Verdict, d.Findings, d.NotJudged)
		}
	}
}

func TestAServiceThatKeepsUpWithASetRateIsToldSo(t *testing.T) {
	for rate, want := range map[float64]bool{300: true, 200: false} {
		var s scene
		s.spends(0.05, "syscall.write net/http.(*conn).serve")
		s.Load = &result.Run{Requests: 900, Succeeded: 900, Rate: rate}
		s.Load.Settings.Rate = 300
		if why := s.diagnose().Why; strings.Contains(why, "keeps up") != want {
			t.Errorf("at %v of 300 a second: %s", rate, why)
		}
	}
}

func TestAGoroutineLeakDoesNotHideWhereTheHeapGrows(t *testing.T) {
	s := healthy()
	s.allocates(40, 40, 8192, "main.store:21"+handler)
	s.dumps(1, 100, "sleep", "time.Sleep main.expire:30", "main.store:22")
	s.dumps(1, 900, "sleep", "time.Sleep main.expire:30", "main.store:22")
	leak := s.diagnose().Findings[0]
	if leak.Kind != GoroutineLeak || !slices.ContainsFunc(leak.Related, func(site Site) bool { return site.Line == 21 }) {
		t.Errorf("%+v", leak)
	}
}

func TestGrowthIsNotCalledALeak(t *testing.T) {
	grows := func(state, at string) func(*scene) {
		return func(s *scene) {
			s.dumps(1, 50, state, at, "main.ask:13")
			s.dumps(1, 900, state, at, "main.ask:13")
		}
	}
	for name, c := range map[string]struct {
		build     func(*scene)
		tentative bool
	}{
		"a cache that fills":    {func(s *scene) { s.allocates(30, 30, 1024, "main.remember:8"+handler) }, true},
		"the same in a log":     {func(s *scene) { s.GC = logOf(1, func(c float64) float64 { return 1 + 20*c }) }, true},
		"goroutines that sleep": {grows("sleep", "time.Sleep main.later:14"), true},
		"senders":               {grows("chan send", "main.later:14"), true},
		"a nil channel":         {grows("chan send (nil chan)", "main.later:14"), false},
		"the runtime's proof": {func(s *scene) {
			s.dumps(1, 20, "chan receive", "main.later:14", "main.ask:13")
			s.Dumps[0].Groups[0].Leaked = 20
		}, false},
	} {
		var s scene
		c.build(&s)
		d := s.diagnose()
		if len(d.Findings) != 1 || d.Findings[0].Tentative != c.tentative || strings.Contains(d.Findings[0].Evidence, "To settle it") != c.tentative ||
			strings.HasPrefix(d.Findings[0].Advice, "If ") != c.tentative {
			t.Errorf("%s: %+v", name, d.Findings)
		}
	}
}

func TestGrowthOverManyLines(t *testing.T) {
	judge(t, []verdict{
		{"in the program", "unknown heap_growth:1", "from 40 lines", func(s *scene) {
			for line := 40; line > 0; line-- {
				s.allocates(2, 2, 1024, fmt.Sprint("main.load:", line, handler))
			}
		}},
		{"in the standard library", "unknown heap_growth:5", "standard library", func(s *scene) {
			s.allocates(30, 30, 1024, "crypto/tls.(*Conn).readRecord:5")
		}},
		{"garbage of the standard library", "unknown", "", func(s *scene) { s.allocates(3000, 4, 1024, "net/http.readRequest:5") }},
	})
}

func TestLocksAndOtherWaitsShareOneWhole(t *testing.T) {
	const pool, lock = "runtime.selectgo database/sql.(*DB).conn main.query:4", "sync.(*Mutex).Lock main.put:7"
	blocks := func(rows ...row) func(*scene) {
		return func(s *scene) { s.Block = profileOf(3*time.Second, "contentions delay", rows...) }
	}
	judge(t, []verdict{
		{"185 s at a pool and 2 s at a lock", "waiting blocked:4", "", blocks(row{pool, []int64{900, 185e9}}, row{lock, []int64{900, 2e9}})},
		{"the reverse", "lock lock_contention:7", "", blocks(row{pool, []int64{900, 2e9}}, row{lock, []int64{900, 185e9}})},
		{"much at both", "waiting blocked:4 lock_contention:7", "", blocks(row{pool, []int64{900, 60e9}}, row{lock, []int64{900, 40e9}})},
		{"the lock in a mutex profile", "waiting blocked:4", "", func(s *scene) {
			blocks(row{pool, []int64{900, 185e9}})(s)
			s.Mutex = profileOf(3*time.Second, "contentions delay", row{"sync.(*Mutex).Unlock main.put:9", []int64{900, 2e9}})
		}},
		{"a lock beside idle goroutines", "lock lock_contention:7", "", blocks(row{lock, []int64{900, 20e9}},
			row{"runtime.selectgo database/sql.(*DB).connectionCleaner", []int64{3, 500e9}}, row{"runtime.chanrecv1 main.work:2", []int64{900, 500e9}},
			row{"runtime.selectgo main.poll:5" + handler, []int64{20, 600e9}})},
	})
}

// Each run samples the same allocations as the runtime would.
func TestRangesHoldTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const runs, requests = 300, 1500
	sizes := []float64{16, 48, 256, 512}
	var missed, apart int
	var last *PerRequest
	for range runs {
		var rows []row
		for _, size := range sizes {
			chance, sampled := -math.Expm1(-size/heapSampleBytes), 0.0
			for range requests {
				if random.Float64() < chance {
					sampled++
				}
			}
			rows = append(rows, row{"main.reply:4", []int64{int64(sampled / chance), int64(sampled * size / chance), 0, 0}})
		}
		s := scene{Evidence: evidence.Evidence{Load: &result.Run{Requests: requests}}}
		s.Allocs = profileOf(5*time.Second, "alloc_objects alloc_space inuse_objects inuse_space", rows...)
		s.Allocs.Window.Requests = requests
		p := s.diagnose().PerRequest
		if p.AllocBytesRange[0] > 832 || p.AllocBytesRange[1] < 832 || p.AllocsRange[0] > 4 || p.AllocsRange[1] < 4 {
			missed++
		}
		if last != nil && (p.AllocBytesRange.Below(last.AllocBytesRange) || p.AllocsRange.Below(last.AllocsRange)) {
			apart++
		}
		last = p
	}
	if missed > runs/25 || apart > 0 {
		t.Errorf("of %d ranges, %d miss the truth, and %d show a gain", runs, missed, apart)
	}
}

func TestALevelTellsAFixFromAFindingAtItsThreshold(t *testing.T) {
	run := func(cores float64) *Diagnosis {
		s := healthy()
		s.spends(cores, "main.hash:3")
		return s.diagnose()
	}
	before := run(0.19)
	for cores, fell := range map[float64]bool{0.16: false, 0.01: true} {
		after := run(cores)
		if len(after.Findings) != 0 || after.LevelOf(before.Findings[0]).Range.Below(before.Findings[0].Level.Range) != fell {
			t.Errorf("from %+v to %+v", before.Findings[0].Level, after.LevelOf(before.Findings[0]))
		}
	}
}
