package check

import (
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// thousand has 1,000 requests in 10 s that took 1 to 1,000 ms, of which 3 failed.
func thousand() *result.Run {
	run := &result.Run{Requests: 1000, Succeeded: 997, Failed: 3, Rate: 100, Goodput: 99.7}
	for i := range 1000 {
		run.Histogram.Record(time.Duration(i+1) * time.Millisecond)
	}
	return run
}

func judge(t *testing.T, text string, c *result.Comparison) result.Check {
	t.Helper()
	limits, err := ParseForComparison([]string{text})
	if err != nil {
		t.Fatal(err)
	}
	return Comparison(limits, c)[0]
}

func TestLimitsOfARun(t *testing.T) {
	for text, want := range map[string]bool{
		"p50<510ms": true, "p50<490ms": false, " P95 <= 0.96 s ": true, "p(95)<940ms": false,
		"p99.9>985ms": true, "p99_9>985ms": true, "p999>985ms": true, "p100>=1s": true,
		"max<1s": false, "max<=1s": true, "min>=1000us": true, "mean<501ms": true, "mean<500ms": false,
		"rate>100": false, "rate>=100/s": true, "rate<0.2k": true, "goodput>=99.8": false,
		"failed<0.3%": false, "failed<=0.3%": true, "succeeded>=99.7%": true,
		"failed==0": false, "failed=3": true, "requests>=1000": true,
	} {
		limits, err := Parse([]string{text})
		if err != nil {
			t.Fatal(err)
		}
		if got := Run(limits, thousand())[0]; got.Passed != want {
			t.Errorf("%s: %+v", text, got)
		}
	}
}

func TestAnEmptyRunProvesNothing(t *testing.T) {
	for _, text := range []string{"p99<1h", "max<1h", "mean<1h", "failed<1%", "failed==0", "p99<+10%"} {
		if got := judge(t, text, &result.Comparison{First: &result.Run{}, Second: &result.Run{}}); got.Passed {
			t.Errorf("%s passed", text)
		}
	}
}

func TestChanges(t *testing.T) {
	c := &result.Comparison{
		First:  thousand(),
		Second: thousand(),
		Rate:   stats.Ratio{Ratio: 0.9, Low: 0.85, High: 0.95, Verdict: stats.Worse},
		P50:    stats.Ratio{Ratio: 1.5, Verdict: stats.Unclear},
		P99:    stats.Ratio{Ratio: 1.2, Low: 0.8, High: 1.8, Verdict: stats.Unclear},
	}
	for text, want := range map[string]result.Outcome{
		"rate>-4%": result.Missed, "rate>-8%": result.Inconclusive, "rate>-12%": result.Inconclusive, "rate>-16%": result.Held,
		"p50<+10%": result.Inconclusive, "p50<+90%": result.Inconclusive,
		"p99<+10%": result.Inconclusive, "p99>+10%": result.Inconclusive, "p99<+90%": result.Held, "p99<-30%": result.Missed,
		"failed<1%": result.Held,
	} {
		got := judge(t, text, c)
		if got.Outcome() != want || (got.Advice != "") != (want == result.Inconclusive) {
			t.Errorf("%s: %+v", text, got)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for text, want := range map[string]string{
		"p99": "quotes", "": "such as", "p99<50": "50ms", "p99<": "'p99<50ms'", "p99<-1s": "'p99<50ms'",
		"p99=<1s": "not one of", "p99==1s": "never exactly", "avg<1s": `"mean"`, "p101<1s": "no figure", "godput>1": `mean "goodput"`,
		"failed<0.01": "percentage", "failed<200%": "failed<0.1%", "rate>NaN": "rate>1000", "rate>1,000": "rate>1000",
		"p99<1s,rate>5": "its own", "p99<+10%": "belongs to compare",
	} {
		if _, err := Parse([]string{text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]string{"p99<10%": "sign", "p99<%": "sign", "max<+1%": "p50", "rate>-100%": "that much"} {
		if _, err := ParseForComparison([]string{text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"p99.9<50ms", "failed<=0.1%", "rate>1k/s", "p99<+10%", "\x1b<1"} {
		f.Add(seed)
	}
	c := &result.Comparison{First: &result.Run{}, Second: thousand()}
	f.Fuzz(func(t *testing.T, text string) {
		limits, err := ParseForComparison([]string{text})
		if err != nil {
			if printable.Line(err.Error()) != err.Error() {
				t.Fatalf("unprintable error %q", err)
			}
		} else if got := Comparison(limits, c)[0]; got.Actual == "" {
			t.Fatalf("no measurement in %+v", got)
		}
	})
}
