package diagnoseview

import (
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// headline is the verdict in one line. It is green only if the service was not idle and every kind was judged.
func (r *Report) headline() page.Text {
	open := r.kindsNotJudged()
	switch {
	case len(r.Findings) > 0:
		text := figure.Plural(len(r.Findings), "finding")
		if len(r.Findings) > 1 {
			text += ", led by "
		} else {
			text += ": "
		}
		text += inSentence(findingName(r.Findings[0]))
		if first := r.Findings[0]; first.Function != "" {
			text += " in " + briefName(first.Function)
		}
		if open != "" {
			text += ". Not judged: " + open
		}
		return page.Caution.Of(text)
	case r.Verdict == diagnose.Clear:
		return page.Good.Of("No findings")
	case open != "":
		return page.Caution.Of("Could not tell. Not judged: " + open)
	case r.Limit == diagnose.LimitIdle:
		return page.Caution.Of("Could not tell: the service is idle")
	}
	return page.Caution.Of("Could not tell: some of the evidence is missing")
}

// clearVerdictCaveat says what a clear verdict does not cover.
func (r *Report) clearVerdictCaveat() []string {
	if r.Verdict != diagnose.Clear {
		return nil
	}
	return []string{"That holds for this load and this long. A leak of under 3 MiB or 8 goroutines in that time would not show."}
}

// kindsNotJudged lists the first few kinds that could not be judged.
func (r *Report) kindsNotJudged() string {
	const maxShown = 3
	var kinds []diagnose.Kind
	for _, gap := range r.NotJudged {
		kinds = append(kinds, gap.Kinds...)
	}
	if len(kinds) > maxShown+1 {
		return fmt.Sprintf("%s and %d more", kindNames(kinds[:maxShown]), len(kinds)-maxShown)
	}
	return kindNames(kinds)
}

func kindNames(kinds []diagnose.Kind) string {
	var names []string
	for _, kind := range kinds {
		name := inSentence(kindName(kind))
		switch kind {
		case diagnose.CPU:
			name = "hot code"
		case diagnose.Blocked:
			name = "blocking"
		case diagnose.CPUThrottled:
			name = "CPU throttling"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func findingName(f diagnose.Finding) string {
	if f.Tentative && f.Kind == diagnose.GoroutineLeak {
		return "Possible goroutine leak"
	}
	if f.Tentative {
		return kindName(f.Kind) + " (unconfirmed)"
	}
	return kindName(f.Kind)
}

func inSentence(name string) string {
	if name == "" || strings.HasPrefix(name, "CPU") {
		return name
	}
	return strings.ToLower(name[:1]) + name[1:]
}

// warnings are reasons to doubt the whole report.
func (r *Report) warnings() (warnings []string) {
	if r.Evidence.Partial {
		warnings = append(warnings, "The run was cut short, so some of the evidence is missing.")
	}
	for _, gap := range r.NotJudged {
		if len(gap.Kinds) == 0 {
			warnings = append(warnings, fmt.Sprintf("A fault may have been missed, since %s: %s.", gap.Missing, gap.Fix))
		} else {
			warnings = append(warnings, fmt.Sprintf("Not judged: %s, since %s; %s.", kindNames(gap.Kinds), gap.Missing, gap.Fix))
		}
	}
	if r.Change == nil {
		return warnings
	}
	if (r.Limit == diagnose.LimitIdle) != (r.Change.Limit == diagnose.LimitIdle) {
		warnings = append(warnings, "The service was idle in only one of the two runs, so the load may be what changed.")
	}
	if (r.Usage.Seconds > 0) != (r.Change.Usage.Seconds > 0) {
		warnings = append(warnings, "Only one of the two runs has a CPU profile or a trace, so a finding may be gone or new for want of evidence.")
	}
	if before := r.Change.PerRequest; before != nil && !before.RateRange.Known() {
		warnings = append(warnings, "The baseline has no ranges, so a change in its figures cannot be told from noise. Give that run's .zip, or take it again.")
	}
	return warnings
}
