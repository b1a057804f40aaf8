package diagnoseview

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// reader uses a report in a frame as narrow as a phone, and writes down what each step showed.
const reader = `<body><iframe width="360" height="560" src="sample"></iframe><iframe width="360" src="hostile"></iframe>
<iframe width="320" height="560" src="blind"></iframe>
<script>onload = () => {
  const [page, hostile, blind] = [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument);
  const graph = page.querySelector(".frames"), search = page.querySelector("input");
  const boxes = () => [...graph.children];
  const width = box => Math.round(100 * box.getBoundingClientRect().width / graph.getBoundingClientRect().width);
  const view = () => boxes().map(box => box.textContent + " " + width(box) + (box.matches(".match") ? "*" : "")).sort().join(", ");
  const press = (...keys) => keys.forEach(key => graph.dispatchEvent(new KeyboardEvent("keydown", {key})));
  const text = selector => page.querySelector(selector).innerText;
  const seen = {text: page.body.textContent, hostileText: hostile.body.innerText, tabs: text(".tabs").split(/\s+/).join(), start: view()};

  boxes().find(box => box.textContent === "main.reply").click();
  Object.assign(seen, {zoomed: view(), detail: text(".detail")});
  page.querySelector(".reset").click();
  seen.reset = view();
  press("ArrowDown", "ArrowDown", "ArrowRight", "Enter");
  seen.keys = view();
  press("Escape");
  search.value = "MAIN.";
  search.dispatchEvent(new Event("input"));
  seen.found = text("output");
  page.querySelector("[data-flame]").onclick();
  Object.assign(seen, {linked: view(), linkFound: text("output")});

  hostile.querySelector("[data-flame]").onclick();
  seen.hostileFound = hostile.querySelector("output").innerText;
  seen.active = "" + hostile.body.querySelectorAll("script, img, [onerror], [src], [href]:not([href='#flames'])").length;
  seen.overflow = [page, hostile].map(p => p.documentElement.scrollWidth - p.documentElement.clientWidth).join();
  const inView = element => element.getBoundingClientRect().right <= element.ownerDocument.documentElement.clientWidth;
  seen.verdicts = [page, blind].map(p => p.querySelector(".verdict")).map(v => v.className + " " + (v.offsetTop + v.offsetHeight < 560)).join();
  seen.offScreen = [...page.querySelectorAll("td, .value")].filter(cell => !inView(cell)).map(cell => cell.innerText).join();
  seen.broken = [...page.querySelectorAll("td")].filter(cell => {
    const text = page.createRange();
    text.selectNodeContents(cell);
    return !cell.innerText.includes(" ") && text.getClientRects().length > 1;
  }).map(cell => cell.innerText).join();
  seen.curves = "" + [...page.querySelectorAll("path.line")].filter(path => path.getBoundingClientRect().width > 150).length;
  document.body.textContent = JSON.stringify(seen);
}</script>`

func TestReportInABrowser(t *testing.T) {
	pages := map[string]string{"/": reader, "/sample": written(t, sample("").WriteHTML), "/hostile": written(t, sample(hostile).WriteHTML)}
	pages["/blind"] = written(t, blind().WriteHTML)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, pages[r.URL.Path])
	}))
	defer server.Close()
	var seen map[string]string
	if body := testenv.BodyInChromium(t, server.URL); json.Unmarshal([]byte(body), &seen) != nil {
		t.Fatalf("the browser showed %s", body)
	}

	const all = "all 100, decode 20, gcBgMarkWorker 30, main.reply 50, main.serve 70, mallocgc 20, net.(*conn).Write 50"
	for step, want := range map[string]string{
		"tabs": "CPU,Allocation", "start": all, "reset": all,
		"zoomed": "all 100, main.reply 100, main.serve 100, net.(*conn).Write 100", "detail": "main.reply · 5 s · 50%",
		"keys":   "all 100, main.decode 100, main.serve 100, runtime.mallocgc 100",
		"found":  "Found in 70%.",
		"linked": "all 100, main.decode 80*, main.reply 20, main.serve 100", "linkFound": "Found in 80%.", "hostileFound": "Found in 80%.",
		"active": "0", "overflow": "0,0", "curves": "5",
		"verdicts": "verdict caution true,verdict caution true", "offScreen": "", "broken": "",
	} {
		if seen[step] != want {
			t.Errorf("%s: got %q, want %q", step, seen[step], want)
		}
	}
	expectInOrder(t, seen["text"], "Limit: garbage collection", "Since before.json", "gone", "1. Allocation", "is returned",
		"80%12body := make([]byte, n)", "777 ms", "Accept-queue overflows17", "The mutex profile is off.")
	if n := strings.Count(seen["hostileText"], shown); n < 9 {
		t.Errorf("the hostile name shows as text only %d times in\n%s", n, seen["hostileText"])
	}
}
