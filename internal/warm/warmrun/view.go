package warmrun

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/printable"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
	"github.com/fullbore-go/fullbore/internal/warm"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// maxShown bounds the failures, and the redirects, that are printed one by one in a minute.
const maxShown = 50

// A view tells a person, or a program, how a run is going. Any goroutine may call it.
type view struct {
	command *Command
	stdout  io.Writer
	began   time.Time

	mu         sync.Mutex
	stderr     *terminal.Screen
	lines      *json.Encoder // nil without --jsonl
	shown      map[string]int
	shownSince time.Time
	badLines   int
	otherHosts int
	closed     bool  // the summary has been made
	writeErr   error // the first error on stdout, which does not stop the run
}

func newView(c *Command, stdout, stderr io.Writer) *view {
	v := &view{command: c, stdout: stdout, stderr: terminal.New(stderr), began: time.Now(), shown: map[string]int{}}
	if c.JSONLines {
		v.lines = newEncoder(stdout)
	}
	return v
}

func (v *view) note(text string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.print(text)
}

func (v *view) print(text string) {
	if !v.closed {
		v.stderr.Redraw(nil)
		_ = v.stderr.Print([]terminal.Line{{terminal.Plain.Of(text)}}) // an error on stderr cannot be reported
	}
}

// printLimited prints a line of a kind unless there have been many.
func (v *view) printLimited(kind, text string) {
	if time.Since(v.shownSince) > time.Minute {
		v.shownSince = time.Now()
		clear(v.shown)
	}
	v.shown[kind]++
	switch {
	case v.shown[kind] <= maxShown:
		v.print(printable.Clip(text, 1000))
	case v.shown[kind] == maxShown+1:
		v.print("more " + kind + " are only counted")
	}
}

func (v *view) result(r *warm.Result) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.lines != nil:
		v.writeErr = cmp.Or(v.writeErr, v.lines.Encode(r))
	case r.DryRun && !v.command.JSON:
		_, err := fmt.Fprintln(v.stdout, printable.Line(describe(r)))
		v.writeErr = cmp.Or(v.writeErr, err)
	case !r.OK && !r.Skipped:
		v.printLimited("failures", describe(r)+": "+r.Error)
	case r.Redirect != "":
		v.printLimited("redirects", describe(r)+": redirects to "+r.Redirect)
	}
}

func describe(r *warm.Result) string {
	text := fmt.Sprintf("%s %s on %s", r.Action, r.URL, r.Node)
	if r.Variant != "" {
		text += " with " + r.Variant
	}
	return text
}

func (v *view) problem(place string, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.badLines++
	v.print(strings.TrimPrefix(place+": "+err.Error(), ": "))
	v.reportUnused(unusedLine{Place: place, Error: err.Error()})
}

// heading also prints a JSON line for a stream, whose writer may be waiting for a result for each line.
func (v *view) heading(place, text string, inStream bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.print(fmt.Sprintf("%s: taken for a heading: %.60s", place, text))
	if inStream {
		v.reportUnused(unusedLine{Skipped: true, Place: place, Error: "taken for a heading"})
	}
}

// An unusedLine is what --jsonl says of input that led to no request.
type unusedLine struct {
	OK      bool   `json:"ok"`
	Skipped bool   `json:"skipped,omitempty"`
	Place   string `json:"place,omitempty"`
	Error   string `json:"error"`
}

func (v *view) reportUnused(line unusedLine) {
	if v.lines != nil && !v.closed {
		v.writeErr = cmp.Or(v.writeErr, v.lines.Encode(line))
	}
}

func (v *view) otherHost(place string, u urllist.URL) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.otherHosts++
	v.printLimited("URLs on other hosts", fmt.Sprintf("%s: skipped %s; --allow-host %s takes it", place, u, u.Authority()))
}

func (v *view) progress(run *warm.Run, inputRead bool) {
	if !v.stderr.Interactive() || v.lines != nil || v.command.Options.DryRun {
		return
	}
	totals, nodes := run.Counts()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.stderr.Redraw(progressLines(totals, nodes, time.Since(v.began), inputRead))
}

func progressLines(totals warm.Counts, nodes []warm.NodeCounts, elapsed time.Duration, inputRead bool) []terminal.Line {
	done := totals.Requests + totals.Skipped
	text := fmt.Sprintf("  %s of %s · %s/s", count(done), count(totals.Planned), figure.Number(float64(done)/elapsed.Seconds()))
	// The run lasts as long as its slowest node.
	var left time.Duration
	known := done > 0
	for _, n := range nodes {
		if finished := n.Requests + n.Skipped; finished > 0 {
			left = max(left, time.Duration(float64(elapsed)*float64(n.Planned-finished)/float64(finished)))
		} else {
			known = false
		}
	}
	if !inputRead {
		text += " · still reading"
	} else if known {
		text += " · " + figure.Duration((left + time.Second).Truncate(time.Second)) + " left"
	}
	line := append(terminal.Bar(float64(done)/float64(max(totals.Planned, 1)), 24), terminal.Plain.Of(text))
	if totals.Failed > 0 {
		line = append(line, terminal.Red.Of(" · "+count(totals.Failed)+" failed"))
	}
	return []terminal.Line{line}
}

func count(n int) string { return figure.Count(uint64(n)) }
