package report

import (
	"context"
	"encoding/json"
	"flag"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testenv"
)

var keepPages = flag.String("pages", "", "a directory in which to keep the sample pages")

// inspector shows each report in a frame as narrow as a phone, and writes down what the browser made of it.
const inspector = `<script>onload = () => {
  const seen = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, root = page.documentElement;
    seen[frame.name] = {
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
	for name, document := range documents() {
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
	}
	if body := bodyInChromium(t, server.URL); json.Unmarshal([]byte(body), &seen) != nil {
		t.Fatalf("the browser showed %s", body)
	}
	curves := map[string]int{"run": 6, "hostile": 6, "sweep": 3, "comparison": 8}
	for name, wanted := range expected {
		page := seen[name]
		expect(t, name, page.Text, wanted...)
		if page.Active > 0 || page.Overflow > 0 || page.Curves != curves[name] {
			t.Errorf("%s: %d active elements, %d pixels too wide, %d curves", name, page.Active, page.Overflow, page.Curves)
		}
	}
}

func bodyInChromium(t *testing.T, url string) string {
	t.Helper()
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --dump-dom")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, testenv.Program(t, "chromium"), append(args, "--user-data-dir="+t.TempDir(), url)...).Output()
	body := regexp.MustCompile(`(?s)<body>(.*)</body>`).FindSubmatch(dom)
	if err != nil || body == nil {
		t.Fatalf("chromium: %v\n%s", err, dom)
	}
	return html.UnescapeString(string(body[1]))
}
