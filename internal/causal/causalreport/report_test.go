package causalreport

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/causal/experiment"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const hostile = "<img src=x>\x1b[2J"

func sample() *experiment.Report {
	target := func(function string, share, gain, margin float64, verdict experiment.Verdict) experiment.Target {
		t := experiment.Target{Function: function, File: "/src/a/long/path/to/some/module/of/the/user/main.go", Line: 7, Share: share, Verdict: verdict}
		for _, speedup := range []float64{0.25, 0.5, 0.75, 1} {
			g := 2 * gain * min(speedup, 0.75)
			t.Points = append(t.Points, experiment.Point{Speedup: speedup, Gain: g, Low: g - margin, High: g + margin})
		}
		return t
	}
	r := &experiment.Report{
		Program: "./cmd/" + hostile, GoVersion: "go1.26", DurationSeconds: 20, Experiments: 1200, Partial: true, Warnings: []string{"busy machine"},
		Measure: experiment.Measure{Name: hostile, Kind: experiment.Throughput, Milliseconds: 2, Others: []string{"other"}},
		Targets: []experiment.Target{
			target("example.com/shop/cart.(*Cart).Total", 0.2, 0.18, 0.02, experiment.Helps),
			target("main.parse", 0.1, 0.03, 0.08, experiment.Unclear),
			target("main.resize", 0.7, -0.0001, 0.01, experiment.Little),
			{Function: "main.idle", Verdict: experiment.NeverRan},
		},
	}
	r.Targets[0].Underestimated, r.Targets[1].Kind = true, experiment.Line
	return r
}

func TestText(t *testing.T) {
	var out strings.Builder
	if err := WriteText(&out, sample()); err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"partial · throughput 500/s · 20 s · 1,200 experiments",
		"cart.(*Cart).Total 20.0% 9.0% 18.0% 16.0 to 20.0 helps *",
		"main.go:7 in main.parse 10.0% 1.5% 3.0% -5.0 to 11.0 cannot tell",
		"main.resize 70.0% 0.0% 0.0% -1.0 to 1.0 little gain",
		"main.idle 0.0% - - - never ran",
		"Start with cart.(*Cart).Total", "* Underestimated", "another marker: other", "Warning busy machine",
	} {
		if !strings.Contains(text, want) || strings.Contains(text, "\x1b") {
			t.Errorf("no %q, or an escape, in\n%s", want, &out)
		}
	}
}

func TestARecommendationWithAWarningIsNotGreen(t *testing.T) {
	r := sample()
	warned := headline(r).Tone
	r.Warnings = nil
	if clean := headline(r).Tone; warned != page.Caution || clean != page.Good {
		t.Errorf("the tone is %v with a warning, and %v without", warned, clean)
	}
}

func TestNothingIsRecommendedOnUnclearData(t *testing.T) {
	r := sample()
	r.Targets = r.Targets[1:]
	if !strings.Contains(headline(r).Text, "cannot tell") {
		t.Error(headline(r))
	}
	r.Targets = r.Targets[1:]
	if !strings.Contains(headline(r).Text, "None of these would") {
		t.Error(headline(r))
	}
	r.Targets = r.Targets[1:]
	if !strings.Contains(headline(r).Text, "nothing was measured") {
		t.Error(headline(r))
	}
}

func TestPageInABrowser(t *testing.T) {
	const inspector = `<script>onload = () => {
  const page = frames[0].document, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    Text: page.body.innerText,
    OffScreen: [...page.querySelectorAll("td")].filter(cell => cell.getBoundingClientRect().right > root.clientWidth).length,
    NameWidth: page.querySelector("td").offsetWidth,
    Scales: new Set([...page.querySelectorAll("figure")].map(chart => [...chart.querySelectorAll("text.y")].map(text => text.textContent).join())).size,
    Active: page.querySelectorAll("script, img, [src]").length,
    Overflow: root.scrollWidth - root.clientWidth,
    Curves: [...page.querySelectorAll("path.line")].filter(path => path.getBoundingClientRect().width > 150).length,
  });
}</script><iframe width="360" src="report"></iframe>`
	var report bytes.Buffer
	if err := WriteHTML(&report, sample()); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(map[string][]byte{"/": []byte(inspector), "/report": report.Bytes()}[r.URL.Path])
	}))
	defer server.Close()
	var seen struct {
		Text                         string
		Active, Overflow, Curves     int
		OffScreen, NameWidth, Scales int
	}
	if body := testenv.BodyInChromium(t, server.URL); json.Unmarshal([]byte(body), &seen) != nil {
		t.Fatalf("the browser showed %s", body)
	}
	if seen.Active > 0 || seen.Overflow > 0 || seen.Curves != 3 || !strings.Contains(seen.Text, "16.0 to 20.0") {
		t.Errorf("the browser saw %+v", seen)
	}
	if seen.OffScreen > 0 || seen.NameWidth < 250 || seen.Scales != 1 {
		t.Errorf("a verdict is off screen, a name is squeezed or the scales differ: %+v", seen)
	}
	for _, label := range []string{"gain in throughput", "time saved in this code", "gain\n95% interval"} {
		if strings.Count(seen.Text, label) != seen.Curves {
			t.Errorf("not every chart says %q:\n%s", label, seen.Text)
		}
	}
}
