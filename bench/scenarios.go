package main

import (
	"slices"
	"strconv"
	"time"
)

// A scenario sets up its programs on a rig, measures them, and notes its figures there.
type scenario struct {
	name, about string
	run         func(*rig) error
}

// A number after the traffic is the bar: the least ratio of the best peer's cost to fullbore's.
var scenarios = []scenario{
	{"h1", "HTTP/1.1, small replies", proxying(traffic{requests: 20_000}, 1.1)},
	{"h1-tls", "HTTP/1.1 under TLS", proxying(traffic{requests: 15_000, TLS: true}, 1.1)},
	{"churn", "a new connection for each request", proxying(traffic{requests: 5000, churn: true}, 0.95)},
	{"handshake", "a full TLS handshake for each request", proxying(traffic{requests: 600, connections: 16, TLS: true, churn: true}, 1)},
	{"bulk", "1 MiB replies", proxying(traffic{requests: 800, connections: 16, Bulk: true}, 0.9)},
	{"upload", "1 MiB request bodies", proxying(traffic{requests: 600, connections: 16, Upload: true}, 0.9)},
	{"upload-h2", "the same over HTTP/2 and TLS", proxying(traffic{requests: 256, TLS: true, HTTP2: true, Upload: true}, 0.9)},
	{"lone", "elapsed time on one connection", proxying(traffic{requests: 3000, connections: 1, elapsed: true}, 0.85)},
	{"h2-tls", "HTTP/2 under TLS, to HTTP/1.1", proxying(traffic{requests: 20_000, TLS: true, HTTP2: true}, 1)},
	{"grpc", "unary gRPC calls", proxying(traffic{requests: 15_000, HTTP2: true, GRPC: true}, 1.5)},
	{"files", "a small static file", servingFiles(traffic{requests: 30_000}, 1)},
	{"files-large", "a static file of 1 MiB", servingFiles(traffic{requests: 800, connections: 16, Bulk: true}, 0.9)},
	{"files-large-h2", "the same over HTTP/2 and TLS", servingFiles(traffic{requests: 256, TLS: true, HTTP2: true, Bulk: true}, 0.9)},
	{"cache", "cache hits, small replies", cacheHits(traffic{requests: 30_000}, 1.1)},
	{"cache-large", "cache hits of 1 MiB", cacheHits(traffic{requests: 800, connections: 16, Bulk: true}, 0.9)},
	{"cache-memory", "ten times the cache's memory in distinct objects", cacheMemory(defaultCacheMemory)},
	{"cache-ratio", "the hit ratio on a skewed load with scans, beside LRU", cacheHitRatio(200_000)},
	{"p99", "p99 latency at half the fastest peer's peak rate", tailLatency(slices.Max)},
	{"p99-light", "p99 latency at half the slowest peer's peak rate", tailLatency(slices.Min)},
	{"locks", "waiting at locks on the loops, at GOMAXPROCS 8", loopLocks},
	{"load-h1", "the load tester, HTTP/1.1", loadingHTTP},
	{"load-grpc", "the load tester, gRPC", loadingGRPC},
	{"load-scenario", "a one-step scenario in Go", loadingByScenario},
	{"frame", "the frame server, pipelined", servingFrames},
	{"routes", "10,000 routes against 10", manyRoutes},
	{"regex", "a regex route behind 20 others, against a prefix", regexRoute},
	{"reload", "adding one route to 5,000, and setting one upstream's servers", reloading},
	{"guarded", "a JWT, a rate limit and the access log against none", guarded},
	{"traced-h1", "tracing at 1% against none, HTTP/1.1", traced(traffic{requests: 40_000})},
	{"traced-grpc", "the same for unary gRPC calls", traced(traffic{requests: 100_000, HTTP2: true, GRPC: true})},
	{"overload", "three times what a backend can take", overload(strconv.Itoa(narrowWorkers*3/2), 0)},
	{"overload-auto", "the same under max_requests: auto", overload("auto", 8*time.Second)},
	{"handler", "an http.Handler over HTTP/2 and TLS, beside net/http", sameHandler},
	{"warm", "warming 10,000 small URLs", warming},
	{"warm-memory", "warming a million URLs, and large objects", warmingMemory},
	{"idle", "8,000 idle connections", idleConnections(traffic{}, 8000, 2<<10)},
	{"idle-tls", "2,000 idle TLS connections", idleConnections(traffic{TLS: true}, 2000, 16<<10)},
	{"frame-idle", "8,000 idle frame connections", idleFrameConnections},
	{"big-body", "very large bodies in each direction", bigBodies},
	{"unread-streams", "10,000 HTTP/2 streams that nobody reads", unreadStreams},
	{"diagnose", "services with one slowdown each, with and without the fix", diagnosing},
	{"httppool", "httppool at 200 callers", poolingHTTP},
	{"httppool-locks", "waiting at net/http's locks", lockWaiting},
	{"grpcpool", "grpcpool against fixed sizes", poolingGRPC(grpcOriginRole, usualCrowds)},
	{"grpcpool-narrow", "the same, with 10 streams of 5 ms", poolingGRPC(narrowGRPCRole, narrowCrowds)},
	{"diagnose-overhead", "what being diagnosed costs a service", diagnosisOverhead},
	{"diagnose-log", "reading a gctrace log of 1 GiB", diagnosingALongLog},
	{"verdicts", "compare, on a server with itself and with planted regressions", comparingVerdicts(40)},
	{"verdicts-quick", "the same with a fifth of the comparisons", comparingVerdicts(8)},
	{"causal-parallel", "predicted and real gains: two parallel tasks", causalCase{program: "parallel", bar: 0.05}.run},
	{"causal-lock", "the same for a pool limited by a lock", causalCase{program: "lock", bar: 0.05}.run},
	{"causal-pipeline", "the same for a channel pipeline", causalCase{program: "pipeline", bar: 0.05}.run},
	{"causal-sleep", "the same for net/http with a sleep", causalCase{program: "sleep", bar: 0.05}.run},
	{"causal-span", "the same for a latency", causalCase{program: "span", bar: 0.05}.run},
	{"causal-server", "the same for a server under --load", causalCase{program: "server", bar: 0.08, scheme: "http"}.run},
	{"causal-backend", "the same with a backend in another process", causalCase{program: "backend", bar: 0.08}.run},
	{"causal-alloc", "the same for a target that allocates", causalCase{program: "alloc", bar: 0.1, mayMark: true}.run},
	{"causal-stack", "the same for a goroutine for each write", causalCase{program: "stack", scheme: "http", function: "runtime.newstack", speedup: 1}.run},
	{"causal-index", "the same for readers and a writer of an index", causalCase{program: "index", bar: 0.05}.run},
	{"causal-journal", "the same for callers of one compressing writer", causalCase{program: "journal", bar: 0.05}.run},
	{"causal-gather", "the same for a fan-out that is waited for and merged", causalCase{program: "gather", bar: 0.05}.run},
	{"causal-batch", "the same for a TCP service with a batching writer", causalCase{program: "batch", bar: 0.05}.run},
	{"causal-http2", "predicted gains in net/http's HTTP/2 server", causalCase{program: "http2", scheme: "https", load: []string{"--http2", "-k", "-c", "1", "-m", "10"}}.survey},
}

// roles are the programs that a scenario needs and no package supplies. See rig.role.
var roles = map[string]func(args []string) error{
	collectorRole:      serveCollector,
	narrowOriginRole:   serveNarrowOrigin,
	standardServerRole: serveStandard,
	embeddedServerRole: serveEmbedded,
	goScenarioRole:     playScenario,
	grpcOriginRole:     serveGRPCOrigin,
	uploadOriginRole:   serveUploadOrigin,
	profiledServerRole: serveProfiled,
	frameServerRole:    serveFramesConventionally,
	frameClientRole:    driveFrames,
	narrowGRPCRole:     serveNarrowGRPC,
	grpcCallersRole:    runGRPCCallers,
	diagnosedRole:      serveDiagnosed,
	reloaderRole:       measureReloads,
	httpCallersRole:    runHTTPCallers,
}
