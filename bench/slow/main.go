// Slow is a set of small services, each with one common slowdown and a switch for its fix. They import
// net/http/pprof and turn nothing else on. The line that a diagnosis should name ends in "// the fault".
//
//	go run ./bench/slow -listen 127.0.0.1:8080 -pprof 127.0.0.1:6060 [-fixed] copy
//	go run ./bench/slow            # lists them
package main

import (
	"encoding/json"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"slices"
)

// A service is one program. The exported fields say how to drive it and what should be found.
type service struct {
	Name string
	// Kind is the first finding. It is empty for a healthy service, which has no fix.
	Kind string
	// Scheme and Load are for fullbore load. A service without a scheme makes its own work.
	Scheme string
	Load   []string
	serve  func(net.Listener)
}

var fixed = flag.Bool("fixed", false, "apply the fix")

func services() []service {
	crowd, steady := []string{"-c", "64"}, []string{"-c", "16", "-R", "1000"}
	return []service{
		{"copy", "allocation", "http", crowd, overHTTP(copyReplies)},
		{"scratch", "allocation", "http", crowd, overHTTP(scratchBuffers)},
		{"append", "allocation", "", nil, alone(growSlices)},
		{"low-gogc", "gc", "http", crowd, overHTTP(largeHeap)},
		{"memory-limit", "gc", "", nil, alone(nearMemoryLimit)},
		{"mutex", "lock_contention", "http", crowd, overHTTP(oneMutex)},
		{"rwmutex", "lock_contention", "", nil, alone(oneRWMutex)},
		{"transport", "connection_churn", "http", []string{"-c", "200"}, overHTTP(defaultTransport)},
		{"dial", "connection_churn", "", nil, alone(dialEachTime)},
		{"go-write", "stack_growth", "http", crowd, overHTTP(goroutinePerWrite)},
		{"frames", "small_io", "frame", []string{"-c", "8", "-m", "32"}, serveFrames},
		{"flush", "small_io", "http", crowd, overHTTP(flushEachRow)},
		{"abandon", "goroutine_leak", "http", steady, overHTTP(abandonResults)},
		{"ticker", "goroutine_leak", "", nil, alone(forgetTickers)},
		{"sql", "blocked", "http", crowd, overHTTP(smallSQLPool)},
		{"semaphore", "blocked", "http", crowd, overHTTP(narrowSemaphore)},
		{"backend", "blocked", "http", crowd, overHTTP(slowBackend)},
		{"one-worker", "blocked", "http", crowd, overHTTP(oneWorker)},
		{"cond", "blocked", "", nil, alone(condPool)},
		{"map", "heap_growth", "http", steady, overHTTP(growingMap)},
		{"history", "heap_growth", "", nil, alone(growingSlice)},
		{"quota", "cpu_throttled", "http", crowd, overHTTP(hashing)},
		{"healthy", "", "http", steady, overHTTP(healthy)},
		{"healthy-busy", "", "http", crowd, overHTTP(healthy)},
		{"healthy-pool", "", "http", crowd, overHTTP(healthyPool)},
		{"idle", "", "", nil, overHTTP(healthy)},
	}
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the service's `address`")
	pprof := flag.String("pprof", "127.0.0.1:6060", "the `address` for net/http/pprof")
	flag.Parse()
	all := services()
	if flag.NArg() == 0 {
		check(json.NewEncoder(os.Stdout).Encode(all))
		return
	}
	i := slices.IndexFunc(all, func(s service) bool { return s.Name == flag.Arg(0) })
	if i < 0 {
		log.Fatalf("there is no service %q; run without arguments for the list", flag.Arg(0))
	}
	listener, err := net.Listen("tcp", *listen)
	check(err)
	all[i].serve(listener)
	log.Fatal(http.ListenAndServe(*pprof, nil))
}

func overHTTP(build func() http.HandlerFunc) func(net.Listener) {
	return func(l net.Listener) {
		handler := build()
		go func() { log.Fatal(http.Serve(l, handler)) }()
	}
}

func alone(start func()) func(net.Listener) { return func(net.Listener) { start() } }

// backend starts a second server in this process, and returns its URL.
func backend(handler http.HandlerFunc) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() { log.Fatal(http.Serve(l, handler)) }()
	return "http://" + l.Addr().String()
}

// either picks a setting by the switch.
func either[T any](faulty, mended T) T {
	if *fixed {
		return mended
	}
	return faulty
}

func reply(w io.Writer) { _, _ = io.WriteString(w, "ok\n") }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
