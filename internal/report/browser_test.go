package report

import (
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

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
	if body := testenv.BodyInChromium(t, server.URL); json.Unmarshal([]byte(body), &seen) != nil {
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
