package causalrun

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

func TestTheLoadExplainsWhyTheExperimentsEnded(t *testing.T) {
	sent := func(halted bool, succeeded, refused, unavailable uint64) *generator.Report {
		run := &result.Run{ErrorSamples: map[string]string{"connect": "connection refused"}}
		run.Requests = succeeded + refused + unavailable
		run.Succeeded = succeeded
		run.Failed = refused + unavailable
		run.Status, run.Errors = map[string]uint64{}, map[string]uint64{}
		if succeeded > 0 {
			run.Status["200"] = succeeded
		}
		if unavailable > 0 {
			run.Status["503"] = unavailable
		}
		if refused > 0 {
			run.Errors["connect"] = refused
		}
		return &generator.Report{Run: run, Halted: halted}
	}
	for want, got := range map[string]error{
		"stalled\n10% of the requests failed (connection refused)": withLoadFailures(errors.New("stalled"), sent(false, 90, 10, 0)),
		"no request succeeded (connection refused);":               withLoadFailures(context.Canceled, sent(true, 0, 10, 0)),
		"no request succeeded (replies had status 503);":           withLoadFailures(experiment.ErrNoProgress, sent(false, 0, 0, 10)),
		"context canceled": withLoadFailures(context.Canceled, sent(false, 90, 0, 0)),
	} {
		if !strings.HasPrefix(got.Error(), want) {
			t.Errorf("the error is %q, and should begin %q", got, want)
		}
	}
}
