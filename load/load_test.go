package load_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
	"github.com/fullbore-go/fullbore/load"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func each(iterate func(*load.User)) load.Scenario {
	return load.Scenario{User: func(u *load.User) error {
		for u.Next() {
			iterate(u)
		}
		return nil
	}}
}

func nothing(context.Context) error { return nil }

func mustRun(t *testing.T, target load.Target, options load.Options) *load.Result {
	t.Helper()
	result, err := load.Run(t.Context(), target, options)
	if err != nil {
		t.Fatalf("%v\n%v", err, result)
	}
	return result
}

func expect(t *testing.T, result *load.Result, succeeded uint64, errs map[string]uint64) {
	t.Helper()
	if result.Succeeded != succeeded || !maps.Equal(result.Errors, errs) {
		t.Errorf("want %d successes and the errors %v, got\n%v", succeeded, errs, result)
	}
}

func TestRunFailsWhereTheCommandWould(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	found := load.Request{URL: server.URL, ExpectStatus: []string{"404"}}
	start := func(user func(*load.User) error) load.Scenario { return load.Scenario{User: user} }
	for want, c := range map[string]struct {
		target load.Target
		check  string
	}{
		"the run missed requests>5 (5)": {found, "requests>5"},
		"only a scenario has steps":     {found, "a:p99<1s"},
		"needs a unit":                  {found, "p99<1"},
		"no request succeeded":          {load.Request{URL: server.URL}, "p99<1m"},
		"cannot connect":                {load.Request{URL: testenv.FreeAddress(t)}, "p99<1m"},
		"the target is nil":             {nil, "p99<1m"},
		"no User function":              {load.Scenario{}, "p99<1m"},
		"no such step ran":              {each(func(*load.User) {}), "a:b:p99<1m"},
		"before it called Next":         {start(func(*load.User) error { return nil }), "p99<1m"},
		"no user could start: no key":   {start(func(*load.User) error { return errors.New("no key") }), "p99<1m"},
		"load_test.go":                  {start(func(*load.User) error { panic("early") }), "p99<1m"},
		"did not reach Next within 1 s": {start(func(u *load.User) error { <-u.Context().Done(); return nil }), "p99<1m"},
	} {
		_, err := load.Run(t.Context(), c.target, load.Options{Requests: 5, Timeout: time.Second, Checks: []string{c.check}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestUsersKeepTheirOwnCookiesAndNumbersOverShards(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id := r.URL.Query().Get("id"); r.URL.Path == "/in" {
			http.SetCookie(w, &http.Cookie{Name: "id", Value: id})
		} else if cookie, err := r.Cookie("id"); err != nil || cookie.Value != id {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	var ids, iterations sync.Map
	var farewells atomic.Int32
	scenario := load.Scenario{User: func(u *load.User) error {
		visit := func(path string) bool {
			reply, err := u.Client().Get(server.URL + path + "?id=" + strconv.Itoa(u.ID()))
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
		}
		if _, taken := ids.LoadOrStore(u.ID(), true); taken || !visit("/in") {
			return errors.New("no log-in")
		}
		for u.Next() {
			_, taken := iterations.LoadOrStore(u.Iteration(), true)
			u.Check("own", !taken && visit("/"))
		}
		if visit("/out") {
			farewells.Add(1)
		}
		return nil
	}}
	for shard := range 2 {
		expect(t, mustRun(t, scenario, load.Options{Connections: 6, Requests: 100, Shard: shard, Shards: 2}), 50, nil)
	}
	if farewells.Load() != 6 {
		t.Errorf("%d of 6 users logged out", farewells.Load())
	}
}

func TestEachKindOfFailureCountsOnce(t *testing.T) {
	t.Parallel()
	scenario := load.Scenario{User: func(u *load.User) error {
		for u.Next() {
			kind := u.Iteration() % 6
			_ = u.Step("<work>", func(context.Context) error {
				u.Check("sound", kind != 1)
				switch kind {
				case 2:
					return errors.New("GET http://shop/?token=hunter2 failed")
				case 3:
					panic("boom")
				}
				return nil
			})
			switch kind {
			case 4:
				return errors.New("enough")
			case 5:
				runtime.Goexit()
			}
		}
		return nil
	}}
	result := mustRun(t, scenario, load.Options{Connections: 3, Requests: 60, Checks: []string{"<work>:failed==30"}})
	expect(t, result, 10, map[string]uint64{"check: sound": 10, "step: <work>": 10, "panic": 10, "error": 20})

	views := []string{result.String()}
	for _, name := range []string{"run.json", "run.html"} {
		path := filepath.Join(t.TempDir(), name)
		err := result.Save(path)
		saved, _ := os.ReadFile(path)
		views = append(views, string(saved))
		if err != nil {
			t.Fatal(err)
		}
	}
	for i, view := range views {
		step := []string{"<work>", `"steps":[{"name":"<work>"`, "&lt;work&gt;"}[i]
		if !strings.Contains(view, step) || !strings.Contains(view, "boom") || !strings.Contains(view, "load_test.go:") || strings.Contains(view, "hunter2") {
			t.Errorf("want the step, the panic and its stack, and no secret, in\n%s", view)
		}
	}
}

func TestThinkingIsNeitherLatencyNorTimeout(t *testing.T) {
	t.Parallel()
	const think = 1500 * time.Millisecond
	result := mustRun(t, each(func(u *load.User) {
		_ = u.Step("form", func(context.Context) error { u.Think(think); return nil })
	}), load.Options{Requests: 4, Timeout: time.Second})
	expect(t, result, 4, nil)
	if result.Duration < think || result.Latency.Max > think/2 || result.Steps["form"].Latency.Max > think/2 {
		t.Errorf("got\n%v", result)
	}
}

func TestEndlessThinkingCannotOutlastTheRun(t *testing.T) {
	t.Parallel()
	result, _ := load.Run(t.Context(), each(func(u *load.User) { u.Think(time.Hour) }),
		load.Options{Connections: 2, Duration: 500 * time.Millisecond, Timeout: 500 * time.Millisecond})
	if result.Requests != 0 || !strings.Contains(fmt.Sprint(result.Warnings), "2 requests were in flight") {
		t.Errorf("got\n%v", result)
	}
}

func TestAStallCountsForEveryIterationItHeldUp(t *testing.T) {
	t.Parallel()
	result := mustRun(t, each(func(u *load.User) {
		_ = u.Step("work", func(context.Context) error {
			if u.Iteration() == 0 {
				time.Sleep(400 * time.Millisecond)
			}
			return nil
		})
	}), load.Options{Connections: 1, Rate: 100, Requests: 20})
	if least := 200 * time.Millisecond; result.Latency.Min < least || result.Steps["work"].Latency.Min < least {
		t.Errorf("got\n%v", result)
	}
}

func TestAStuckUserIsReplaced(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	result := mustRun(t, each(func(u *load.User) {
		_ = u.Step("before", nothing)
		_ = u.Step("wait", func(ctx context.Context) error {
			switch u.Iteration() {
			case 1:
				<-ctx.Done()
			case 3, 5:
				<-release
			}
			return ctx.Err()
		})
	}), load.Options{Connections: 1, Requests: 6, Timeout: time.Second})
	expect(t, result, 3, map[string]uint64{"timeout": 3})
	if wait := result.Steps["wait"]; wait.Requests != 6 || wait.Failed != 3 || result.Steps["before"].Succeeded != 6 ||
		strings.Count(fmt.Sprint(result.Warnings), "left behind") != 1 {
		t.Errorf("got\n%v", result)
	}
}

func TestStepsAreBoundedAndMayRunTogether(t *testing.T) {
	t.Parallel()
	result := mustRun(t, each(func(u *load.User) {
		var all sync.WaitGroup
		for i := range 300 {
			all.Go(func() { _ = u.Step("item "+strconv.Itoa(i), nothing) })
		}
		all.Wait()
	}), load.Options{Requests: 10})
	var total uint64
	for _, step := range result.Steps {
		total += step.Requests
	}
	if len(result.Steps) != 101 || total != 3000 || len(result.Warnings) != 1 {
		t.Errorf("%d steps count %d, with the warnings %q", len(result.Steps), total, result.Warnings)
	}
}

func TestWarmupStepsAreLeftOut(t *testing.T) {
	t.Parallel()
	result := mustRun(t, each(func(u *load.User) { _ = u.Step("work", nothing) }),
		load.Options{Rate: 200, Warmup: 100 * time.Millisecond, Requests: 10})
	if result.Steps["work"].Requests != 10 {
		t.Errorf("got\n%v", result)
	}
}

func TestCancellingGivesAPartialResult(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := load.Run(ctx, each(func(u *load.User) {
		if u.Iteration() == 5 {
			cancel()
			<-u.Context().Done()
		}
	}), load.Options{Connections: 1, Duration: time.Hour})
	expect(t, result, 5, nil)
	if err != nil || !result.Partial {
		t.Errorf("%v, with\n%v", err, result)
	}
}

func TestFindMaxGivesTheRunAtTheHighestRateThatKeptTheChecks(t *testing.T) {
	t.Parallel()
	// A count does not depend on the machine's speed: 100/s gives 20 iterations, and any higher rate more.
	options := load.Options{FindMax: true, Duration: 200 * time.Millisecond, Checks: []string{"work:requests<=20"}}
	result := mustRun(t, each(func(u *load.User) { _ = u.Step("work", nothing) }), options)
	if n := result.Steps["work"].Requests; n == 0 || n > 20 || result.Partial || !result.Checks[0].Passed || !strings.Contains(result.String(), "highest rate") {
		t.Errorf("got %+v\n%v", result.Figures, result)
	}
}

func TestACancelledSearchIsPartial(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, _ := load.Run(ctx, each(func(u *load.User) {
		if u.Iteration() >= 20 { // in the second try
			cancel()
		}
	}), load.Options{FindMax: true, Duration: 200 * time.Millisecond, Checks: []string{"failed==0"}})
	if !result.Partial {
		t.Errorf("got\n%v", result)
	}
}

func TestARunThatIsCancelledAtOnceSaysSo(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := load.Run(ctx, each(func(*load.User) {}), load.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAFailureInSettingUpIsNotLost(t *testing.T) {
	t.Parallel()
	result := mustRun(t, load.Scenario{User: func(u *load.User) error {
		u.Check("logged in", false)
		u.Next()
		return nil
	}}, load.Options{Connections: 1, Requests: 3})
	// The first user sets up before the clock starts, and the others within an iteration.
	expect(t, result, 1, map[string]uint64{"check: logged in": 2})
	if !strings.Contains(fmt.Sprint(result.Warnings), "check: logged in") {
		t.Errorf("got\n%v", result)
	}
}

// A clone of a transport offers HTTP/2 if the original does, and decides afresh whether to speak it.
func TestAUsersTransportSpeaksWhatTheScenariosDoes(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	scenario := each(func(u *load.User) {
		reply, err := u.Client().Get(server.URL)
		u.Check("HTTP/2", err == nil && reply.Body.Close() == nil && reply.ProtoMajor == 2)
	})
	scenario.Transport = &http.Transport{MaxIdleConns: 4}
	scenario.Transport.CloseIdleConnections() // any use gives it a TLS configuration
	scenario.Transport.TLSClientConfig.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	expect(t, mustRun(t, scenario, load.Options{Requests: 3}), 3, nil)
}
