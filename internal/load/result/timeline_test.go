package result_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/testkit/resulttest"
)

func TestRepliesAfterTheEndMakeNoBurst(t *testing.T) {
	const duration = 5 * time.Second
	random := rand.New(rand.NewPCG(1, 1))
	for _, latency := range []time.Duration{time.Millisecond, 130 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second, 8 * time.Second} {
		server := resulttest.Steady(random, latency, 0.0001)
		run := server.Paced(0, duration, 100)
		var requests uint64
		for _, span := range run.Spans(25) {
			requests += span.Requests
			if span.Rate() > 115 {
				t.Errorf("replies of %v: %v/s at %v", latency, span.Rate(), span.Start)
			}
		}
		if requests != run.Requests {
			t.Errorf("replies of %v: the spans hold %d of %d requests", latency, requests, run.Requests)
		}
		faster := server.Paced(0, duration, 200)
		// The second time round, the rates count as measured and not as scheduled.
		for range 2 {
			if rate := result.Compare(faster, run).Rate; rate.Verdict != stats.Worse || rate.Low < 0.4 || rate.High > 0.6 {
				t.Errorf("replies of %v, asked rate %v: %+v", latency, run.Settings.Rate, rate)
			}
			faster.Settings.Rate, run.Settings.Rate = 0, 0
		}
	}
}
