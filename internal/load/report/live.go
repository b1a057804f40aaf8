package report

import (
	"io"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

// Live shows a run in progress on a terminal, and nothing elsewhere. It is not safe for concurrent use.
type Live struct {
	// Step says which of several runs this is, if it is one.
	Step string

	screen   *terminal.Screen
	settings result.Settings
	rates    []float64
}

// NewLive returns the live view of a run on w, which is usually standard error.
func NewLive(w io.Writer, settings result.Settings) *Live {
	settings.Target = result.RedactURL(settings.Target)
	return &Live{screen: terminal.New(w), settings: settings}
}

// Visible reports whether the view shows anything. If not, there is no need to take snapshots.
func (l *Live) Visible() bool { return l.screen.Interactive() }

// Update redraws the view. Call it a few times a second.
func (l *Live) Update(snapshot result.Snapshot) { l.screen.Redraw(l.lines(snapshot)) }

// Starting shows a scenario whose users are setting up, which may take until the timeout.
func (l *Live) Starting() {
	l.screen.Redraw(append(l.heading(), labelled("Progress", terminal.Plain.Of("waiting for the users to start"))))
}

// Clear erases the view. Call it before writing anything else to the terminal.
func (l *Live) Clear() { l.screen.Redraw(nil) }

func (l *Live) lines(s result.Snapshot) []terminal.Line {
	l.rates = append(l.rates[max(len(l.rates)-sparkWidth+1, 0):], s.Recent.Rate())
	recent := terminal.Plain.Of("no replies just now")
	if s.Recent.Histogram.Count() > 0 {
		recent = terminal.Plain.Of("p50 " + figure.Milliseconds(s.Recent.P50) + " · p99 " + figure.Milliseconds(s.Recent.P99))
	}
	lines := append(l.heading(),
		l.progress(s),
		labelled("Rate", terminal.Bold.Of(perSecond(s.Recent.Rate())), terminal.Plain.Of("  "), terminal.Sparkline(l.rates)),
		requestLine(l.settings, s.Requests, s.Failed),
		labelled("Latency", recent))
	if len(s.Status) > 0 && !l.settings.Scenario {
		lines = append(lines, labelled("Status", terminal.Plain.Of(countsLine(s.Status))))
	}
	if len(s.Errors) > 0 {
		lines = append(lines, labelled("Errors", terminal.Red.Of(countsLine(s.Errors))))
	}
	lines = append(lines, paragraph(stepLines(s.Steps[:min(len(s.Steps), liveSteps)]))...)
	if more := len(s.Steps) - liveSteps; more > 0 {
		lines = append(lines, terminal.Line{terminal.Faint.Of("and " + figure.Plural(more, "step") + " more")})
	}
	return lines
}

func (l *Live) heading() []terminal.Line {
	facts := loadFacts(l.settings)
	if l.Step != "" {
		facts = append(facts, l.Step)
	}
	return heading(title(l.settings), facts, false)
}

// progress follows whichever of the duration and the number of requests is nearer its end.
func (l *Live) progress(s result.Snapshot) terminal.Line {
	var done float64
	text := figure.Duration(max(s.Elapsed, 0).Truncate(time.Second))
	if planned := l.settings.DurationSeconds; planned > 0 {
		done = s.Elapsed.Seconds() / planned
		text += " of " + figure.Duration(time.Duration(planned*float64(time.Second)))
	}
	if l.settings.Requests > 0 {
		done = max(done, float64(s.Requests)/float64(l.settings.Requests))
	}
	switch {
	case s.Elapsed < 0:
		text = "measuring starts in " + figure.Duration((-s.Elapsed + time.Second - 1).Truncate(time.Second))
	case done >= 1:
		text = "waiting for the last replies"
	}
	return append(labelled("Progress", terminal.Bar(done, 36)...), terminal.Plain.Of("  "+text))
}
