package warmrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
	"github.com/fullbore-go/fullbore/internal/warm"
)

const (
	shownNodes   = 40
	shownReasons = 3
)

// interrupted is the reason for a stop by a signal.
const interrupted = "interrupted"

// A summary is what --json prints.
type summary struct {
	Format int `json:"format"`
	warm.Counts
	// OtherHosts is the part of Skipped that a sitemap listed on hosts that are not allowed.
	OtherHosts      int                    `json:"other_hosts"`
	BadLines        int                    `json:"bad_lines"`
	DurationSeconds float64                `json:"duration_seconds"`
	Stopped         string                 `json:"stopped,omitempty"`
	InputUnread     bool                   `json:"input_unread,omitempty"`
	FailuresFile    string                 `json:"failures_file,omitempty"`
	Warnings        []string               `json:"warnings"`
	Nodes           map[string]warm.Counts `json:"nodes"`

	orderedNodes []warm.NodeCounts
	streaming    bool // the unread input is a stream
	fetching     bool // a source is a URL, which may fail through no fault of the call
}

// summary closes the view, and adds up the run.
func (v *view) summary(run *warm.Run, stopped error, inputRead bool) *summary {
	totals, nodes := run.Counts()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closed = true
	v.stderr.Redraw(nil)
	s := &summary{
		Format: 1, Counts: totals, OtherHosts: v.otherHosts, BadLines: v.badLines, InputUnread: !inputRead,
		DurationSeconds: time.Since(v.began).Seconds(), Warnings: []string{}, Nodes: map[string]warm.Counts{}, orderedNodes: nodes,
	}
	s.Skipped += s.OtherHosts
	for _, n := range nodes {
		s.Nodes[n.Name] = n.Counts
		for _, warning := range n.Warnings {
			s.warn("%s: %s", n.Name, warning)
		}
		switch hadNone := n.Purged > 0 && n.NotCached == n.Purged; {
		case hadNone && len(v.command.Tags) > 0:
			s.warn("%s had nothing with those tags", n.Name)
		case hadNone:
			s.warn("%s had none of the URLs that were purged there; check that purges reach its cache, with the same key", n.Name)
		}
	}
	if s.Purged > 0 && v.command.NoVerify {
		s.warn("the purges were accepted, and with --no-verify none was confirmed")
	}
	if s.EndedAtRedirect > 0 {
		s.warn("%s ended at a redirect, whose page was not warmed; give the URLs that they lead to, or follow them with -L", figure.Plural(s.EndedAtRedirect, "request"))
	}
	if errors.Is(stopped, context.Canceled) {
		s.Stopped = interrupted
	} else if stopped != nil {
		s.Stopped = stopped.Error()
	}
	if s.NotDone > 0 {
		s.warn("%s: %s requests were not done", s.Stopped, count(s.NotDone))
	}
	if s.InputUnread {
		s.warn("%s: the input was not read to its end", s.Stopped)
	}
	if s.URLs == 0 && !s.InputUnread {
		s.warn("there was no URL to work on")
	}
	return s
}

func (s *summary) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// failed reports whether the exit code is 1. An agent that is interrupted with no work left has succeeded.
func (s *summary) failed() bool {
	if s.Failed > 0 || s.BadLines > 0 || s.NotDone > 0 {
		return true
	}
	if s.Stopped != "" && s.Stopped != interrupted {
		return true
	}
	if s.InputUnread {
		return !s.streaming
	}
	return s.URLs == 0
}

func (v *view) finish(s *summary) (err error) {
	switch {
	case v.command.JSON:
		err = newEncoder(v.stdout).Encode(s)
	case v.command.JSONLines || v.command.Options.DryRun:
		err = v.stderr.Print(s.lines(v.command.Options.DryRun))
	default:
		err = terminal.New(v.stdout).Print(s.lines(false))
	}
	err = cmp.Or(v.writeErr, err)
	switch {
	case err != nil:
		return fmt.Errorf("the results could not be written: %w", err)
	case s.URLs == 0 && s.BadLines > 0 && !s.fetching:
		return exit.BadInput(exit.ErrReported)
	case s.failed():
		return exit.ErrReported
	}
	return nil
}

func (s *summary) lines(dryRun bool) (lines []terminal.Line) {
	addLine := func(style terminal.Style, format string, args ...any) {
		lines = append(lines, terminal.Line{style.Of(fmt.Sprintf(format, args...))})
	}
	if dryRun {
		addLine(terminal.Bold, "Dry run: %s, %s, %s not sent", figure.Plural(s.URLs, "URL"), figure.Plural(len(s.orderedNodes), "node"), figure.Plural(s.Skipped-s.OtherHosts, "request"))
	} else {
		addLine(terminal.Bold, "%s, %s in %s: %s succeeded, %s failed, %s skipped", figure.Plural(s.URLs, "URL"), figure.Plural(s.Requests, "request"),
			figure.Duration(time.Duration(s.DurationSeconds*float64(time.Second))), count(s.Succeeded), count(s.Failed), count(s.Skipped))
		lines = append(lines, s.nodeLines()...)
	}
	if s.OtherHosts > 0 {
		addLine(terminal.Yellow, "Skipped on other hosts: %s", figure.Plural(s.OtherHosts, "URL"))
	}
	if s.BadLines > 0 {
		addLine(terminal.Red, "Could not be read: %s of the input, named above", figure.Plural(s.BadLines, "part"))
	}
	for _, warning := range s.Warnings[:min(len(s.Warnings), shownNodes)] {
		addLine(terminal.Yellow, "Warning: %s", warning)
	}
	if more := len(s.Warnings) - shownNodes; more > 0 {
		addLine(terminal.Yellow, "and %s more; --json has all", figure.Plural(more, "warning"))
	}
	if s.Failed+s.NotDone > 0 && s.FailuresFile != "" {
		addLine(terminal.Plain, "To try those again, keep the other flags and use --from %s", s.FailuresFile)
	}
	return lines
}

func (s *summary) nodeLines() (lines []terminal.Line) {
	columns := []struct {
		name  string
		shown bool
		of    func(*warm.Counts) string
	}{
		{"succeeded", true, func(c *warm.Counts) string { return count(c.Succeeded) }},
		{"failed", true, func(c *warm.Counts) string { return count(c.Failed) }},
		{"skipped", s.Skipped > s.OtherHosts, func(c *warm.Counts) string { return count(c.Skipped) }},
		{"not cached", s.Purged > 0, func(c *warm.Counts) string { return count(c.NotCached) }},
		{"redirects", s.Redirects > 0, func(c *warm.Counts) string { return count(c.Redirects) }},
		{"hit ratio", s.Verified > 0, hitRatio},
		{"read", s.Bytes > 0, func(c *warm.Counts) string { return figure.Bytes(float64(c.Bytes)) }},
	}
	nodes := slices.Clone(s.orderedNodes)
	if len(nodes) > shownNodes {
		slices.SortStableFunc(nodes, func(a, b warm.NodeCounts) int { return b.Failed - a.Failed })
		nodes = nodes[:shownNodes]
	}
	rows := []terminal.Line{{terminal.Faint.Of("node")}}
	for _, n := range nodes {
		rows = append(rows, terminal.Line{terminal.Plain.Of(n.Name)})
	}
	for _, column := range columns {
		if !column.shown {
			continue
		}
		rows[0] = append(rows[0], terminal.Faint.Of(column.name))
		for i := range nodes {
			rows[i+1] = append(rows[i+1], terminal.Plain.Of(column.of(&nodes[i].Counts)))
		}
	}
	if len(nodes) > 0 {
		lines = terminal.Columns(rows, 0)
	}
	if more := len(s.orderedNodes) - len(nodes); more > 0 {
		lines = append(lines, terminal.Line{terminal.Faint.Of("and " + figure.Plural(more, "node") + " more; --json has all")})
	}
	for _, n := range nodes {
		reasons := slices.SortedFunc(maps.Keys(n.Errors), func(a, b string) int { return cmp.Or(n.Errors[b]-n.Errors[a], cmp.Compare(a, b)) })
		for _, reason := range reasons[:min(len(reasons), shownReasons)] {
			lines = append(lines, terminal.Line{terminal.Red.Of(fmt.Sprintf("%s: %s × %s", n.Name, count(n.Errors[reason]), reason))})
		}
	}
	return lines
}

func hitRatio(c *warm.Counts) string {
	if c.HitRatio == nil {
		return "-"
	}
	return figure.Percent(*c.HitRatio)
}
