package result

import (
	"math"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// LargeRise is the rise in the share of failed requests that is clear even if it came in one burst.
const LargeRise = 0.05

// FailureChange compares the shares of the requests that failed.
type FailureChange struct {
	// Rise is the second share less the first, from -1 to 1. Low and High are its 95% interval.
	Rise    float64       `json:"rise"`
	Low     float64       `json:"low"`
	High    float64       `json:"high"`
	Verdict stats.Verdict `json:"verdict"`
	// Suspect marks an unclear rise that is large, or more than chance would give if failures never came in bursts.
	Suspect bool `json:"suspect,omitempty"`
	// SecondMargin is half the width of the interval of the second share alone.
	SecondMargin float64 `json:"-"`
}

func compareFailures(first, second *Run, a, b splitter) FailureChange {
	before := stats.Share{Part: first.Failed, Whole: first.Requests}
	after := stats.Share{Part: second.Failed, Whole: second.Requests}
	if before.Whole == 0 || after.Whole == 0 {
		return FailureChange{Low: -1, High: 1, Verdict: stats.Unclear}
	}
	change := FailureChange{Rise: after.Value() - before.Value(), Verdict: stats.Unclear, SecondMargin: failureMargin(after, b)}
	chance := stats.ChanceMargin(before, after)
	margin := max(chance, math.Hypot(failureMargin(before, a), change.SecondMargin))
	change.Low = max(change.Rise-margin, -1)
	change.High = min(change.Rise+margin, 1)
	switch {
	case change.Low > 0, change.Rise > max(chance, LargeRise):
		change.Verdict = stats.Worse
	case change.High < 0:
		change.Verdict = stats.Better
	default:
		change.Suspect = change.Rise > min(chance, LargeRise)
	}
	return change
}

func failureMargin(whole stats.Share, cut splitter) float64 {
	const parts = 20
	var batches []stats.Share
	for _, span := range cut(parts) {
		batches = append(batches, stats.Share{Part: span.Failed, Whole: span.Requests})
	}
	return max(stats.BatchMargin(batches), stats.BatchMargin([]stats.Share{whole}))
}
