package status

import (
	"fmt"
	"html/template"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// waitsFor says what a request is waiting for in each phase.
var waitsFor = [record.PhaseCount]string{
	record.PhaseGuards:   "the route's guards",
	record.PhaseQueue:    "a free connection",
	record.PhaseConnect:  "a new connection",
	record.PhaseRequest:  "the client's upload",
	record.PhaseUpstream: "the response's headers",
	record.PhaseResponse: "the response's body",
	record.PhaseClient:   "a slow reader",
}

// phases are the nanoseconds that one request, or the mean of many, spent in each phase.
type phases record.PhaseTotals

func meanOf(totals record.PhaseTotals, requests uint64) (mean phases) {
	for p, total := range totals {
		mean[p] = total / float64(max(requests, 1))
	}
	return mean
}

func phasesOf(t *record.Timing) phases {
	var totals record.PhaseTotals
	totals.Add(t)
	return phases(totals)
}

func (ps phases) total() (sum float64) {
	for _, spent := range ps {
		sum += spent
	}
	return sum
}

func (ps phases) longest() record.Phase { return record.Phase(slices.Index(ps[:], slices.Max(ps[:]))) }

// summary is the longest phase and its share, as in "upstream 97%".
func (ps phases) summary() string {
	p := ps.longest()
	return p.String() + " " + wholePercent(ps[p]/ps.total())
}

func wholePercent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func describePhase(p record.Phase) string {
	return "phase " + p.String() + ", waiting for " + waitsFor[p]
}

func writeNanoseconds(ns float64) string { return figure.Duration(time.Duration(ns)) }

// A bar is phases end to end.
type bar []segment

// A segment's place is in shares of the bar's room.
type segment struct {
	Phase, Time  string
	Start, Width float64
}

// bar fills its room if the phases add up to full.
func (ps phases) bar(full float64) (b bar) {
	var start float64
	for p, spent := range ps {
		if spent > 0 {
			b = append(b, segment{record.Phase(p).String(), writeNanoseconds(spent), start, spent / full})
			start += spent / full
		}
	}
	return b
}

func (ps phases) cell(full float64) cell {
	if ps.total() == 0 {
		return toned(page.Muted, noValue)
	}
	return cell{Bar: ps.bar(full), Below: ps.summary()}
}

type phaseLabel struct{ Name, WaitsFor string }

func legend() (labels []phaseLabel) {
	for p := range record.PhaseCount {
		labels = append(labels, phaseLabel{p.String(), waitsFor[p]})
	}
	return labels
}

// A breakdown is a waterfall: a row for each phase, whose bar starts where the one before ends.
type breakdown []breakdownRow

type breakdownRow struct {
	phaseLabel
	Time, Share string
	Bar         bar
	Longest     bool
}

func (ps phases) breakdown() (rows breakdown) {
	if ps.total() == 0 {
		return nil
	}
	whole := ps.bar(ps.total())
	for p, label := range legend() {
		r := breakdownRow{phaseLabel: label, Time: noValue}
		if ps[p] > 0 {
			r.Bar, whole = whole[:1], whole[1:]
			r.Time = r.Bar[0].Time
			r.Share = wholePercent(r.Bar[0].Width)
			r.Longest = record.Phase(p) == ps.longest()
		}
		rows = append(rows, r)
	}
	return rows
}

func (b breakdown) HTML() (template.HTML, error) { return render("breakdown", b) }
