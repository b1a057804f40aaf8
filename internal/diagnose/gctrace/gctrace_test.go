package gctrace

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	go15  = "gc 3 @0.5s 4%: 0.25+1.5+0.5+20+0.75 ms clock, 1+1.5+0+7/18/30+3 ms cpu, 74->78->65 MB, 79 MB goal, 4 P"
	go110 = "gc 7 @12.204s 9%: 0.21+840+0.35 ms clock, 0.84+310/795/0+1.4 ms cpu, 380->455->240 MB, 470 MB goal, 4 P"
	go118 = "gc 8 @0.512s 2%: 0.031+1.9+0.004 ms clock, 0.06+0.2/0.9/0+0.008 ms cpu, 3->4->1 MB, 4 MB goal, 5 MB stacks, 6 MB globals, 2 P (forced)"
)

var cycle110 = Cycle{
	Number: 7, AtSeconds: 12.204, CPUPercent: 9, PauseMS: 0.56, MarkMS: 840, PauseCPUMS: 2.24, AssistCPUMS: 310,
	BackgroundCPUMS: 795, StartMB: 380, EndMB: 455, LiveMB: 240, GoalMB: 470, Procs: 4,
}

type outcome struct {
	summary *Summary
	file    File
	other   string
}

// read writes text in pieces of a size.
func read(text string, size int) outcome {
	var other strings.Builder
	log := Log{Other: &other}
	for piece := range slices.Chunk([]byte(text), size) {
		_, _ = log.Write(piece)
	}
	file := log.EndFile()
	return outcome{log.Summary(), file, other.String()}
}

func line(number int, at float64, markMS, liveMB int) string {
	return fmt.Sprintf("gc %d @%.3fs 3%%: 0.1+%d+0.2 ms clock, 0.2+1/2/3+0.4 ms cpu, %d->%[4]d->%d MB, %[4]d MB goal, 2 P\n", number, at, markMS, 2*liveMB, liveMB)
}

func TestEveryVersionsLine(t *testing.T) {
	cycle118 := Cycle{
		Number: 8, AtSeconds: 0.512, CPUPercent: 2, PauseMS: 0.035, MarkMS: 1.9, PauseCPUMS: 0.068, AssistCPUMS: 0.2, BackgroundCPUMS: 0.9,
		StartMB: 3, EndMB: 4, LiveMB: 1, GoalMB: 4, StacksMB: 5, GlobalsMB: 6, Procs: 2, Forced: true,
	}
	for text, want := range map[string]Cycle{
		go15: {
			Number: 3, AtSeconds: 0.5, CPUPercent: 4, PauseMS: 1, MarkMS: 22, PauseCPUMS: 4, AssistCPUMS: 7, BackgroundCPUMS: 19.5,
			IdleCPUMS: 30, StartMB: 74, EndMB: 78, LiveMB: 65, GoalMB: 79, Procs: 4,
		},
		go110: cycle110,
		go118: cycle118,
		strings.Replace(go118, "2%:", "2% (checking for goroutine leaks):", 1): cycle118,
		strings.Replace(go118, "2 P", "9 MB new things, 2 P (a note)", 1):      cycle118,
	} {
		if got := read(text, 1000).summary; got == nil || got.Last != want {
			t.Errorf("%s\ngave %+v", text, got)
		}
	}
}

func TestWhateverStandsAroundALine(t *testing.T) {
	docker, _ := json.Marshal(map[string]string{"log": go110 + "\n", "stream": "stderr"})
	for name, text := range map[string]string{
		"journald":      "Jan 02 15:04:05 web gc [812]: " + go110 + "\n",
		"kubectl":       "[pod/web-1/app] 2030-01-02T15:04:05.123456789Z " + go110 + "\r\n",
		"docker":        string(docker) + "\n",
		"slashes":       strings.ReplaceAll(string(docker), "/", `\/`),
		"prose":         "the gc 7 times\nscvg0: inuse: 3\n" + go110 + "\ngc \n",
		"carriage":      "one\r" + go110 + "\rtwo\r",
		"endless line":  strings.Repeat("x", 3*maxLineLength-20) + go110 + strings.Repeat("\x00", 2*maxLineLength),
		"log inside":    strings.Replace(go110, "+840", "+8402030/01/02 15:04:05 served\n", 1),
		"twice inside":  strings.NewReplacer(" ms clock, ", " ms clock, {\"msg\":\"a\"}\n200 OK\n", "455", "455level=INFO\n").Replace(go110),
		"prefix inside": "web | " + strings.Replace(go110, "0.84+", "0.84+INFO ready\nweb | ", 1),
	} {
		for _, size := range []int{1, 7, 1 << 20} {
			if got := read(text, size); got.file != (File{Cycles: 1}) || got.summary.Last != cycle110 {
				t.Errorf("%s in pieces of %d: %+v, %+v", name, size, got.file, got.summary)
			}
		}
	}
}

// The runtime writes each number and each word by itself, and the program may write between any two.
func TestOtherOutputBetweenAnyTwoWrites(t *testing.T) {
	for i, number := range regexp.MustCompile(`[\d.]+`).FindAllStringIndex(go110, -1) {
		for _, at := range number {
			for _, other := range []string{"INFO ready\n", "2030/01/02 15:04:05 ready\n", "{\"msg\":1}\n"} {
				text := go110[:at] + other + go110[at:] + "\n"
				if i == 0 { // so far it might have been prose
					other = go110[:at] + other
				}
				if got := read(text, 1000); got.summary == nil || got.summary.Last != cycle110 || got.other != other {
					t.Errorf("%q gave %+v, and passed on %q", text, got.summary, got.other)
				}
			}
		}
	}
}

func TestADoubtfulLineIsCountedAndNotGuessed(t *testing.T) {
	digitsInside := strings.Replace(go110, "+840", "+84015:04:05 served\n", 1)
	got := read("start\n"+digitsInside+"\n"+line(8, 13, 5, 10)+go110[:60], 1000)
	if want := (File{Cycles: 1, Damaged: 2, FirstDamaged: 2}); got.file != want || got.summary.MaxMarkMS != 5 {
		t.Errorf("got %+v, %+v", got.file, got.summary)
	}
}

func TestProcessesAreToldApart(t *testing.T) {
	program := line(1, 0.1, 5, 10) + line(2, 1.1, 5, 12) + line(3, 2.1, 5, 14)
	tool := line(1, 0.02, 99, 90) + line(2, 0.05, 99, 90)
	for name, c := range map[string]struct {
		text                             string
		cycles, restarts, tools, longest int64
	}{
		"restart":    {program + line(1, 0.1, 5, 10), 4, 1, 0, 3},
		"lost lines": {program + line(9, 8, 5, 10), 4, 0, 0, 4},
		"two pods":   {line(70, 50, 5, 9) + line(5, 3, 5, 9) + line(71, 51, 5, 9) + line(6, 4, 5, 9) + line(72, 52, 5, 9), 5, 1, 0, 3},
		"go run":     {tool + "# example.com/a\n" + tool + line(3, 0.9, 99, 90) + "# command-line-arguments\n" + tool + program, 3, 0, 7, 3},
		"comments":   {"# first\n" + program + line(4, 60, 5, 10) + "# second\n" + program, 7, 1, 0, 4},
	} {
		s := read(c.text, 1000).summary
		if s.Cycles != c.cycles || s.Restarts != c.restarts || s.ToolCycles != c.tools || s.Longest.Cycles != c.longest || s.MaxMarkMS != 5 {
			t.Errorf("%s: %+v", name, s)
		}
	}
	if s := read(program+program, 1000).summary; s.Seconds != 4 || s.AllocatedMB != 2*(14+16) || !s.Timeline[3].Restart {
		t.Errorf("across a restart: %+v", s)
	}
}

func TestTheTimelineIsBoundedAndKeepsPeaks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, cycles := range []int{1, heldCycles, heldCycles + 1, maxPoints, maxPoints + 1, 2*maxPoints + 1, 9*maxPoints + 7} {
		peak := 1 + random.IntN(cycles)
		var log Log
		for n := 1; n <= cycles; n++ {
			size := 10
			if n == peak {
				size = 900
			}
			_, _ = io.WriteString(&log, line(n, float64(n), size, size))
		}
		s := log.Summary()
		check(t, s)
		i := slices.IndexFunc(s.Timeline, func(p Point) bool { return p.Seconds >= float64(peak) })
		if p := s.Timeline[i]; p.MaxMarkMS != 900 || p.MaxLiveMB != 900 || s.Cycles != int64(cycles) || s.Last.Number != int64(cycles) {
			t.Fatalf("the peak's point is %+v, of %+v", p, s.Totals)
		}
	}
}

func check(t *testing.T, s *Summary) {
	var cycles int64
	var before float64
	for _, p := range s.Timeline {
		cycles += p.Cycles
		if p.Seconds < before {
			t.Fatalf("time falls from %v to %v", before, p.Seconds)
		}
		before = p.Seconds
	}
	if _, err := json.Marshal(s.Totals); err != nil || cycles != s.Cycles || len(s.Timeline) > maxPoints || s.PauseMS < 0 || s.MarkMS < 0 {
		t.Fatalf("%d points hold %d cycles of %+v: %v", len(s.Timeline), cycles, s.Totals, err)
	}
}

func TestALongLogAllocatesNothingMore(t *testing.T) {
	var log Log
	var text []byte
	for n := 1; n <= 4*maxPoints; n++ {
		text = append(text, line(n, float64(n), 5, 10)+"other output\n"...)
	}
	// Each pass is a new process, which is one allocation.
	if allocations := testing.AllocsPerRun(5, func() { _, _ = log.Write(text) }); allocations > 2 {
		t.Errorf("%v allocations for %d cycles", allocations, 4*maxPoints)
	}
}

func FuzzLog(f *testing.F) {
	for _, seed := range []string{go15, go118 + "\n# a/b\n" + line(1, 0, 1, 1), go110[:30] + "x\n" + go110[30:], go110 + go110} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		whole, pieces := read(text, 1<<20), read(text, int(size)+1)
		if len(text) < maxLineLength && !reflect.DeepEqual(whole, pieces) {
			t.Fatalf("whole: %+v\nin pieces: %+v", whole, pieces)
		}
		if !strings.Contains(text, "gc ") && whole.other != text {
			t.Fatalf("passed on %q", whole.other)
		}
		if whole.summary != nil {
			check(t, whole.summary)
		}
	})
}
