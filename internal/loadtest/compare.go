package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fullbore-go/fullbore/internal/exit"
	"github.com/fullbore-go/fullbore/internal/generator"
	"github.com/fullbore-go/fullbore/internal/result"
)

const (
	idealSlice  = 250 * time.Millisecond
	fewestPairs = 10
	// Each slice opens its own connections, whose ports stay taken for a minute.
	mostPairs = 40
)

// Compare loads two subjects in alternating slices. The load's duration, or number of requests, is
// that of each. rateMissed says that a fixed rate fell short in most slices of a side.
func (l *Load) Compare(ctx context.Context, first, second *Subject, progress io.Writer) (c *result.Comparison, rateMissed bool, err error) {
	plans, err := l.plans(first, second)
	switch {
	case err != nil:
		return nil, false, exit.BadInput(err)
	case len(plans) > 1:
		return nil, false, exit.BadInputf("compare holds the load still, so -c and -m take one value each")
	case l.Ramp > 0:
		return nil, false, exit.BadInputf("compare holds the load still, so it takes no --ramp; use --warmup")
	}
	slices := sliced(plans[0])
	sides := [2]*series{{subject: first, progress: progress}, {subject: second, progress: progress}}
	var missed [2]int
	for pair := 0; pair < len(slices) && ctx.Err() == nil; pair++ {
		for turn := range sides {
			which := (pair + turn) % 2
			sides[which].step = fmt.Sprintf("slice %d of %d", pair+1, len(slices))
			// One server may be both sides, and must not see a counter's values twice.
			sides[which].used = max(sides[0].used, sides[1].used)
			done, err := sides[which].run(ctx, slices[pair])
			if err != nil {
				return nil, false, err
			}
			if done.RateMissed {
				missed[which]++
			}
		}
	}
	if len(sides[1].runs) == 0 {
		return nil, false, errors.New("interrupted before anything was measured")
	}
	return compareWhole(sides[0].runs, sides[1].runs), 2*max(missed[0], missed[1]) > len(sides[0].runs), nil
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
	if due := uint64(whole.Rate * whole.Duration.Seconds()); whole.Rate > 0 && whole.Duration > 0 {
		pairs = max(min(pairs, due), 1) // each slice begins with a request
	}
	slices := make([]generator.Plan, pairs)
	for i := range slices {
		slices[i] = whole
		slices[i].Requests = (whole.Requests + uint64(i)) / pairs
		if whole.Duration > 0 {
			slices[i].Duration = max(whole.Duration/time.Duration(pairs), 1)
		}
		whole.Warmup = 0
	}
	return slices
}
