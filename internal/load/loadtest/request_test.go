package loadtest_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A ledger counts requests by what a test reads from them.
type ledger struct {
	mutex  sync.Mutex
	counts map[string]int
}

func (l *ledger) of(describe func(r *http.Request, body string) string) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		l.add(describe(r, string(body)))
	}
}

func (l *ledger) add(key string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.counts == nil {
		l.counts = map[string]int{}
	}
	l.counts[key]++
}

// want checks the counts, and starts them afresh.
func (l *ledger) want(t *testing.T, counts map[string]int) {
	t.Helper()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !maps.Equal(l.counts, counts) {
		t.Errorf("the server saw\n%#v, want\n%#v", l.counts, counts)
	}
	l.counts = nil
}

func TestHeaders(t *testing.T) {
	t.Parallel()
	var seen ledger
	s := serve(t, seen.of(func(r *http.Request, _ string) string {
		user, password, _ := r.BasicAuth()
		return fmt.Sprintln(r.Method, r.Host, r.Header["X-A"], r.Header["User-Agent"], user, password)
	}))
	file := testenv.TempFile(t, "headers.txt", "\ufeffX-A: 2\r\n\r\n# a note\r\nuser-agent: mine\r\n")
	for _, url := range []string{s.URL, s.h2c()} {
		run := load(t, 0, strings.Replace(url, "//", "//ann:hunter2@", 1), "-n", "5", "-X", "delete", "-H", "Host: a.test", "-H", "X-A: 1", "-H", "@"+file)
		seen.want(t, map[string]int{"DELETE a.test [1 2] [mine] ann hunter2\n": 5})
		if saved, _ := json.Marshal(run); strings.Contains(string(saved), "hunter2") {
			t.Errorf("the result holds the password")
		}
	}
}

func TestConnectionCloseOpensOneForEachRequest(t *testing.T) {
	t.Parallel()
	var seen ledger
	s := serve(t, seen.of(func(r *http.Request, _ string) string { return fmt.Sprint(r.Close) }))
	wantAll(t, load(t, 0, s.URL, "-n", "50", "-c", "2", "-H", "Connection: close"), &s.seen, 50)
	seen.want(t, map[string]int{"true": 50})
}

func TestTargetsKeepTheirWeightsOverSeveralServers(t *testing.T) {
	t.Parallel()
	var seen ledger
	describe := func(name string) http.HandlerFunc {
		return seen.of(func(r *http.Request, body string) string {
			return strings.Join([]string{name, r.Method, r.RequestURI, strings.Join(r.Header["X-A"], "+"), body}, " ")
		})
	}
	a, b := serve(t, describe("a")), serve(t, describe("b"))
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "order.json", `{"id":1}`)
	file := testenv.WriteFile(t, dir, "targets.txt", "/list?page=2 weight=6\n\nPUT "+b.URL+"/orders weight=3\nX-A: own\n@order.json\n"+
		`{"url": "`+b.h2c()+`/j", "body": {"k": true}}`)
	load(t, 0, a.URL+"/v1/", "--targets", file, "-n", "100", "-c", "3", "-H", "X-A: all")
	seen.want(t, map[string]int{"a GET /v1/list?page=2 all ": 60, `b PUT /orders own {"id":1}`: 30, `b POST /j all {"k": true}`: 10})
}

func TestValuesArriveAsTheyAreInTheFile(t *testing.T) {
	t.Parallel()
	var seen ledger
	s := serve(t, seen.of(func(r *http.Request, body string) string {
		var got struct {
			Name string
			Age  int
		}
		err := json.Unmarshal([]byte(body), &got)
		return fmt.Sprintln(r.URL.Query()["q"], r.Header.Get("X-Name"), got, err)
	}))
	file := testenv.TempFile(t, "people.csv", "full name,age\n\"a&b=c #\"\"d\"\"\\\",7\nZoë/é?,41\n")
	for _, url := range []string{s.URL, s.h2c()} {
		load(t, 0, url+"/?q={{full name}}", "--csv", file, "-n", "10", "-H", "X-Name: {{full name}}", "--body", `{"name": "{{full name}}", "age": {{age}}}`)
		seen.want(t, map[string]int{`[a&b=c #"d"\] a&b=c #"d"\ {a&b=c #"d"\ 7} <nil>` + "\n": 5, "[Zoë/é?] Zoë/é? {Zoë/é? 41} <nil>\n": 5})
	}
}

func TestExpectationsAndChecksDecideTheExitCode(t *testing.T) {
	t.Parallel()
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "0") {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, "item ", r.URL.Path, ".")
	})
	for _, c := range []struct {
		args      []string
		code      int
		succeeded uint64
	}{
		{nil, 0, 18},
		{[]string{"--check", "failed<5%"}, 1, 18},
		{[]string{"--check", "failed==0", "--expect-status", "2xx,404"}, 0, 20},
		{[]string{"--expect-status", "404"}, 0, 2},
		{[]string{"--expect-status", "201-204"}, 1, 0},
		{[]string{"--expect-body", "7."}, 0, 2},
	} {
		run := load(t, c.code, append(c.args, s.URL+"/{{counter}}", "-n", "20")...)
		if run.Succeeded != c.succeeded || run.Status["200"] != 18 || run.Status["404"] != 2 {
			t.Errorf("%q: %d succeeded, with statuses %v", c.args, run.Succeeded, run.Status)
		}
	}
}

func TestWrongInputSendsNothing(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	for _, c := range [][]string{
		{"-t", "4", "-c sets the connections"},
		{"-q", "10", "-R"},
		{"-z", "10s", "-d"},
		{"-m", "POST", "-X"},
		{"-d", `{"a":1}`, "--body"},
		{"--conections", "4", "--connections"},
		{"-m", "4", "h2c://"},
		{"--http2", "h2c://"},
		{"--body", "@" + testenv.TempFile(t, "body.json", "{}"), "--body-file"},
		{"--csv", testenv.TempFile(t, "unused.csv", "id\n1\n"), "no request uses it"},
		{"-c", "0", "-c must be"},
		{"-n", "0", "above 0"},
		{"-R", "NaN", "above 0"},
		{"--ramp", "1s", "needs -R"},
		{"--find-max", "--check"},
		{"--check", "p99<50", "p99<50"},
		{"--shard", "3/3", "counts from 0"},
		{"--start-at", "noon", "Unix seconds"},
		{"--expect-status", "ok", "gRPC status"},
		{"-H", "no colon", "Name: value"},
		{"-H", "X: a\r\nY: b", "line break"},
		{"-X", "GET /", "method"},
		{"--body", "{{countr}}", `did you mean "counter"`},
		{"--body-file", "missing.json", "missing.json"},
		{"--cacert", "missing.pem", "missing.pem"},
		{"-o", filepath.Join(t.TempDir(), "missing", "run.json"), "run.json"},
		{"--targets", testenv.TempFile(t, "t.txt", "/a\nGET ftp://b.test/\n"), "t.txt:2: "},
		{"-H", "X: {{v}}", "--csv", testenv.TempFile(t, "v.csv", "v\na\n\"b\nc\"\n"), "v.csv:3: "},
	} {
		last := len(c) - 1
		if p := start(t, slices.Concat([]string{"load", s.URL}, c[:last])...).exits(2, c[last]); p.stdout.Len() > 0 {
			t.Errorf("%q printed %s", c, &p.stdout)
		}
	}
	for _, scheme := range []string{"h2c", "grpc", "https"} {
		url := strings.Replace(s.URL, "http", scheme, 1) + "/a.B/C"
		start(t, "load", url, "--http2", "-H", "Keep-Alive: timeout=5").exits(2, "HTTP/2 forbids it")
	}
	if s.seen.Load() != 0 {
		t.Errorf("the server saw %d requests", s.seen.Load())
	}
}

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	const hostile = "<script>alert(1)</script>\x1b[2J"
	address := serveRaw(t, func(c net.Conn) {
		_, _ = c.Read(make([]byte, 4096))
		_, _ = io.WriteString(c, hostile+"\r\n\r\n")
	})
	page := testenv.TempFile(t, "run.html", "")
	p := start(t, "load", address+"/"+hostile, "-n", "2", "-o", page).exits(1)
	html, _ := os.ReadFile(page)
	if shown := p.stdout.String() + p.stderr.String(); strings.Contains(shown, "\x1b") || !strings.Contains(shown, "<script>") {
		t.Errorf("the terminal got %q", shown)
	}
	if strings.Contains(string(html), "<script>") || !strings.Contains(string(html), "&lt;script&gt;") {
		t.Errorf("the page does not hold the URL as text")
	}
}
