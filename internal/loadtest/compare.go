package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/fullbore-go/fullbore/internal/exit"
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
)

// Compare loads two subjects in alternating slices. The load's duration, or number of requests, is
// that of each.
func (l *Load) Compare(ctx context.Context, first, second *Subject, progress io.Writer) (*result.Comparison, error) {
	plans, err := l.plans(first, second)
	switch {
	case err != nil:
		return nil, exit.BadInput(err)
	case len(plans) > 1:
		return nil, exit.BadInputf("compare holds the load still, so -c and -m take one value each")
	case l.Ramp > 0:
		return nil, exit.BadInputf("compare holds the load still, so it takes no --ramp; use --warmup")
	}
	slices := sliced(plans[0])
	sides := [2]*series{{subject: first, progress: progress}, {subject: second, progress: progress}}
	for pair := 0; pair < len(slices) && ctx.Err() == nil && !enough(plans[0], sides); pair++ {
		for turn := range sides {
			which := (pair + turn) % 2
			sides[which].step = fmt.Sprintf("slice %d of %d", pair+1, len(slices))
			// One server may be both sides, and must not see a counter's values twice.
			sides[which].used = max(sides[0].used, sides[1].used)
			done, err := sides[which].run(ctx, slices[pair])
			if err != nil {
				return nil, err
			}
			// A fixed rate's last reply may come well before the next request is due.
			wait.For(ctx, time.Until(done.Start.Add(done.Duration())))
		}
	}
	if len(sides[1].runs) == 0 {
		return nil, errors.New("interrupted before anything was measured")
	}
	return compareWhole(sides[0].runs, sides[1].runs), nil
}

// enough ends a comparison that slow replies draw out, since each slice waits for its last one.
func enough(whole generator.Plan, sides [2]*series) bool {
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
	return whole.Duration > 0 && total > 3*whole.Duration && pairs >= fewestJudged && pairs%2 == 0
}

// compareWhole leaves out a last pair that was cut short.
func compareWhole(first, second []*result.Run) *result.Comparison {
	pairs := len(first)
	partial := first[pairs-1].Partial || second[pairs-1].Partial
	if partial && pairs > 1 {
		pairs--
	}
	c := result.CompareSlices(first[:pairs], second[:pairs])
	if partial {
		c.First.Partial, c.Second.Partial = true, true
	}
	return c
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
