package diagnose

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// The tests of this file run other people's code, and judge what the runtime says of it.

// read takes files as the command does.
func read(t *testing.T, contents ...string) *evidence.Evidence {
	t.Helper()
	var paths []string
	for _, content := range contents {
		paths = append(paths, testenv.TempFile(t, "evidence", content))
	}
	e, err := evidence.Read(t.Context(), paths, nil)
	testenv.Must(t, err)
	return e
}

func ownProfile(name string, debug int) string {
	var data strings.Builder
	_ = pprof.Lookup(name).WriteTo(&data, debug)
	return data.String()
}

func traceOf(t *testing.T, work func()) string {
	var data bytes.Buffer
	if err := trace.Start(&data); err != nil {
		t.Skip("the test itself is being traced:", err)
	}
	work()
	trace.Stop()
	return data.String()
}

// together has some goroutines call a function some times each.
func together(goroutines, times int, call func()) {
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			for range times {
				call()
			}
		})
	}
	group.Wait()
}

func findingIn(d *Diagnosis, kind Kind, function string) (Finding, bool) {
	i := slices.IndexFunc(d.Findings, func(f Finding) bool { return f.Kind == kind && strings.Contains(f.Function, function) })
	if i < 0 {
		return Finding{}, false
	}
	return d.Findings[i], true
}

// A slowHealth spends each call in pause.
type slowHealth struct {
	grpc_health_v1.UnimplementedHealthServer
	pause func()
}

func (h slowHealth) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	h.pause()
	return &grpc_health_v1.HealthCheckResponse{}, nil
}

func (h slowHealth) Watch(_ *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	h.pause()
	return stream.Send(&grpc_health_v1.HealthCheckResponse{})
}

func serveHealth(t *testing.T, pause func(), options ...grpc.ServerOption) grpc_health_v1.HealthClient {
	server, listener := grpc.NewServer(options...), testenv.Listen(t)
	grpc_health_v1.RegisterHealthServer(server, slowHealth{pause: pause})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return grpc_health_v1.NewHealthClient(conn)
}

func nap() { time.Sleep(50 * time.Millisecond) }

func TestAHandlerThatSleepsIsBlocked(t *testing.T) {
	check := func(client grpc_health_v1.HealthClient) func() {
		return func() { _, _ = client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}) }
	}
	streams := serveHealth(t, nap)
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { nap() }))
	web.EnableHTTP2 = true
	web.StartTLS()
	defer web.Close()
	for name, call := range map[string]func(){
		"gRPC":              check(serveHealth(t, nap)),
		"gRPC with workers": check(serveHealth(t, nap, grpc.NumStreamWorkers(32))),
		"a gRPC stream": func() {
			if stream, err := streams.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{}); err == nil {
				_, _ = stream.Recv()
			}
		},
		"HTTP/2": func() { fetch(web.Client(), web.URL) },
	} {
		call() // or else each caller dials, and the handshakes are a finding of their own
		var d *Diagnosis
		testenv.Eventually(t, "the machine lets the goroutines run", func() bool {
			d = Analyse(read(t, traceOf(t, func() { together(16, 6, call) })), Options{})
			return !d.analysis.isSaturated() && d.analysis.activeGoroutines() < 2
		})
		if _, found := findingIn(d, Blocked, ".nap"); !found || d.Limit != LimitWaiting {
			t.Errorf("%s: the limit is %s, with %+v", name, d.Limit, d.Findings)
		}
	}
}

func fetch(client *http.Client, url string) {
	if response, err := client.Get(url); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}

// A database spends each statement in pause.
type database struct{ pause func() }

func (d database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (database) Driver() driver.Driver                          { return nil }
func (database) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (database) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (database) Close() error                                   { return nil }

func (d database) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	d.pause()
	return driver.ResultNoRows, nil
}

func poolOfOne(t *testing.T, pause func()) *sql.DB {
	db := sql.OpenDB(database{pause})
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestABlockProfileRanksAPoolAboveALock(t *testing.T) {
	runtime.SetBlockProfileRate(1)
	defer runtime.SetBlockProfileRate(0)
	var lock sync.Mutex
	together(8, 1, func() {
		lock.Lock()
		defer lock.Unlock()
		time.Sleep(5 * time.Millisecond)
	})
	db := poolOfOne(t, func() { time.Sleep(2 * time.Millisecond) })
	together(200, 1, func() { _, _ = db.ExecContext(t.Context(), "") })
	for _, files := range [][]string{{ownProfile("block", 0)}, {ownProfile("block", 1)}, {ownProfile("block", 0), ownProfile("goroutine", 2)}} {
		d := Analyse(read(t, files...), Options{})
		if d.Limit != LimitWaiting || len(d.Findings) != 1 || d.Findings[0].Kind != Blocked || !strings.Contains(d.Findings[0].Advice, "SetMaxOpenConns") {
			t.Errorf("the limit is %s, with %+v", d.Limit, d.Findings)
		}
	}
}

// waitHere marks the goroutines that TestEachWaitIsKnownInADump looks for.
//
//go:noinline
func waitHere(wait func()) { wait() }

func TestEachWaitIsKnownInADump(t *testing.T) {
	ctx, release := context.WithCancel(t.Context())
	var waiters sync.WaitGroup
	defer waiters.Wait()
	hold := func() { <-ctx.Done() }
	held := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hold() })
	h1, h2 := httptest.NewServer(held), httptest.NewUnstartedServer(held)
	defer h1.Close()
	h2.EnableHTTP2 = true
	h2.StartTLS()
	defer h2.Close()
	defer release()
	narrow := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	defer narrow.CloseIdleConnections()
	health, db, slots := serveHealth(t, hold), poolOfOne(t, hold), semaphore.NewWeighted(1)
	var lock sync.RWMutex
	var group sync.WaitGroup
	lock.Lock()
	context.AfterFunc(ctx, lock.Unlock)
	group.Go(hold)
	_ = slots.Acquire(ctx, 1)
	for _, wait := range []func(){
		func() { fetch(narrow, h1.URL) }, func() { fetch(narrow, h1.URL) }, func() { fetch(h2.Client(), h2.URL) },
		func() { _, _ = db.ExecContext(ctx, "") }, func() { _, _ = db.ExecContext(ctx, "") },
		func() { _, _ = health.Check(ctx, &grpc_health_v1.HealthCheckRequest{}) },
		func() { _ = slots.Acquire(ctx, 1) }, func() { lock.RLock() }, group.Wait, hold,
	} {
		waiters.Go(func() { waitHere(wait) })
	}
	want := []waitKind{onBackend, onBackend, onBackend, onBackend, onHTTPPool, onSQLPool, onSemaphore, onLock, onWaitGroup, onReceive}
	slices.Sort(want)
	var got []waitKind
	defer func() { t.Logf("last seen: %q", got) }()
	testenv.Eventually(t, "each wait is known, and three are in handlers", func() bool {
		dump, err := new(evidence.Budget).ReadDump(strings.NewReader(ownProfile("goroutine", 2)))
		testenv.Must(t, err)
		got = nil
		inHandlers := 0
		for _, g := range dump.Groups {
			if slices.ContainsFunc(g.Stack, func(f callstack.Frame) bool { return strings.HasSuffix(f.Function, ".waitHere") }) {
				got = append(got, slices.Repeat([]waitKind{waitKindOf(g.Stack, g.State)}, len(g.IDs))...)
			}
			if g.Stack.InHandler() {
				inHandlers += len(g.IDs)
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want) && inHandlers == 3
	})
}

func TestKeptRequestsAreHeapGrowth(t *testing.T) {
	for _, keeps := range []bool{true, false} {
		var lock sync.Mutex
		var kept []*http.Request
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			lock.Lock()
			defer lock.Unlock()
			if keeps {
				kept = append(kept, r)
			}
		}))
		runtime.GC()
		before := ownProfile("heap", 0)
		url := server.URL + "/?q=" + strings.Repeat("x", 64<<10)
		together(2, 200, func() { fetch(server.Client(), url) })
		runtime.GC()
		d := Analyse(read(t, before, ownProfile("heap", 0)), Options{})
		server.Close()
		f, found := findingIn(d, HeapGrowth, "")
		if found != keeps || keeps && (!strings.Contains(f.Advice, "*http.Request") || f.Share < 0.5) {
			t.Errorf("with %d requests kept: %+v", len(kept), d.Findings)
		}
	}
}

//go:noinline
func burn(block []byte) { _ = sha256.Sum256(block) }

func TestTheTraceStandsInForACPUProfileThatIsTaken(t *testing.T) {
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		t.Skip("the test itself is being profiled:", err)
	}
	defer pprof.StopCPUProfile()
	block := make([]byte, 1<<20)
	var d *Diagnosis
	for rounds := 100; d == nil || d.analysis.cpu.total() < 2*minCPU && rounds < 10_000; rounds *= 2 {
		d = Analyse(read(t, traceOf(t, func() { together(runtime.GOMAXPROCS(0), rounds, func() { burn(block) }) })), Options{})
	}
	if f, found := findingIn(d, CPU, ".burn"); !found || f.Share < 0.5 || !d.Judged(CPU) {
		t.Errorf("got %+v, and not %+v", d.Findings, d.NotJudged)
	}
}

func TestLabelledGoroutinesLeakToo(t *testing.T) {
	t.Setenv("GODEBUG", "tracebacklabels=1")
	results := make(chan int)
	before := ownProfile("goroutine", 2)
	const n = 50
	pprof.Do(t.Context(), pprof.Labels("route", "x"), func(context.Context) {
		for range n {
			go func() { results <- 1 }()
		}
	})
	var after string
	testenv.Eventually(t, "all stand still", func() bool {
		after = ownProfile("goroutine", 2)
		return strings.Count(after, "[chan send") >= n
	})
	for range n {
		<-results
	}
	f, found := findingIn(Analyse(read(t, before, after), Options{}), GoroutineLeak, "TestLabelled")
	if !found || !strings.Contains(after, "route") || !strings.HasPrefix(f.Evidence, "50 goroutines") {
		t.Errorf("got %+v from\n%.2000s", f, after)
	}
}
