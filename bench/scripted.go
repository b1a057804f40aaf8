package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/httppool"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/load"
)

const goScenarioRole = "go-scenario"

var k6Successes = regexp.MustCompile(`passed (\d+)`)

// k6Script drops the bodies and the tags that k6 keeps by default, which is its cheapest way to run.
const k6Script = `import http from 'k6/http';
import {check} from 'k6';
export const options = {vus: %d, iterations: %d, discardResponseBodies: true, systemTags: []};
const params = {headers: %s};
export default function () { check(http.get(%q, params), {ok: r => r.status === 200}); }
export function handleSummary(data) { return {stdout: 'passed ' + data.metrics.checks.values.passes}; }
`

// playScenario takes a URL, headers in JSON, and load's flags.
func playScenario(args []string) error {
	var headers map[string]string
	if err := json.Unmarshal([]byte(args[1]), &headers); err != nil {
		return err
	}
	os.Args = append([]string{goScenarioRole}, args[2:]...)
	load.Main(load.Scenario{User: func(u *load.User) error {
		for u.Next() {
			_ = u.Step("get", func(ctx context.Context) error { return checkedGet(ctx, u, args[0], headers) })
		}
		return nil
	}})
	return nil
}

func checkedGet(ctx context.Context, u *load.User, url string, headers map[string]string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	reply, err := u.Client().Do(request) //nolint:bodyclose // DiscardBody closes it
	if err != nil {
		return err
	}
	u.Check("ok", reply.StatusCode == http.StatusOK)
	return httppool.DiscardBody(reply)
}

func loadingByScenario(r *rig) error {
	const requests = 30_000
	origin, err := r.startHTTPOrigin(false)
	if err != nil {
		return err
	}
	url, fields := "http://"+origin+smallTarget, map[string]string{}
	for _, header := range r.headers {
		name, value, _ := strings.Cut(header, ":")
		fields[name] = strings.TrimSpace(value)
	}
	headers, _ := json.Marshal(fields) // strings always encode
	ours := contender{
		name: "fullbore", core: r.cores.subject, done: exactly(requests, fullboreSuccesses),
		driver: r.role(goScenarioRole, url, string(headers), "--json", "-c", strconv.Itoa(r.connections), "-n", strconv.Itoa(requests)),
	}
	if _, err := findProgram("k6"); err != nil {
		alone, err := r.race([]contender{ours})
		if err == nil {
			r.note("CPU for a request, with no k6 on the PATH to compare", figure.Number(median(alone[0].costs))+" µs")
		}
		return err
	}
	script, err := r.write("k6.js", fmt.Appendf(nil, k6Script, r.connections, requests, headers, url))
	if err != nil {
		return err
	}
	return r.compare(2, ours, r.generator("k6", exactly(requests, k6Successes), "run", "--quiet", "--no-usage-report", "--address=", script))
}
