package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/fullbore-go/fullbore/internal/check"
	"github.com/fullbore-go/fullbore/internal/exit"
	"github.com/fullbore-go/fullbore/internal/figure"
	"github.com/fullbore-go/fullbore/internal/generator"
	"github.com/fullbore-go/fullbore/internal/result"
	"github.com/fullbore-go/fullbore/internal/wait"
)

const (
	idealSlice  = 250 * time.Millisecond
	fewestPairs = 10
	// Each slice opens its own connections, whose ports stay taken for a minute.
	mostPairs = 40
	// fewestJudged pairs still give an interval.
	fewestJudged = 4
	// hopeless is how long a side may go without its first success.
	hopeless = 3 * time.Second
	// mostRounds is how many times the duration is spent on checks that stay inconclusive.
	mostRounds = 3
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
	sides := [2]*series{{subject: first, progress: progress}, {subject: second, progress: progress}}
	for round := 1; ; round++ {
		finished, err := alternate(ctx, sides, sliced(whole), time.Duration(round)*whole.Duration)
		if err != nil {
			return nil, err
		}
		c := result.CompareSlices(sides[0].runs, sides[1].runs)
		if c.First.Partial && c.First.Requests+c.Second.Requests == 0 {
			return nil, errors.New("interrupted before anything was measured")
		}
		c.Checks = check.Comparison(limits, c)
		if finished && round < mostRounds && whole.Requests == 0 && timeMaySettle(c.Checks) {
			whole.Warmup = 0
			continue
		}
		if round > 1 {
			c.Warnings = append(c.Warnings, fmt.Sprintf("a check was inconclusive after %s, so each side was loaded for longer", figure.Duration(whole.Duration)))
		}
		return c, nil
	}
}

// alternate sends each slice to both sides, and reports whether it got to the last. The sides have so far been
// promised duration each.
func alternate(ctx context.Context, sides [2]*series, slices []generator.Plan, duration time.Duration) (finished bool, err error) {
	before := len(sides[0].runs)
	var leader int
	for pair, slice := range slices {
		if enough(duration, sides) {
			return false, nil
		}
		// Each side leads one of every two pairs, which cancels a steady drift. Which leads first is left to chance,
		// or else a pause that comes at regular times could always fall between the slices of its side.
		if pair%2 == 1 {
			leader = 1 - leader
		} else if pair > 0 {
			leader = rand.IntN(2)
		}
		partial := false
		for _, side := range []*series{sides[leader], sides[1-leader]} {
			side.step = fmt.Sprintf("slice %d of %d", before+pair+1, before+len(slices))
			// One server may be both sides, and must not see a counter's values twice.
			side.used = max(sides[0].used, sides[1].used)
			done, err := side.run(ctx, slice)
			if err != nil {
				return false, err
			}
			partial = partial || done.Partial
			// A fixed rate's last reply may come well before the next request is due.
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

// enough ends a comparison that slow replies draw out, since each slice waits for its last one.
func enough(duration time.Duration, sides [2]*series) bool {
	var total time.Duration
	for _, side := range sides {
		var spent time.Duration
		var succeeded uint64
		for _, run := range side.runs {
			spent, succeeded = spent+max(run.Duration(), time.Duration(run.Latency.Max*float64(time.Millisecond))), succeeded+run.Succeeded
		}
		if total += spent; succeeded == 0 && spent > hopeless {
			return true
		}
	}
	pairs := len(sides[0].runs)
	return duration > 0 && total > 3*duration && pairs >= fewestJudged && pairs%2 == 0
}

// sliced cuts a plan into equal ones, of which only the first warms up.
func sliced(whole generator.Plan) []generator.Plan {
	pairs := uint64(min(max(whole.Duration/idealSlice/2*2, fewestPairs), mostPairs))
	if whole.Requests > 0 {
		pairs = min(pairs, whole.Requests)
	}
	due := uint64(math.Ceil(whole.Rate * whole.Duration.Seconds()))
	if due > 0 {
		pairs = min(pairs, due)
	}
	slices := make([]generator.Plan, pairs)
	for i := range slices {
		slices[i] = whole
		slices[i].Requests = (whole.Requests + uint64(i)) / pairs
		if due > 0 {
			// Each slice begins with a request, so only a whole number of gaps keeps the rate.
			slices[i].Duration = max(time.Duration(math.Round(float64((due+uint64(i))/pairs)*float64(time.Second)/whole.Rate)), 1)
		} else if whole.Duration > 0 {
			slices[i].Duration = max(whole.Duration/time.Duration(pairs), 1)
		}
		whole.Warmup = 0
	}
	return slices
}
