package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	// minJudgedPairs is the number of pairs that an interval needs.
	minJudgedPairs = 4
	// firstSuccessTimeout is how long a side may go without its first success.
	firstSuccessTimeout = 3 * time.Second
	// maxRounds bounds how often the duration is repeated while checks stay inconclusive.
	maxRounds = 3
)

// Compare loads two subjects in alternating slices, and judges them by limits. The load's duration, or number of
// requests, is that of each. A duration is repeated while more time may settle an inconclusive check.
func (l *Load) Compare(ctx context.Context, first, second *Subject, limits []check.Limit, progress io.Writer) (*result.Comparison, error) {
	plans, err := l.plans(first, second)
	switch {
	case err != nil:
		return nil, exit.BadInput(err)
	case len(plans) > 1:
		return nil, exit.BadInputf("compare holds the load still, so -c and -m take one value each")
	case l.Ramp > 0:
		return nil, exit.BadInputf("compare holds the load still, so it takes no --ramp; use --warmup")
	}
	whole := plans[0]
	whole.ProbeStalls = whole.Rate == 0 && len(limits) > 0
	sides := [2]*series{{subject: first, progress: progress}, {subject: second, progress: progress}}
	for round := 1; ; round++ {
		finished, err := alternate(ctx, sides, slicePlan(whole, rand.Float64), time.Duration(round)*whole.Duration)
		if err != nil {
			return nil, err
		}
		c := result.CompareSlices(sides[0].runs, sides[1].runs)
		if c.First.Partial && c.First.Requests+c.Second.Requests == 0 {
			return nil, errors.New("interrupted before anything was measured")
		}
		c.Checks = check.Comparison(limits, c)
		mayRepeat := finished && round < maxRounds && whole.Requests == 0
		if mayRepeat && timeMaySettle(c.Checks) {
			whole.Warmup = 0
			continue
		}
		if round > 1 {
			c.Warnings = append(c.Warnings, fmt.Sprintf("a check was inconclusive after %s, so each side was loaded for longer", figure.Duration(whole.Duration)))
		}
		return c, nil
	}
}

// alternate sends each slice to both sides, and reports whether it got to the last. duration is the planned
// time of each side, this round included.
func alternate(ctx context.Context, sides [2]*series, slices []generator.Plan, duration time.Duration) (finished bool, err error) {
	before := len(sides[0].runs)
	for pair, slice := range slices {
		if shouldStopEarly(duration, sides) {
			return false, nil
		}
		partial := false
		for _, side := range sides {
			side.step = fmt.Sprintf("slice %d of %d", before+pair+1, before+len(slices))
			// One server may be both sides, and must not see a counter's values twice.
			side.used = max(sides[0].used, sides[1].used)
			done, err := side.run(ctx, slice)
			if err != nil {
				return false, err
			}
			partial = partial || done.Partial
			// A fixed rate's last response may come well before the next request is due.
			wait.For(ctx, time.Until(done.Start.Add(done.Duration())))
		}
		if partial {
			return false, nil
		}
	}
	return true, nil
}

// timeMaySettle reports whether a longer run could change the exit code.
func timeMaySettle(checks []result.Check) bool {
	return result.OutcomeOf(checks) == result.Inconclusive && onlyLackTime(checks)
}

// shouldStopEarly reports whether a side never succeeds, or slow responses have made the comparison overrun its
// time. Each slice waits for its last response.
func shouldStopEarly(duration time.Duration, sides [2]*series) bool {
	var total time.Duration
	for _, side := range sides {
		var spent time.Duration
		var succeeded uint64
		for _, run := range side.runs {
			spent += max(run.Duration(), time.Duration(run.Latency.Max*float64(time.Millisecond)))
			succeeded += run.Succeeded
		}
		total += spent
		if succeeded == 0 && spent > firstSuccessTimeout {
			return true
		}
	}
	return duration > 0 && total > 3*duration && len(sides[0].runs) >= minJudgedPairs
}
