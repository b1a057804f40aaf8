package httpload

import (
	"bytes"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fullbore-go/fullbore/internal/echo"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/vary"
)

func startEcho(t *testing.T) string {
	server, err := echo.Start(echo.Options{Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server.Address().String()
}

func workload(t *testing.T, url, body string) *Workload {
	server, err := endpoint.Parse(url)
	if err != nil {
		t.Fatal(err)
	}
	request, err := NewCompiler(&vary.Values{}).Compile(Spec{Endpoint: server, Body: body, Headers: []string{"X-Id: {{uuid}}"}})
	if err != nil {
		t.Fatal(err)
	}
	w := New([]*Request{request}, Options{})
	w.Resolve(t.Context())
	return w
}

func send(t *testing.T, w *Workload, plan generator.Plan) {
	t.Helper()
	plan.Connections, plan.Timeout = 4, time.Minute
	report, err := generator.Run(t.Context(), plan, w, result.Settings{}, nil)
	if err != nil || report.Succeeded != plan.Requests {
		t.Fatalf("%v, with %+v", err, report)
	}
}

func TestARequestAllocatesNothing(t *testing.T) {
	const requests = 5000
	address := startEcho(t)
	for url, plan := range map[string]generator.Plan{
		"http://" + address + "/{{counter}}":                 {Streams: 1},
		"h2c://" + address + "/{{random 1 9}}":               {Streams: 16, Rate: 1e6},
		"grpc://" + address + "/helloworld.Greeter/SayHello": {Streams: 16},
	} {
		w := workload(t, url, "{{text 8}}")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		plan.Requests = requests
		send(t, w, plan)
		runtime.ReadMemStats(&after)
		if allocations := after.Mallocs - before.Mallocs; allocations > requests/2 {
			t.Errorf("%s: %d allocations for %d requests, with the server's and the start's", url, allocations, requests)
		}
	}
}

func TestANameFallsBackOnTheAddressThatListens(t *testing.T) {
	w := workload(t, "http://"+startEcho(t), "")
	o := w.upstreams[0]
	o.addresses, o.preferred = nil, 0
	o.setAddresses([]netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("127.0.0.1")})
	o.addresses[0], o.addresses[1] = o.addresses[1], o.addresses[0]
	send(t, w, generator.Plan{Streams: 1, Requests: 100})
}

func TestARoundOfRequestsHasExactlyTheirWeights(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var requests []*Request
		var sum uint64
		for _, weight := range rapid.SliceOfN(rapid.Uint64Range(1, 50), 1, 8).Draw(t, "weights") {
			requests, sum = append(requests, &Request{weight: weight}), sum+weight
		}
		w, counts := New(requests, Options{}), map[*Request]uint64{}
		first := rapid.Uint64Range(0, 1<<60).Draw(t, "first")
		for n := range sum {
			counts[w.pick(first+n)]++
		}
		for _, r := range requests {
			if counts[r] != r.weight {
				t.Fatalf("a weight of %d was picked %d times", r.weight, counts[r])
			}
		}
	})
}

func TestAReplyReadsTheSameHoweverItIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.SampledFrom([]byte("ab"))
		var body []byte
		ends := map[int]bool{0: true}
		for _, m := range rapid.SliceOfN(rapid.SliceOfN(letters, 0, 12), 0, 4).Draw(t, "messages") {
			body = append(append(body, 0, 0, 0, 0, byte(len(m))), m...)
			ends[len(body)] = true
		}
		body = body[:rapid.IntRange(0, len(body)).Draw(t, "cut")]
		wanted := rapid.SliceOfN(letters, 1, 6).Draw(t, "wanted")
		var r response
		for rest := body; len(rest) > 0; {
			n := rapid.IntRange(0, len(rest)).Draw(t, "piece")
			r.read(rest[:n], true, wanted)
			rest = rest[n:]
		}
		if whole := r.remaining == 0 && r.prefixRead == 0; r.found != bytes.Contains(body, wanted) || whole != ends[len(body)] {
			t.Fatalf("found is %v, and whole is %v", r.found, whole)
		}
	})
}
