package diagnoseview

import (
	"math"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/baseline"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

// direction is which way a figure should go.
type direction int

const (
	lower direction = iota
	higher
	// neutral is for figures whose change is shown as neither good nor bad.
	neutral
	// ignored figures grow with the work done or the time taken, and are not compared.
	ignored
)

// The groups in which a terminal shows the figures.
const (
	perRequest = "A request"
	usage      = "Service"
	collector  = "GC log"
)

const (
	bytesName   = "Allocated a request"
	objectsName = "Allocations a request"
	gcName      = "CPU in GC"
	cpuName     = "CPU a request"
)

// A metric is one figure of a diagnosis. It is zero if unknown.
type metric struct {
	group string
	// name heads the figure in a table, and unit follows it in a sentence.
	name, unit string
	value      float64
	// bounds is unknown for a figure that is not sampled, and for those of an earlier release's JSON.
	bounds diagnose.Range
	format func(float64) string
	better direction
}

// String gives the range in place of a figure that rests on few samples.
func (m metric) String() string {
	switch {
	case !m.bounds.IsWide() || m.better == higher: // a rate is counted exactly, however it varied
		return m.format(m.value)
	case m.bounds[0] < m.bounds[1]/100:
		return "under " + m.format(m.bounds[1])
	}
	low, high := m.format(m.bounds[0]), m.format(m.bounds[1])
	if _, unit, found := strings.Cut(high, " "); found {
		low = strings.TrimSuffix(low, " "+unit)
	}
	return low + "–" + high
}

// metrics returns the same figures in the same order for every diagnosis.
func metrics(f baseline.Figures) []metric {
	request, gc := &diagnose.PerRequest{}, &diagnose.GCLog{}
	if f.PerRequest != nil {
		request = f.PerRequest
	}
	if f.GC != nil {
		gc = f.GC
	}
	cycles := "cycles"
	if gc.Cycles == 1 {
		cycles = "cycle"
	}
	rate := func(n float64) string { return figure.Number(n) + "/s" }
	byteRate := func(n float64) string { return figure.Bytes(n) + "/s" }
	cpuRange := diagnose.Range{request.CPURange[0] / 1000, request.CPURange[1] / 1000}
	var none diagnose.Range
	return []metric{
		{perRequest, cpuName, "of CPU", request.CPUMicroseconds / 1000, cpuRange, figure.Milliseconds, lower},
		{perRequest, bytesName, "allocated", request.AllocBytes, request.AllocBytesRange, size, lower},
		{perRequest, objectsName, "objects", request.Allocs, request.AllocsRange, count, lower},
		{perRequest, "System calls a request", "system calls", request.Syscalls, request.SyscallsRange, count, lower},
		{usage, "Rate", "served", request.Rate, request.RateRange, rate, higher},
		{usage, "Cores busy", "cores busy", f.Usage.Cores, none, count, ignored},
		{usage, gcName, "of CPU in GC", f.Usage.GCShare, f.Usage.GCShareRange, figure.Percent, lower},
		{usage, "Allocation", "allocated", f.Usage.AllocBytesPerSecond, f.Usage.AllocBytesPerSecondRange, byteRate, ignored},
		{usage, "Live heap", "live heap", f.Usage.LiveHeapBytes, f.Usage.LiveHeapBytesRange, figure.Bytes, neutral},
		{usage, "Goroutines", "goroutines", float64(f.Usage.Goroutines), none, figure.Number, neutral},
		{collector, "GC cycles", cycles, float64(gc.Cycles), none, figure.Number, ignored},
		{collector, "GC since the start", "of all CPU since the start", gc.CPUPercent / 100, none, figure.Percent, neutral},
		{collector, "Longest pause", "longest pause", gc.MaxPauseMs, none, figure.Milliseconds, neutral},
		{collector, "Longest marking", "longest marking, which is no pause", gc.MaxMarkMs, none, figure.Milliseconds, neutral},
	}
}

func size(bytes float64) string {
	if 0 < bytes && bytes < 1 {
		return "<1 B"
	}
	return figure.Bytes(bytes)
}

// count formats a number with at most three decimals.
func count(n float64) string {
	if 0 < n && n < 0.001 {
		return "<0.001"
	}
	if n < 1 {
		n = math.Round(n*1000) / 1000
	}
	return figure.Number(n)
}

func (r *Report) knownMetrics() (known []metric) {
	for _, m := range metrics(baseline.FiguresOf(r.Diagnosis)) {
		if r.isKnown(m) {
			known = append(known, m)
		}
	}
	return known
}

func (r *Report) figureChanges() page.Table {
	table := page.Table{Columns: []page.Column{{Heading: "Figure"}, {Heading: "Before", Number: true}, {Heading: "Now", Number: true}, {Heading: "Change", Number: true}}}
	earlier := metrics(r.Change.Figures)
	for i, now := range metrics(baseline.FiguresOf(r.Diagnosis)) {
		if now.better == higher && (isPaced(r.PerRequest) || isPaced(r.Change.PerRequest)) {
			now.better = neutral // a rate that was set is no gain
			now.bounds, earlier[i].bounds = diagnose.Range{}, diagnose.Range{}
		}
		before := earlier[i]
		knownBefore := before.value > 0 || before.bounds.Known()
		if now.better != ignored && knownBefore && r.isKnown(now) {
			table.Rows = append(table.Rows, append(plain(now.name, before.String(), now.String()), now.since(before)))
		}
	}
	return table
}

func isPaced(p *diagnose.PerRequest) bool { return p != nil && p.Paced }

// isKnown reports whether the evidence gives a figure. A zero may be measured, as after a fix, or may mean unknown.
func (r *Report) isKnown(m metric) bool {
	e := r.Evidence
	switch m.name {
	case bytesName, objectsName:
		return m.value > 0 || r.PerRequest != nil && e.Allocs != nil && e.Allocs.Window.Requests > 0
	case cpuName:
		return m.value > 0 || m.bounds.Known()
	case gcName:
		return m.value > 0 || e.CPU != nil && r.Usage.Cores*r.Usage.Seconds >= 1
	}
	return m.value > 0
}

// since formats the change from an earlier figure, if it is beyond the noise of both runs.
func (m metric) since(before metric) page.Text {
	fell, rose := m.bounds.Below(before.bounds), before.bounds.Below(m.bounds)
	tone := page.Muted
	switch {
	case m.better == neutral && !m.bounds.Known() && !before.bounds.Known():
	case !m.bounds.Known() || !before.bounds.Known():
		return page.Muted.Of("unclear")
	case !fell && !rose:
		return page.Muted.Of("within noise")
	case m.better == lower && fell, m.better == higher && rose:
		tone = page.Good
	case m.better != neutral:
		tone = page.Bad
	}
	ratio := m.value / before.value
	switch {
	case before.value == 0:
		return tone.Of("higher")
	case m.bounds.IsWide() || before.bounds.IsWide():
		return tone.Of("at least " + smallestChange(before.bounds, m.bounds))
	case ratio > 0 && ratio < 0.0005:
		return tone.Of("-99.9%") // and not -100%, since some is left
	}
	return tone.Of(figure.Change(ratio))
}

// smallestChange formats the smallest change that two disjoint ranges allow.
func smallestChange(before, now diagnose.Range) string {
	if now[1] < before[0] {
		return figure.Change(max(0.001, now[1]/before[0]))
	}
	return figure.Change(now[0] / before[1])
}

func (r *Report) findingChanges() page.Table {
	table := page.Table{Columns: []page.Column{{Heading: "Finding"}, {Heading: "In"}, {Heading: "Cost", Number: true}, {Heading: "Trend", Number: true}}}
	tones := map[baseline.Trend]page.Tone{
		baseline.Gone: page.Good, baseline.Shrunk: page.Good, baseline.New: page.Bad, baseline.Grown: page.Caution, baseline.Same: page.Muted,
		baseline.Unclear: page.Muted,
	}
	for _, f := range r.Change.Findings {
		before, after := figure.Percent(f.Before), figure.Percent(f.After)
		if f.CPUBefore+f.CPUAfter > 0 {
			before, after = figure.Milliseconds(f.CPUBefore/1000), figure.Milliseconds(f.CPUAfter/1000)
		}
		cost := before + " → " + after
		switch {
		case f.After == 0:
			cost = "was " + before
		case f.Before == 0:
			cost = after
		}
		trend := tones[f.Trend].Of(string(f.Trend))
		if f.Kind == diagnose.CPU && f.Trend == baseline.New {
			trend.Tone = page.Muted // some line is always the hottest
		}
		table.Rows = append(table.Rows, append(plain(kindName(f.Kind), briefName(f.Function), cost), trend))
	}
	return table
}

func (r *Report) limitChange() string {
	if r.Change.Limit == r.Limit {
		return "the limit is the same"
	}
	return "the limit was " + limitName(r.Change.Limit)
}
