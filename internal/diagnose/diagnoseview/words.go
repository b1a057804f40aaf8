package diagnoseview

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

func limitName(limit diagnose.Limit) string {
	return cmp.Or(map[diagnose.Limit]string{
		diagnose.LimitCPU: "CPU", diagnose.LimitGC: "garbage collection", diagnose.LimitLock: "a lock",
		diagnose.LimitWaiting: "waiting on something else", diagnose.LimitQuota: "a CPU quota", diagnose.LimitIdle: "none (idle)",
		diagnose.LimitUnknown: "unknown",
	}[limit], string(limit))
}

func kindName(kind diagnose.Kind) string {
	return cmp.Or(map[diagnose.Kind]string{
		diagnose.Allocation: "Allocation", diagnose.GC: "Garbage collection", diagnose.LockContention: "Lock contention",
		diagnose.ConnectionChurn: "Connection churn", diagnose.StackGrowth: "Stack growth", diagnose.SmallIO: "Small reads and writes",
		diagnose.GoroutineLeak: "Goroutine leak", diagnose.HeapGrowth: "Heap growth", diagnose.Blocked: "Blocked",
		diagnose.CPUThrottled: "CPU throttled", diagnose.CPU: "CPU",
	}[kind], string(kind))
}

func (r *Report) facts() (facts []string) {
	add := func(fact string, isKnown bool) {
		if isKnown {
			facts = append(facts, fact)
		}
	}
	add(seconds(r.Usage.Seconds), r.Usage.Seconds > 0)
	add(r.Evidence.GoVersion, r.Evidence.GoVersion != "")
	add("GOMAXPROCS "+strconv.Itoa(r.Usage.Procs), r.Usage.Procs > 0)
	if load := r.Evidence.Load; load != nil {
		facts = append(facts, "load on "+load.Settings.Target)
	}
	return facts
}

func seconds(s float64) string { return figure.Duration(time.Duration(s * float64(time.Second))) }

func shareOf(f diagnose.Finding) string {
	if f.ShareOf == "" {
		return ""
	}
	return figure.Percent(f.Share) + " of " + f.ShareOf
}

// position is a frame's file and line, as an editor takes them.
func position(frame callstack.Frame) string {
	if frame.File == "" || frame.Line <= 0 {
		return frame.File
	}
	return frame.File + ":" + strconv.Itoa(frame.Line)
}

// relativePosition is position, relative to the working directory if the file is under it.
func relativePosition(frame callstack.Frame) string {
	if here, err := os.Getwd(); err == nil {
		frame.File = strings.TrimPrefix(frame.File, filepath.ToSlash(here)+"/")
	}
	return position(frame)
}

// briefPosition keeps only the file's own folder.
func briefPosition(frame callstack.Frame) string {
	if folder := path.Dir(frame.File); strings.Contains(folder, "/") {
		frame.File = path.Join(path.Base(folder), path.Base(frame.File))
	}
	return position(frame)
}

func briefPlace(frame callstack.Frame) string {
	return strings.TrimSpace(briefName(frame.Function) + " " + briefPosition(frame))
}

// callees returns the frames that a finding's line leads to, the outermost first.
func callees(f diagnose.Finding) (names []string) {
	for _, frame := range f.Stack {
		if frame.Function == f.Function {
			return names
		}
		names = append([]string{briefName(frame.Function)}, names...)
	}
	return nil
}

// dedent expands the tabs of an excerpt, and takes off the indentation that its lines share.
func dedent(source []diagnose.SourceLine) []diagnose.SourceLine {
	lines, shared := make([]diagnose.SourceLine, len(source)), -1
	for i, line := range source {
		line.Text = strings.TrimRight(strings.ReplaceAll(line.Text, "\t", "    "), " \r")
		if indent := len(line.Text) - len(strings.TrimLeft(line.Text, " ")); line.Text != "" && (shared < 0 || indent < shared) {
			shared = indent
		}
		lines[i] = line
	}
	for i := range lines {
		if lines[i].Text != "" {
			lines[i].Text = lines[i].Text[shared:]
		}
	}
	return lines
}

func plain(texts ...string) (row []page.Text) {
	for _, text := range texts {
		row = append(row, page.Plain.Of(text))
	}
	return row
}

func briefName(function string) string {
	return printable.Clip(callstack.Frame{Function: function}.Name(), 60)
}

// advice returns a finding's advice without the escape reason, which is shown separately.
func advice(f diagnose.Finding) string {
	return strings.TrimSuffix(f.Advice, " The compiler's reason: "+f.Escape+".")
}
