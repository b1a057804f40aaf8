package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// This file holds the wording that the terminal and the page share.

const noValue = "–"

func title(s result.Settings) string {
	return cmp.Or(strings.TrimSpace(s.Method+" "+s.Target), "Saved run")
}

// loadFacts describes the load, and leaves out what is unset.
func loadFacts(s result.Settings) (facts []string) {
	if s.Protocol != "" {
		facts = append(facts, s.Protocol)
	}
	if s.Connections > 0 {
		facts = append(facts, figure.Plural(s.Connections, laneNoun(s)))
	}
	if s.Streams > 1 {
		facts = append(facts, figure.Plural(s.Streams, "stream")+" each")
	}
	if s.Rate > 0 {
		facts = append(facts, perSecond(s.Rate)+" asked")
	}
	return facts
}

func laneNoun(s result.Settings) string {
	if s.Scenario {
		return "user"
	}
	return "connection"
}

// countedNoun names what a run counts.
func countedNoun(s result.Settings) string {
	if s.Scenario {
		return "Iterations"
	}
	return "Requests"
}

func runFacts(run *result.Run) []string {
	facts := append(loadFacts(run.Settings), figure.Duration(run.Duration()))
	if run.Shard.Count > 1 {
		facts = append(facts, "shard "+strconv.Itoa(run.Shard.Index)+" of "+strconv.Itoa(run.Shard.Count))
	}
	if run.Merged > 1 {
		facts = append(facts, figure.Plural(run.Merged, "run")+" merged")
	}
	return facts
}

func withStart(facts []string, run *result.Run) []string {
	if run.Start.IsZero() {
		return facts
	}
	return append(facts, run.Start.UTC().Format("2 Jan 2006, 15:04:05 MST"))
}

func perSecond(rate float64) string { return figure.Number(rate) + "/s" }

// latency writes one of a run's latencies, or a dash if it has none.
func latency(run *result.Run, ms float64) string {
	if !run.HasLatency() {
		return noValue
	}
	return figure.Milliseconds(ms)
}

func failedShare(run *result.Run) page.Text {
	if run.Failed > 0 {
		return page.Bad.Of(figure.Percent(run.FailedShare()))
	}
	return page.Plain.Of("0%")
}

func traffic(run *result.Run) string {
	text := figure.Bytes(float64(run.Bytes.Received)) + " received"
	if run.DurationSeconds > 0 {
		text += " (" + figure.Bytes(float64(run.Bytes.Received)/run.DurationSeconds) + "/s)"
	}
	return text + " · " + figure.Bytes(float64(run.Bytes.Sent)) + " sent"
}

// generatorSummary says how well the load tester kept up, or returns "" if that is not known.
func generatorSummary(g result.Generator) string {
	var parts []string
	if g.CPUShare > 0 {
		parts = append(parts, figure.Percent(g.CPUShare)+" of its CPU")
	}
	if g.Lag.Max > 0 {
		parts = append(parts, "sent late by p50 "+figure.Milliseconds(g.Lag.P50)+", p99 "+figure.Milliseconds(g.Lag.P99))
	}
	return strings.Join(parts, " · ")
}

// byCount returns the names, the most frequent first.
func byCount(counts map[string]uint64) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

func notPassed(checks []result.Check) []result.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(check result.Check) bool { return check.Passed })
}

func numbers(headings ...string) (columns []page.Column) {
	for _, heading := range headings {
		columns = append(columns, page.Column{Heading: heading, Number: true})
	}
	return columns
}

func cells(texts ...string) (row []page.Text) {
	for _, text := range texts {
		row = append(row, page.Plain.Of(text))
	}
	return row
}
