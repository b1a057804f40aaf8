package diagnoseview

import (
	"math"

	"github.com/fullbore-go/fullbore/internal/baseline"
	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/page"
)

// direction is which way a figure should go.
type direction int

const (
	lower direction = iota
	higher
	either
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
)

// A measure is one figure of a diagnosis. It is zero if unknown.
type measure struct {
	group string
	// name heads the figure in a table, and unit follows it in a sentence.
	name, unit string
	value      float64
	format     func(float64) string
	better     direction
}

func (m measure) String() string { return m.format(m.value) }

// measures returns the same figures in the same order for every diagnosis.
func measures(f baseline.Figures) []measure {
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
	return []measure{
		{perRequest, "CPU a request", "of CPU", request.CPUMicroseconds / 1000, figure.Milliseconds, lower},
		{perRequest, bytesName, "allocated", request.AllocBytes, size, lower},
		{perRequest, objectsName, "objects", request.Allocs, count, lower},
		{perRequest, "System calls a request", "system calls", request.Syscalls, count, lower},
		{usage, "Rate", "served", request.Rate, rate, higher},
		{usage, "Cores busy", "cores busy", f.Usage.Cores, count, ignored},
		{usage, gcName, "of CPU in GC", f.Usage.GCShare, figure.Percent, lower},
		{usage, "Allocation", "allocated", f.Usage.AllocBytesPerSecond, byteRate, ignored},
		{usage, "Live heap", "live heap", f.Usage.LiveHeapBytes, figure.Bytes, either},
		{usage, "Goroutines", "goroutines", float64(f.Usage.Goroutines), figure.Number, either},
		{collector, "GC cycles", cycles, float64(gc.Cycles), figure.Number, ignored},
		{collector, "GC since the start", "of all CPU since the start", gc.CPUPercent / 100, figure.Percent, lower},
		{collector, "Longest pause", "longest pause", gc.MaxPauseMs, figure.Milliseconds, lower},
		{collector, "Longest marking", "longest marking, which is no pause", gc.MaxMarkMs, figure.Milliseconds, either},
	}
}

func size(bytes float64) string {
	if 0 < bytes && bytes < 1 {
		return "<1 B"
	}
	return figure.Bytes(bytes)
}

// count stops where more digits would only be noise.
func count(n float64) string {
	if 0 < n && n < 0.001 {
		return "<0.001"
	}
	if n < 1 {
		n = math.Round(n*1000) / 1000
	}
	return figure.Number(n)
}

func (r *Report) known() (known []measure) {
	for _, m := range measures(baseline.FiguresOf(r.Diagnosis)) {
		if r.knows(m) {
			known = append(known, m)
		}
	}
	return known
}

func (r *Report) figureChanges() page.Table {
	table := page.Table{Columns: []page.Column{{Heading: "Figure"}, {Heading: "Before", Number: true}, {Heading: "Now", Number: true}, {Heading: "Change", Number: true}}}
	earlier := measures(r.Change.Figures)
	for i, now := range measures(baseline.FiguresOf(r.Diagnosis)) {
		if before := earlier[i]; now.better != ignored && before.value > 0 && r.knows(now) {
			table.Rows = append(table.Rows, append(plain(now.name, before.String(), now.String()), now.since(before)))
		}
	}
	return table
}

// knows tells a cost that a fix has ended from one that the evidence does not give.
func (r *Report) knows(m measure) bool {
	e := r.Evidence
	switch m.name {
	case bytesName, objectsName:
		return m.value > 0 || r.PerRequest != nil && e.Allocs != nil && e.Allocs.Window.Requests > 0
	case gcName:
		return m.value > 0 || e.CPU != nil && r.Usage.Cores*r.Usage.Seconds >= 1
	}
	return m.value > 0
}

// since colours only a change that two single runs can show.
func (m measure) since(before measure) page.Text {
	const noise = 1.15
	ratio, tone := m.value/before.value, page.Muted
	if m.better != either && max(ratio, 1/ratio) > noise {
		if tone = page.Bad; ratio > 1 == (m.better == higher) {
			tone = page.Good
		}
	}
	if ratio > 0 && ratio < 0.0005 {
		return tone.Of("-99.9%") // and not -100%, since some is left
	}
	return tone.Of(figure.Change(ratio))
}

func (r *Report) findingChanges() page.Table {
	table := page.Table{Columns: []page.Column{{Heading: "Finding"}, {Heading: "In"}, {Heading: "Cost", Number: true}, {Heading: "Trend", Number: true}}}
	tones := map[baseline.Trend]page.Tone{
		baseline.Gone: page.Good, baseline.Shrunk: page.Good, baseline.New: page.Bad, baseline.Grown: page.Caution, baseline.Same: page.Muted,
	}
	for _, f := range r.Change.Findings {
		before, after := figure.Percent(f.Before), figure.Percent(f.After)
		if f.CPUBefore+f.CPUAfter > 0 {
			before, after = figure.Milliseconds(f.CPUBefore/1000), figure.Milliseconds(f.CPUAfter/1000)
		}
		cost := before + " → " + after
		switch f.Trend {
		case baseline.Gone:
			cost = "was " + before
		case baseline.New:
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
