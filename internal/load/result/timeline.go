package result

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

const (
	firstInterval = 50 * time.Millisecond
	maxIntervals  = 256
)

// Timeline counts requests by when they ended. Its intervals double in length whenever a run outgrows them, so that
// its size is bounded. The last interval may reach past the end of the run.
type Timeline struct {
	IntervalSeconds float64    `json:"interval_seconds"`
	Intervals       []Interval `json:"intervals"`
}

// Interval is one stretch of a run.
type Interval struct {
	Requests  uint64          `json:"requests"`
	Failed    uint64          `json:"failed"`
	P50       float64         `json:"p50_ms"`
	P99       float64         `json:"p99_ms"`
	Histogram stats.Histogram `json:"histogram"`
}

func (i *Interval) add(other *Interval) {
	i.Requests += other.Requests
	i.Failed += other.Failed
	i.Histogram.Merge(&other.Histogram)
}

func (i *Interval) reset() {
	i.Requests = 0
	i.Failed = 0
	i.Histogram.Reset()
}

func (i *Interval) derive() {
	i.P50 = milliseconds(i.Histogram.Quantile(0.5))
	i.P99 = milliseconds(i.Histogram.Quantile(0.99))
}

func (t *Timeline) width() time.Duration { return fromSeconds(t.IntervalSeconds) }

// at returns the interval that holds a time since the start, and makes room for it.
func (t *Timeline) at(elapsed time.Duration) *Interval {
	for elapsed/t.width() >= maxIntervals {
		t.coarsen()
	}
	index := int(max(elapsed, 0) / t.width())
	for len(t.Intervals) <= index {
		t.Intervals = append(t.Intervals, Interval{})
	}
	return &t.Intervals[index]
}

func (t *Timeline) coarsen() {
	t.IntervalSeconds *= 2
	t.Intervals = joined(t.Intervals, (len(t.Intervals)+1)/2, func(i int) int { return i / 2 })
}

// joined adds each interval to the one of count new intervals that place names.
func joined(intervals []Interval, count int, place func(int) int) []Interval {
	sums := make([]Interval, count)
	for i := range intervals {
		sums[place(i)].add(&intervals[i])
	}
	return sums
}

// Span is a stretch of a run with its place in time.
type Span struct {
	Interval
	Start, Length time.Duration
}

// Rate returns the requests that ended in each second of the span.
func (s *Span) Rate() float64 { return float64(s.Requests) / s.Length.Seconds() }

// Spans cuts the timeline into at most limit stretches of nearly equal length. It goes on past the run's duration for
// as long as responses still came.
func (r *Run) Spans(limit int) []Span {
	width := r.Timeline.width()
	covered := time.Duration(len(r.Timeline.Intervals)) * width
	// The last response came within the last interval, and most likely one latency after the last request.
	end := min(max(r.Duration()+r.Histogram.Quantile(0.5), covered-width), covered)
	return r.cut(0, max(end, r.Duration()), limit)
}

// steadySpans is Spans for the stretch in which responses flowed. No request ends before one latency has passed, so that
// stretch begins and ends that much later than the run. Stragglers count in its last span.
func (r *Run) steadySpans(limit int) []Span {
	delay := r.Histogram.Min()
	return r.cut(int(delay/r.Timeline.width()), r.Duration()+delay, limit)
}

// cut makes spans of the time from the interval first until end. A last one of less than half the others' length is
// joined to its neighbour, since a rate over a sliver of time is noise.
func (r *Run) cut(first int, end time.Duration, limit int) []Span {
	intervals, width := r.Timeline.Intervals, r.Timeline.width()
	if first >= len(intervals) || r.Duration() <= 0 {
		return nil
	}
	start := time.Duration(first) * width
	within := min(int((end-start+width-1)/width), len(intervals)-first)
	each := (within + limit - 1) / limit
	length := time.Duration(each) * width
	count := min(max(int((end-start+length/2)/length), 1), limit)
	spans := make([]Span, count)
	for i, sum := range joined(intervals, count, func(i int) int { return min(max(i-first, 0)/each, count-1) }) {
		sum.derive()
		spans[i] = Span{sum, start + time.Duration(i)*length, length}
	}
	spans[count-1].Length = end - spans[count-1].Start
	return spans
}
