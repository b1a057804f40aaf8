package capture

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/pprof"
	"os"
	"runtime"
	runtimepprof "runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// service is this process's pprof, beside a page that answers any other path.
func service() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>hello") })
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func noted(e *evidence.Evidence, about, text string) bool {
	return slices.ContainsFunc(e.Notes, func(n evidence.Note) bool { return n.About == about && strings.Contains(n.Text+n.Fix, text) })
}

func TestARunUnderLoad(t *testing.T) {
	server := serve(t, service())
	options := Options{Address: server.URL, Duration: 2 * time.Second, Progress: io.Discard}
	options.Load = &Load{URL: server.URL, Options: loadtest.Options{Load: loadtest.Load{Rate: 200, Connections: []int{4}}}}
	if runtime.GOOS == "linux" {
		options.PID = os.Getpid()
	}
	e, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	if e.Partial || e.Load.Partial || len(e.Heaps) != 3 || len(e.Goroutines) != 3 || len(e.Dumps) != 2 || len(e.MemStats) != 2 || e.Allocs.Cumulative {
		t.Fatalf("got %+v", e)
	}
	if w := e.CPU.Window; w.Requests <= 0 || w.Requests >= float64(e.Load.Requests) || e.Trace.Window.Start.Before(w.Start.Add(w.Duration)) {
		t.Errorf("the CPU profile covers %+v and the trace %+v, of %d requests", w, e.Trace.Window, e.Load.Requests)
	}
	if e.MemStats[0].NumForcedGC != e.MemStats[1].NumForcedGC || !noted(e, "mutex profile", "SetMutexProfileFraction") {
		t.Errorf("%d, then %d forced cycles; %v", e.MemStats[0].NumForcedGC, e.MemStats[1].NumForcedGC, e.Notes)
	}
	if options.PID != 0 && (e.Host.Window.Requests <= 0 || e.GoVersion != runtime.Version()) {
		t.Errorf("%s on %+v", e.GoVersion, e.Host)
	}
}

func TestRequestsOfAWindow(t *testing.T) {
	start := time.Now()
	run := &result.Run{Start: start, DurationSeconds: 2.5}
	run.Timeline = result.Timeline{IntervalSeconds: 1, Intervals: []result.Interval{{Requests: 100}, {Requests: 40}, {Requests: 7}}}
	if got := requestsIn(run, evidence.Window{Start: start.Add(750 * time.Millisecond), Duration: time.Minute}); got != 25+40+7 {
		t.Errorf("got %v", got)
	}
}

func TestAddressesAsPeopleGiveThem(t *testing.T) {
	mux := service()
	mux.Handle("/admin/", http.StripPrefix("/admin", service()))
	mux.Handle("/prof/goroutine", pprof.Handler("goroutine"))
	address := strings.TrimPrefix(serve(t, mux).URL, "http://")
	for given, want := range map[string]string{
		"": "/debug/pprof", "/": "/debug/pprof", "/debug/pprof/": "/debug/pprof", "/debug/pprof/profile?seconds=30": "/debug/pprof",
		"/users/1": "/debug/pprof", "/admin": "/admin/debug/pprof", "/admin/debug/pprof/heap": "/admin/debug/pprof", "/prof/": "/prof", "/prof/heap": "/prof",
	} {
		server, err := newPprofServer(address+given, nil, nil)
		if err == nil {
			err = server.find(t.Context())
		}
		if err != nil || server.folder != want {
			t.Errorf("%q: %v, %v", given, server, err)
		}
	}
}

func TestAnAddressThatGivesNoProfile(t *testing.T) {
	guarded := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" && r.Header.Get("Token") != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		service().ServeHTTP(w, r)
	}))
	guarded.StartTLS()
	defer guarded.Close()
	trusting := guarded.Client().Transport.(*http.Transport).TLSClientConfig
	for _, c := range []struct {
		address string
		tls     *tls.Config
		header  http.Header
		want    string
	}{
		{address: testenv.FreeAddress(t), want: howToAddPprof},
		{address: serve(t, http.NotFoundHandler()).URL, want: howToAddPprof},
		{address: serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).URL, want: howToAddPprof},
		{address: guarded.URL, want: "--cacert"},
		{address: strings.Replace(guarded.URL, "//", "//me:wrongsecret@", 1) + "?key=secret", tls: trusting, want: "--pprof-header"},
		{address: strings.Replace(guarded.URL, "//", "//me:secret@", 1), tls: trusting},
		{address: guarded.URL, tls: trusting, header: http.Header{"Token": {"secret"}}},
	} {
		server, _ := newPprofServer(c.address, c.tls, c.header)
		err := withAdvice(server.find(t.Context()))
		if text := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(text, c.want) || strings.Contains(text, "secret") {
			t.Errorf("%s: %v", c.address, err)
		}
	}
}

func TestWhatIsMissingIsNoted(t *testing.T) {
	if err := runtimepprof.StartCPUProfile(io.Discard); err != nil {
		t.Skip("this test binary is being profiled")
	}
	defer runtimepprof.StopCPUProfile()
	mux := service()
	mux.HandleFunc("GET /debug/pprof/trace", http.NotFound)
	e, err := Run(t.Context(), Options{Address: serve(t, mux).URL, Duration: time.Second, Progress: io.Discard})
	if err != nil || e.CPU != nil || e.Allocs == nil || !noted(e, "CPU profile", "one at a time") || !noted(e, "execution trace", "pprof.Trace") {
		t.Errorf("%v with %+v", err, e)
	}
}

// secondSlice runs a long capture of a server that, like Go's before 1.23, refuses a profile longer than its
// WriteTimeout. It calls then when the second slice is asked for.
func secondSlice(ctx context.Context, t *testing.T, then func(*httptest.Server)) (*evidence.Evidence, error) {
	var server *httptest.Server
	var taken atomic.Int32
	mux := service()
	mux.HandleFunc("GET /debug/pprof/profile", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("seconds") != "1":
			http.Error(w, "profile duration exceeds server's WriteTimeout", http.StatusBadRequest)
		case taken.Add(1) == 1:
			pprof.Profile(w, r)
		default:
			then(server)
			<-r.Context().Done()
		}
	})
	server = serve(t, mux)
	return Run(ctx, Options{Address: server.URL, Duration: time.Hour, Progress: io.Discard})
}

func TestInterruptKeepsWhatWasMeasured(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	e, err := secondSlice(ctx, t, func(*httptest.Server) { interrupt() })
	if err != nil || !e.Partial || e.CPU == nil || e.Allocs == nil || noted(e, "CPU profile", "") {
		t.Errorf("%v with %+v", err, e)
	}
}

func TestAServiceThatDiesIsStillReported(t *testing.T) {
	e, err := secondSlice(t.Context(), t, func(server *httptest.Server) {
		_ = server.Listener.Close()
		server.CloseClientConnections()
	})
	if err == nil || !strings.Contains(err.Error(), "stopped answering") || !e.Partial || e.CPU == nil {
		t.Errorf("%v with %+v", err, e)
	}
}

func TestALoadThatCannotConnectEndsTheRun(t *testing.T) {
	load := &Load{URL: "http://" + testenv.FreeAddress(t)}
	_, err := Run(t.Context(), Options{Address: serve(t, service()).URL, Duration: time.Hour, Load: load, Progress: io.Discard})
	if err == nil || !strings.HasPrefix(err.Error(), "--load: ") {
		t.Errorf("got %v", err)
	}
}
