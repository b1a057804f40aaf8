package diagnose

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
)

const handler = " net/http.HandlerFunc.ServeHTTP net/http.(*conn).serve"

// stack reads "io.Copy main.relay:12", innermost first, with files as -trimpath writes them.
func stack(text string) (s callstack.Stack) {
	for word := range strings.FieldsSeq(text) {
		function, number, _ := strings.Cut(word, ":")
		line, _ := strconv.Atoi(number)
		pkg, _, _ := strings.Cut(function, ".")
		s = append(s, callstack.Frame{Function: function, File: path.Join(strings.Replace(pkg, "main", "shop", 1), "file.go"), Line: line})
	}
	return s
}

// A row is a stack and its values in a profile.
type row struct {
	stack  string
	values []int64
}

func profileOf(window time.Duration, types string, rows ...row) *evidence.Profile {
	p := &profile.Profile{}
	for name := range strings.FieldsSeq(types) {
		p.SampleType = append(p.SampleType, &profile.ValueType{Type: name})
	}
	for _, r := range rows {
		s := &profile.Sample{Value: r.values}
		for _, f := range stack(r.stack) {
			s.Location = append(s.Location, &profile.Location{Line: []profile.Line{{Function: &profile.Function{Name: f.Function, Filename: f.File}, Line: int64(f.Line)}}})
		}
		p.Sample = append(p.Sample, s)
	}
	return &evidence.Profile{Profile: p, Window: evidence.Window{Duration: window}}
}

// A scene is made-up evidence of a service on two processors: three seconds of profiles, and one of trace.
type scene struct {
	evidence.Evidence
	digest *tracedigest.Digest
}

// spends gives a stack so many cores.
func (s *scene) spends(cores float64, stack string) {
	more := profileOf(3*time.Second, "samples cpu", row{stack, []int64{int64(300 * cores), int64(3e9 * cores)}})
	if s.CPU != nil {
		more.Sample = append(more.Sample, s.CPU.Sample...)
	}
	s.CPU = more
}

// allocates has a stack allocate so many MiB in objects of a size, and keep some of them.
func (s *scene) allocates(total, kept, size int64, stack string) {
	const types = "alloc_objects alloc_space inuse_objects inuse_space"
	more := profileOf(3*time.Second, types, row{stack, []int64{total << 20 / size, total << 20, kept << 20 / size, kept << 20}})
	if s.Allocs != nil {
		more.Sample = append(more.Sample, s.Allocs.Sample...)
	}
	s.Allocs, s.Heaps = more, []*evidence.Profile{profileOf(0, types), more}
}

func (s *scene) traced() *tracedigest.Digest {
	if s.digest == nil {
		s.digest, s.Trace = &tracedigest.Digest{Duration: time.Second, Procs: 2}, &evidence.Trace{}
	}
	return s.digest
}

// waits has so many goroutines wait at a stack all the time, in so many turns, each of which ends a request.
func (s *scene) waits(goroutines, turns int, at string) *tracedigest.Wait {
	w := &tracedigest.Wait{Time: time.Duration(goroutines) * time.Second, Began: turns, Ended: turns, Finished: turns, Open: goroutines}
	w.Stack = stack(at)
	s.traced().Waits = append(s.traced().Waits, w)
	return w
}

func (s *scene) calls(n int, at string) *tracedigest.Syscall {
	call := &tracedigest.Syscall{Count: n, Time: time.Duration(n) * time.Microsecond}
	call.Stack = stack(at)
	s.traced().Syscalls = append(s.traced().Syscalls, call)
	return call
}

// dumps adds a dump with the goroutines from first to last at a stack.
func (s *scene) dumps(first, last int64, state, at, creator string) {
	g := evidence.Group{State: state, Stack: stack(at), CreatedBy: stack(creator)[0]}
	for id := first; id <= last; id++ {
		g.IDs = append(g.IDs, id)
	}
	s.Dumps = append(s.Dumps, &evidence.Dump{Groups: []evidence.Group{g}})
}

// A verdict is a scene, with the limit and the findings that it must give: "lock lock_contention:7".
type verdict struct {
	name, want string
	// says must stand in the first finding's evidence or advice.
	says  string
	build func(*scene)
}

func judge(t *testing.T, verdicts []verdict) {
	t.Helper()
	for _, v := range verdicts {
		var s scene
		v.build(&s)
		d := prepare(&s.Evidence, s.digest, "").conclude(Options{})
		got := []string{string(d.Limit)}
		for _, f := range d.Findings {
			got = append(got, fmt.Sprint(f.Kind, ":", f.Line))
			if f.Share <= 0 || f.Share > 1 || slices.Contains([]string{f.ShareOf, f.Evidence, f.Advice}, "") {
				t.Errorf("%s: an incomplete finding: %+v", v.name, f)
			}
		}
		text, err := json.Marshal(d) // fails at a NaN or an infinity
		if strings.Join(got, " ") != v.want || err != nil {
			t.Errorf("%s: got %q, want %q: %v %s", v.name, got, v.want, err, text)
		} else if v.says != "" && !strings.Contains(d.Findings[0].Evidence+d.Findings[0].Advice, v.says) {
			t.Errorf("%s: no %q in %+v", v.name, v.says, d.Findings[0])
		}
	}
}
