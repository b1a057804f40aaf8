package result

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/stats"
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
	i.Requests, i.Failed = 0, 0
	i.Histogram.Reset()
}

func (i *Interval) derive() {
	i.P50, i.P99 = milliseconds(i.Histogram.Quantile(0.5)), milliseconds(i.Histogram.Quantile(0.99))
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

// Spans cuts the run into at most limit stretches of nearly equal length. A last one of less than half that length
// is joined to its neighbour, since a rate over a sliver of time is noise.
func (r *Run) Spans(limit int) []Span {
	intervals := r.Timeline.Intervals
	if len(intervals) == 0 || r.Duration() <= 0 {
		return nil
	}
	each := (len(intervals) + limit - 1) / limit
	length := time.Duration(each) * r.Timeline.width()
	count := min(max(int((r.Duration()+length/2)/length), 1), limit)
	spans := make([]Span, count)
	for i, sum := range joined(intervals, count, func(i int) int { return min(i/each, count-1) }) {
		sum.derive()
		spans[i] = Span{sum, time.Duration(i) * length, length}
	}
	spans[count-1].Length = r.Duration() - spans[count-1].Start
	return spans
}
