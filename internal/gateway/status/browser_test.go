package status_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// watcher shows the page in a frame as narrow as a phone. It has the test take each step, and writes
// down the page once that shows the step's effect, without ever reloading it. A word is selected throughout.
const watcher = `<iframe width="360" src="/"></iframe><script>onload = async () => {
  const page = frames[0].document, seen = {};
  let violations = 0;
  page.addEventListener("securitypolicyviolation", () => violations++);
  frames[0].getSelection().selectAllChildren(page.querySelector("td small"));
  for (const [step, sign] of [["start", "Serving"], ["fail", "100%"], ["sicken", "Upstreams down"], ["reload", "Reload failed"], ["drain", "Draining"], ["stop", "Unreachable"]]) {
    await fetch("/step/" + step);
    for (let i = 0; i < 100 && !page.body.innerText.includes(sign); i++) await new Promise(done => setTimeout(done, 100));
    const root = page.documentElement;
    seen[step] = {
      Text: page.body.innerText, Overflow: root.scrollWidth - root.clientWidth, Violations: violations,
      Selected: frames[0].getSelection().toString(),
      Active: page.body.querySelectorAll("script, img, [src], [href]:not([href^='?'])").length,
      Styled: frames[0].getComputedStyle(page.body).maxWidth != "none",
    };
  }
  document.body.textContent = JSON.stringify(seen);
}</script>`

func TestStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	const hostile = `<img src=x onerror=alert(1)></td><script>`
	s := gt.New(t)
	failing := s.Backend(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	var sick atomic.Bool
	well := s.Backend(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/fail" || sick.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	g := s.Start(`shutdown: {delay: 10m}
		upstreams: {%q: {servers: [{url: %q, weight: 7}, %q], health: {path: /healthz, interval: 100ms, timeout: 10s}}}
		routes: {name: %[1]q, upstream: %[1]q}`, hostile, well.URL, failing.URL)
	g.AwaitMetric(1, "upstream_servers", "state=unhealthy")
	testenv.Eventually(t, "a server is up", func() bool { return strings.Contains(g.Admin("/").Body, ">up<") })
	policy := g.Admin("/").WantStatus(http.StatusOK).Header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}

	var seen map[string]struct {
		Text, Selected               string
		Overflow, Violations, Active int
		Styled                       bool
	}
	body := testenv.BodyInChromium(t, stage(t, g, watcher, &sick).URL+"/watcher", "--virtual-time-budget=60000")
	if json.Unmarshal([]byte(body), &seen) != nil {
		t.Fatalf("the browser showed %s", body)
	}
	for step, wanted := range map[string][]string{
		"start":  {"Serving", "Servers out: 1", well.Address + "\n" + hostile + "\nup\n7\n0", "unhealthy", "418", "main"},
		"fail":   {"Failed\n100%", "Routes"},
		"sicken": {"Upstreams down: 1", "status 500"},
		"reload": {"The last reload failed", "<img src=x> is no key"},
		"drain":  {"Draining", "shutting down"},
		"stop":   {"Unreachable", "cannot be reached", well.Address},
	} {
		page := seen[step]
		for _, text := range wanted {
			if !strings.Contains(page.Text, text) {
				t.Errorf("after %s the page lacks %q:\n%s", step, text, page.Text)
			}
		}
		page.Text = ""
		if page.Selected != hostile || page.Overflow > 0 || page.Violations > 0 || page.Active > 0 || !page.Styled {
			t.Errorf("after %s: %+v", step, page)
		}
	}
}

// seeker does what a new user would, on a phone: it searches, and follows links from a route to its slow server.
const seeker = `<iframe width="360" src="/"></iframe><script>onload = async () => {
  const frame = document.querySelector("iframe"), seen = [];
  const find = selector => frame.contentDocument.querySelector(selector);
  const note = () => seen.push({
    Text: find("body").innerText, Overflow: find("html").scrollWidth - find("html").clientWidth,
    Injected: frame.contentDocument.body.querySelectorAll("script, img").length,
    Bar: find(".breakdown .longest rect.upstream")?.getBoundingClientRect().width ?? 0,
  });
  const go = action => new Promise(loaded => { frame.onload = loaded; action(); }).then(note);
  note();
  await go(() => { find("input").value = "/shop"; find("form").requestSubmit(); });
  await go(() => find("td a").click());
  await go(() => find(".findings a").click());
  await go(() => find("nav a").click());
  document.body.textContent = JSON.stringify(seen);
}</script>`

func TestLinksLeadToTheSlowServer(t *testing.T) {
	t.Parallel()
	const hostile = `<img/src=x/onerror=alert(1)>`
	s := gt.New(t)
	s.Client = gt.H1TLS
	slow := s.Backend(func(http.ResponseWriter, *http.Request) { time.Sleep(400 * time.Millisecond) })
	var routes strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&routes, "\n- {match: {path: /other/%d}, respond: {status: 204}}", i)
	}
	g := s.Start(`upstreams: {app: {servers: [%q, %q, %q], balance: round_robin}}
		routes:
		- {name: "a&b=<c>", match: {path_prefix: /shop}, upstream: app}%s`, s.Backend(gt.Say("a")).URL, slow.URL, s.Backend(gt.Say("c")).URL, &routes)
	var replies []func() gt.Reply
	for range 15 {
		request := g.Request("GET", "/shop?token=secret", nil)
		request.URL.Opaque = "/shop/" + hostile
		request.Header.Set("X-Request-Id", hostile)
		replies = append(replies, g.Go(request))
		g.Get("/other/7").WantStatus(http.StatusNoContent)
	}
	for _, reply := range replies {
		reply().WantStatus(http.StatusOK)
	}

	var seen []struct {
		Text               string
		Overflow, Injected int
		Bar                float64
	}
	body := testenv.BodyInChromium(t, stage(t, g, seeker, nil).URL+"/watcher", "--virtual-time-budget=60000")
	if json.Unmarshal([]byte(body), &seen) != nil {
		t.Fatalf("the browser showed %s", body)
	}
	finding := "Server " + slow.Address + " of upstream app is slow"
	for i, wanted := range [][]string{
		{finding, "5,001 routes", "Certificates", "cert"},
		{"1 of 5,001 match"},
		{"Route a&b=<c>", finding, "extra time is in phase upstream"},
		{"Server " + slow.Address + "\n", "Slowest requests", "/shop/" + hostile, "request " + hostile},
		{finding, "Listeners"},
	} {
		page := seen[i]
		for _, text := range wanted {
			if !strings.Contains(page.Text, text) {
				t.Errorf("page %d lacks %q:\n%s", i, text, page.Text)
			}
		}
		if page.Overflow > 0 || page.Injected > 0 || strings.Contains(page.Text, "secret") {
			t.Errorf("page %d: %+v", i, page)
		}
	}
	if seen[3].Bar < 50 {
		t.Errorf("the bar of the slow phase is %v pixels wide", seen[3].Bar)
	}
}

// stage serves a script and its steps from the same origin as the status page.
func stage(t *testing.T, g *gt.Gateway, script string, sick *atomic.Bool) *httptest.Server {
	admin := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: g.AdminAddress().String()})
	admin.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	drain, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	mux := http.NewServeMux()
	mux.Handle("/{$}", admin)
	mux.HandleFunc("/watcher", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, script) })
	mux.HandleFunc("/step/{name}", func(_ http.ResponseWriter, r *http.Request) {
		switch r.PathValue("name") {
		case "fail":
			if reply, err := g.Client.Get(g.URL + "/fail"); err == nil {
				_ = reply.Body.Close()
			}
		case "sicken":
			sick.Store(true)
			g.AwaitMetric(2, "upstream_servers", "state=unhealthy")
		case "reload":
			_ = g.Reload(func() (*config.Config, error) { return nil, errors.New("<img src=x> is no key") })
		case "drain":
			go g.Shutdown(drain)
		case "stop":
			g.Close()
		}
		time.Sleep(600 * time.Millisecond) // the browser's clock is virtual, and the page's next reading is not
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}
