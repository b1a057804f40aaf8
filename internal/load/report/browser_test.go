package report

import (
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var keepPages = flag.String("pages", "", "a directory in which to keep the sample pages")

// inspector shows each report in a frame as narrow as a phone, and writes down what the browser made of it.
const inspector = `<script>onload = () => {
  const seen = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, root = page.documentElement;
    const all = selector => [...page.querySelectorAll(selector)], verdict = page.querySelector(".verdict");
    const outside = element => element.getBoundingClientRect().right > root.clientWidth || element.getBoundingClientRect().left < 0;
    seen[frame.name] = {
      Verdict: verdict?.innerText, Tone: verdict?.classList[1], VerdictEnds: verdict?.getBoundingClientRect().bottom,
      Red: all(".bad").length,
      OffScreen: all("td, .tiles dd, .chart > svg > text").filter(outside).map(element => element.textContent),
      Untitled: all("figure.chart").filter(chart => chart.querySelectorAll(".axis-title").length < (chart.matches(".intervals") ? 1 : 2)).length,
      Ticks: Object.fromEntries(all("figure.chart > svg").map(svg => [svg.getAttribute("aria-label"),
        {X: [...svg.querySelectorAll("text.x")].map(text => text.textContent), Y: [...svg.querySelectorAll("text.y")].map(text => text.textContent)}])),
      Text: page.body.innerText,
      Active: page.querySelectorAll("script, img, iframe, [src], [href]:not([href='data:,'])").length,
      Overflow: root.scrollWidth - root.clientWidth,
      Curves: [...page.querySelectorAll("path.line")].filter(path => path.getBoundingClientRect().width > 150).length,
    };
  }
  document.body.textContent = JSON.stringify(seen);
}</script>`

func TestPagesInABrowser(t *testing.T) {
	directory, index := *keepPages, inspector
	if directory == "" {
		directory = t.TempDir()
	}
	all, judged := documents(), judgedSamples(t)
	for name, sample := range judged {
		all[name] = sample.document
	}
	for name, document := range all {
		if err := Save(filepath.Join(directory, name+".html"), document); err != nil {
			t.Fatal(err)
		}
		index += `<iframe width="360" name="` + name + `" src="` + name + `.html"></iframe>`
	}
	if err := os.WriteFile(filepath.Join(directory, "index.html"), []byte(index), 0o600); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(directory)))
	defer server.Close()
	var seen map[string]struct {
		Text                     string
		Active, Overflow, Curves int
		Verdict                  string
		Tone                     page.Tone
		VerdictEnds              float64
		Red, Untitled            int
		OffScreen                []string
		Ticks                    map[string]struct{ X, Y []string }
	}
	if body := testenv.BodyInChromium(t, server.URL); json.Unmarshal([]byte(body), &seen) != nil {
		t.Fatalf("the browser showed %s", body)
	}
	for name, shown := range seen {
		if shown.Active > 0 || shown.Overflow > 0 || shown.Untitled > 0 || len(shown.OffScreen) > 0 {
			t.Errorf("%s: %d active elements, %d pixels too wide, %d charts without titles, and off screen %q",
				name, shown.Active, shown.Overflow, shown.Untitled, shown.OffScreen)
		}
	}
	curves := map[string]int{"run": 6, "hostile": 6, "sweep": 3, "comparison": 8}
	for name, wanted := range expected {
		expect(t, name, seen[name].Text, wanted...)
		if seen[name].Curves != curves[name] {
			t.Errorf("%s: %d curves", name, seen[name].Curves)
		}
	}
	const phoneHeight = 560
	for name, sample := range judged {
		if shown := seen[name]; shown.Tone != sample.tone || !strings.Contains(shown.Verdict, sample.says) || shown.VerdictEnds > phoneHeight {
			t.Errorf("%s: the verdict %q is %q, and ends at %v", name, shown.Verdict, shown.Tone, shown.VerdictEnds)
		}
	}
	if red := seen["search"].Red; red > 0 {
		t.Errorf("a search that succeeded has %d things in red", red)
	}
	expect(t, "half-failed", seen["half-failed"].Text, "https://shop.example.com/v1/orders", "https://canary.example.com/v1/orders", "500 × 299")
	if ticks := seen["slow"].Ticks["Rate over time"].Y; !slices.Contains([]string{"100", "150"}, ticks[len(ticks)-1]) {
		t.Errorf("a steady 100/s is drawn on the scale %q", ticks)
	}
	ticks := seen["hundredfold"].Ticks
	if changes := ticks["Changes with their 95% intervals"].X; strings.Join(changes, " ") != "÷10 0% ×10 ×100 ×1k" {
		t.Errorf("a hundredfold change is drawn on the scale %q", changes)
	}
	ticks = seen["comparison"].Ticks
	if p50, p99 := ticks["p50 over time"].Y, ticks["p99 over time"].Y; len(p50) == 0 || !slices.Equal(p50, p99) {
		t.Errorf("charts side by side have the scales %q and %q", p50, p99)
	}
}
