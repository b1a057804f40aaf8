package evidence

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// The tests of this file read what the running toolchain prints.

const crashVariable = "FULLBORE_TEST_CRASH"

// TestMain is also a program that collects twice, parks goroutines under awkward labels, and panics.
func TestMain(m *testing.M) {
	if os.Getenv(crashVariable) == "" {
		os.Exit(m.Run())
	}
	var started sync.WaitGroup
	for _, label := range []string{"x", "a]: b", `"} [select]:`, "goroutine 9 [sleep]:", "two\nlines", "größe, 5 minutes"} {
		started.Add(1)
		pprof.Do(context.Background(), pprof.Labels("route", label, "user", "7"), func(context.Context) {
			go park(&started, make(chan struct{}))
		})
	}
	started.Add(1)
	go recurse(200, func() { park(&started, make(chan struct{})) })
	started.Wait()
	for strings.Count(own("goroutine", 2), "[chan receive") < 7 {
		runtime.Gosched()
	}
	runtime.GC()
	if leaks := pprof.Lookup("goroutineleak"); leaks != nil {
		_ = leaks.WriteTo(new(strings.Builder), 1)
	}
	panic("on purpose")
}

//go:noinline
func recurse(depth int, then func()) {
	if depth == 0 {
		then()
		return
	}
	recurse(depth-1, then)
}

func TestTheRuntimesOwnLog(t *testing.T) {
	for _, settings := range [][2]string{{"all", "tracebacklabels=1"}, {"system", "tracebacklabels=1"}, {"all", "tracebackancestors=3"}} {
		cmd := exec.CommandContext(t.Context(), must(os.Executable()))
		cmd.Env = append(os.Environ(), crashVariable+"=1", "GOTRACEBACK="+settings[0], "GODEBUG=gctrace=1,"+settings[1])
		log, _ := cmd.CombinedOutput() // it panics
		e := must(readFiles(t, string(log)))
		var parked, leaked int
		for _, g := range e.Dumps[0].Groups {
			if g.State == "chan receive" && g.Stack.Has("github.com/fullbore-go/fullbore/internal/diagnose/evidence.park") && g.LongWaiters == 0 {
				parked += len(g.IDs)
				leaked += g.Leaked
			}
		}
		provesLeaks := pprof.Lookup("goroutineleak") != nil
		if parked != 7 || (leaked > 0) != provesLeaks || len(e.Dumps) != 1 || len(e.Notes) > 0 {
			t.Errorf("%s: %d parked and %d leaked, with %+v in\n%s", settings, parked, leaked, e.Notes, log)
		}
		if gc := e.GC; gc.Cycles != int64(strings.Count(string(log), " ms clock, ")) || gc.Cycles < 2 || !gc.Last.Forced || gc.Last.Procs < 1 || gc.Last.GoalMB < 1 {
			t.Errorf("%s: %+v from\n%s", settings, gc, log)
		}
	}
}

const pushing = "\nmain.push()\n\t/a.go:9 +0x1\ncreated by main.main in goroutine 1\n\t/a.go:2 +0x1\n\n"

func TestTheHeadingsOfEachGo(t *testing.T) {
	for _, heading := range []string{
		"goroutine 10 [chan send] {route: x}:", `goroutine 10 [chan send labels:{"route": "x]"}]:`, "goroutine 10 [chan send (leaked) (scan)]:",
		`goroutine 10 gp=0xc0 m=2 mp=0xc1 [chan send, locked to thread] {a: "[b]", c: d}:`, "2030/01/02 15:04:05 stacks: goroutine 10 [chan send]:",
	} {
		e := must(readFiles(t, heading+pushing))
		if g := e.Dumps[0].Groups[0]; g.State != "chan send" || !slices.Equal(g.Stack, append(g.Stack[:0:0], at("main.push", "/a.go", 9))) || len(e.Notes) > 0 {
			t.Errorf("%s: %+v with %+v", heading, g, e.Notes)
		}
	}
}

func TestAPrefixOfVaryingLength(t *testing.T) {
	var log strings.Builder
	for i, line := range strings.Split("goroutine 10 [chan send]:"+pushing, "\n") {
		fmt.Fprintf(&log, "2030-01-02T15:04:05.%sZ stderr F %s\n", "123456789"[i:], line)
	}
	for _, text := range []string{log.String(), strings.ReplaceAll(log.String(), "\t", "    ")} {
		if g := must(readFiles(t, text)).Dumps[0].Groups[0]; g.Stack[0] != at("main.push", "/a.go", 9) || g.CreatedBy != at("main.main", "/a.go", 2) {
			t.Errorf("got %+v", g)
		}
	}
}

func TestALineThatIsNotUnderstoodIsCounted(t *testing.T) {
	const whole = "goroutine 9 [chan send]:" + pushing
	for name, text := range map[string]string{
		"a newer heading":   "goroutine 10 [chan send] <new>:" + pushing,
		"another":           "goroutine #10 (chan send)" + pushing,
		"a line in a stack": strings.Replace("goroutine 10 [chan send]:"+pushing, "created", "something new\ncreated", 1),
		"no-break spaces":   "goroutine\u00a010 [chan send]:" + pushing,
		"the same in a log": cycle + strings.ReplaceAll(cycle, " ", "\u00a0"),
	} {
		e, err := readFiles(t, whole+text)
		testenv.Must(t, err)
		if len(e.Notes) != 1 || !e.Notes[0].Lost || !strings.Contains(e.Notes[0].Text, "left out: 1, the first at line") {
			t.Errorf("%s: %+v", name, e.Notes)
		}
	}
}
