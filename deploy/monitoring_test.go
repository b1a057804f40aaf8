package deploy

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool := testenv.Program(t, "promtool")
	succeed(t, exec.Command(promtool, "check", "config", "compose/prometheus/prometheus.yaml"))
	succeed(t, exec.Command(promtool, "test", "rules", "testdata/alerts.yaml"))
	cases := testenv.ReadFile(t, "testdata/alerts.yaml")
	for _, alert := range find(t, `- alert: (\w+)`, testenv.ReadFile(t, "compose/prometheus/alerts.yaml")) {
		if !strings.Contains(cases, `alertname="`+alert+`"`) {
			t.Errorf("testdata/alerts.yaml never makes %s fire", alert)
		}
	}
}

func TestMonitoringTheStack(t *testing.T) {
	t.Parallel()
	promtool := testenv.Program(t, "promtool")
	s := startStack(t)
	// Some series begin with the first fault of their kind.
	s.send(s.address("gateway:8080"), "not a request\r\n\r\n")
	s.get(s.address("gateway:8080"), "/no-route")
	s.get(s.address("gateway:8080"), "/cached?status=403")
	s.send(s.address("gateway:8888"), "\x00\x00\x00\x01 is too short a frame")

	source := find(t, `url: http://(\S+)`, testenv.ReadFile(t, "compose/grafana/provisioning/datasources/prometheus.yaml"))[0]
	queries := append(dashboardQueries(t), `min(up) == 1`)
	queries = append(queries, find(t, `\b((?:fullbore|go|process)_\w+)`, testenv.ReadFile(t, "compose/prometheus/alerts.yaml"))...)
	queries = slices.DeleteFunc(queries, func(query string) bool { return query == certificateMetric })
	for deadline := time.Now().Add(time.Minute); len(queries) > 0; time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no data for:\n%s", strings.Join(queries, "\n"))
		}
		queries = slices.DeleteFunc(queries, func(query string) bool { return s.hasData(s.address(source), query) })
	}

	exported := map[string]string{}
	for _, admin := range []string{s.address("gateway:9901"), s.address("echo-frames:9901"), s.startWithTLS()} {
		scrape := s.get(admin, "/metrics")
		lint := exec.Command(promtool, "check", "metrics")
		lint.Stdin = strings.NewReader(scrape)
		succeed(t, lint)
		describe(scrape, exported)
	}
	compareWithManual(t, exported)
}

// certificateMetric needs TLS, which the stack does not use.
const certificateMetric = "fullbore_certificate_expiry_timestamp_seconds"

// startWithTLS runs a further gateway, and returns the address of its admin port.
func (s *stack) startWithTLS() string {
	site, admin := testenv.NewCertificate(s.t, "localhost"), testenv.FreeAddress(s.t)
	s.run("the gateway with TLS", fullbore(s.t, "serve", "--listen", "127.0.0.1:0", "--to", "http://"+s.address("gateway:8080"),
		"--tls-cert", site.CertFile, "--tls-key", site.KeyFile, "--admin", admin))
	testenv.Eventually(s.t, "the gateway with TLS listens", func() bool { return s.send(admin, "") })
	return admin
}

// dashboardQueries are those of every panel and variable, with the variables filled in.
func dashboardQueries(t *testing.T) (queries []string) {
	files, err := filepath.Glob("compose/grafana/dashboards/*.json")
	if err != nil || files == nil {
		t.Fatal("there are no dashboards", err)
	}
	fill := strings.NewReplacer("$job", ".+", "$instance", ".+", "$__rate_interval", "10s")
	for _, file := range files {
		var dashboard struct {
			Panels []struct {
				Title   string
				Targets []struct{ Expr string }
			}
		}
		testenv.Must(t, json.Unmarshal([]byte(testenv.ReadFile(t, file)), &dashboard))
		queries = append(queries, find(t, `label_values\((\w+)`, testenv.ReadFile(t, file))...)
		for _, panel := range dashboard.Panels {
			if panel.Targets == nil {
				t.Errorf("%s: panel %q asks nothing", file, panel.Title)
			}
			for _, target := range panel.Targets {
				queries = append(queries, fill.Replace(target.Expr))
			}
		}
	}
	return queries
}

func (s *stack) get(address, target string) string {
	reply, err := (&http.Client{Timeout: time.Minute}).Get("http://" + address + target)
	testenv.Must(s.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	testenv.Must(s.t, err)
	return string(body)
}

// hasData reports whether a query gives a number.
func (s *stack) hasData(prometheus, query string) bool {
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	if json.Unmarshal([]byte(s.get(prometheus, "/api/v1/query?query="+url.QueryEscape(query))), &answer) != nil {
		return false // it is still starting
	}
	if answer.Error != "" {
		s.t.Fatalf("%s: %s", query, answer.Error)
	}
	for _, series := range answer.Data.Result {
		if string(series.Value[1]) != `"NaN"` {
			return true
		}
	}
	return false
}

// describe notes each of fullbore's metrics in a scrape as the start of its row in the manual.
func describe(scrape string, rows map[string]string) {
	for _, family := range regexp.MustCompile(`(?m)^# TYPE (fullbore_\w+) (\w+)\n(.*)`).FindAllStringSubmatch(scrape, -1) {
		var labels []string
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(family[3], -1) {
			if label[1] != "le" {
				labels = append(labels, "`"+label[1]+"`")
			}
		}
		rows[family[1]] = strings.Join(strings.Fields("| `"+family[1]+"` | "+family[2]+" | "+strings.Join(labels, ", ")+" |"), " ")
	}
}

func compareWithManual(t *testing.T, exported map[string]string) {
	manual := testenv.ReadFile(t, "../docs/metrics.md")
	for _, name := range slices.Sorted(maps.Keys(exported)) {
		if !strings.Contains(manual, exported[name]) {
			t.Errorf("docs/metrics.md lacks the row %s", exported[name])
		}
	}
	for _, name := range find(t, "^\\| `(fullbore_\\w+)`", manual) {
		if exported[name] == "" {
			t.Errorf("docs/metrics.md lists %s, which the stack does not export", name)
		}
	}
}
