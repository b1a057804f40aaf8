package loadtest_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestTheServerSeesExactlyN(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	for _, args := range [][]string{
		{s.URL, "-c", "7"},
		{s.URL, "-c", "7", "-R", "20000"},
		{s.h2c(), "-c", "3", "-m", "50"},
		{strings.Replace(s.URL, "http://127.0.0.1", "localhost", 1) + "/x"},
	} {
		s.seen.Store(0)
		wantAll(t, load(t, 0, append(args, "-n", "1000")...), &s.seen, 1000)
	}
	s.seen.Store(0)
	wantAll(t, load(t, 0, s.URL, "-c", "50", "-n", "3"), &s.seen, 3)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t, "127.0.0.1")
	s := unstarted(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto, len(r.TLS.PeerCertificates)) })
	s.TLS = &tls.Config{
		Certificates: []tls.Certificate{certificate.Certificate}, NextProtos: []string{"h2", "http/1.1"}, ClientAuth: tls.RequestClientCert,
	}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	for _, args := range [][]string{
		{"-k", "--expect-body", "HTTP/1.10"},
		{"--cacert", certificate.CertFile, "--http2", "-m", "4", "--expect-body", "HTTP/2.00"},
		{"-k", "--cert", certificate.CertFile, "--key", certificate.KeyFile, "--expect-body", "HTTP/1.11"},
	} {
		s.seen.Store(0)
		wantAll(t, load(t, 0, append(args, s.URL, "-n", "50", "-c", "2")...), &s.seen, 50)
	}
	start(t, "load", s.URL, "-d", "1h").exits(1, "certificate", "--cacert", "-k")
}

func TestATargetThatIsDownFailsAtOnce(t *testing.T) {
	t.Parallel()
	kept := testenv.TempFile(t, "before.json", "kept")
	p := start(t, "load", testenv.FreeAddress(t), "-d", "1h", "--json", "-o", kept).exits(1, "refused", "check that the server is running")
	if run := decode[result.Run](p); run.Succeeded != 0 || run.Errors["connection_refused"] == 0 {
		t.Errorf("errors are %v", run.Errors)
	}
	if text, _ := os.ReadFile(kept); string(text) != "kept" {
		t.Errorf("a run that measured nothing replaced a saved one")
	}
	// The resolver refuses a label of this length without asking anybody.
	start(t, "load", strings.Repeat("x", 70)+".invalid", "-d", "1h").exits(1, "no such host", "spelling")
	plain := serve(t, nil)
	start(t, "load", strings.Replace(plain.URL, "http", "https", 1), "-d", "1h").exits(1, "does not speak TLS")
}

func TestTimeoutsAreCountedAndTimed(t *testing.T) {
	t.Parallel()
	var turn atomic.Int64
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if turn.Add(1)%5 == 0 {
			delay(time.Hour)(w, r)
		}
	})
	for _, url := range []string{s.URL, s.h2c()} {
		s.seen.Store(0)
		run := load(t, 0, url, "-n", "20", "-c", "5", "--timeout", "500ms")
		if run.Succeeded != 16 || run.Errors["timeout"] != 4 || s.seen.Load() != 20 || run.Latency.P90 < 495 {
			t.Errorf("%s: %d succeeded, errors %v, p90 %v ms, and the server saw %d", url, run.Succeeded, run.Errors, run.Latency.P90, s.seen.Load())
		}
	}
}

func TestRequestsInFlightAtTheEndFinish(t *testing.T) {
	t.Parallel()
	s := serve(t, delay(600*time.Millisecond))
	run := load(t, 0, s.URL, "-d", "300ms", "-c", "5")
	wantAll(t, run, &s.seen, 5)
	if run.Rate > 5/0.6 {
		t.Errorf("the rate is %v, more than the server can do", run.Rate)
	}
}

func TestWarmupIsSentAndNotCounted(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	if run := load(t, 0, s.URL, "--warmup", "200ms", "-R", "100", "-n", "10"); run.Requests != 10 || s.seen.Load() != 30 {
		t.Errorf("counted %d, and the server saw %d", run.Requests, s.seen.Load())
	}
	if run := load(t, 0, s.URL, "--warmup", "300ms", "-n", "10"); run.Requests != 10 || s.seen.Load() <= 40 {
		t.Errorf("counted %d, and the server saw %d", run.Requests, s.seen.Load()-30)
	}
}

func TestPercentilesOfTenSamplesWereSeen(t *testing.T) {
	t.Parallel()
	var turn atomic.Int64
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if turn.Add(1) == 10 {
			delay(400*time.Millisecond)(w, r)
		}
	})
	run := load(t, 0, s.URL, "-n", "10", "-c", "1")
	wantAll(t, run, &s.seen, 10)
	if l := run.Latency; l.Max < 400 || l.P99 < l.Max*0.99 || l.P90 > 200 {
		t.Errorf("nine quick replies and one of 400 ms gave %+v", l)
	}
}

// serveRaw gives each connection to handle.
func serveRaw(t *testing.T, handle func(net.Conn)) string {
	listener := testenv.Listen(t)
	go func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
	return listener.Addr().String()
}

func TestRepliesOfEveryFraming(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]string{
		"chunked":      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\nnee\r\n10\r\ndle-456789abcdef\r\n0\r\nT: v\r\n\r\n",
		"close":        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\nneedle",
		"close at end": "HTTP/1.0 200 OK\r\n\r\na needle",
	} {
		var seen atomic.Uint64
		address := serveRaw(t, func(c net.Conn) {
			for requests, more := bufio.NewReader(c), true; more; more = name == "chunked" {
				if _, err := http.ReadRequest(requests); err != nil {
					return
				}
				seen.Add(1)
				for i := range len(reply) {
					_, _ = io.WriteString(c, reply[i:i+1])
				}
			}
		})
		run := load(t, 0, address, "-n", "40", "-c", "3", "--expect-body", "needle")
		wantAll(t, run, &seen, 40)
		if run.Bytes.Received != uint64(40*len(reply)) {
			t.Errorf("%s: counted %d bytes of %d", name, run.Bytes.Received, 40*len(reply))
		}
	}
}

func TestALostRequestIsNotSentAgain(t *testing.T) {
	t.Parallel()
	var seen, answered atomic.Uint64
	address := serveRaw(t, func(c net.Conn) {
		requests := bufio.NewReader(c)
		for turn := range 2 {
			if _, err := http.ReadRequest(requests); err != nil {
				return
			}
			seen.Add(1)
			if turn == 0 {
				answered.Add(1)
				_, _ = io.WriteString(c, "HTTP/1.1 204 No Content\r\n\r\n")
			}
		}
	})
	run := load(t, 0, address, "-n", "20", "-c", "1")
	if seen.Load() != 20 || run.Succeeded != answered.Load() || run.Errors["connection_lost"] != 10 {
		t.Errorf("the server saw %d and answered %d; %d succeeded, errors %v", seen.Load(), answered.Load(), run.Succeeded, run.Errors)
	}
	wantWarning(t, run, "kept alive")
}

func TestLargeBodiesAndEarlyReplies(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("0123456789abcdef", 1<<18)
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/early" {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else if got, _ := io.ReadAll(r.Body); string(got) != body || r.Method != http.MethodPost {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	file := testenv.TempFile(t, "body", body)
	for _, url := range []string{s.URL, s.h2c()} {
		s.seen.Store(0)
		wantAll(t, load(t, 0, url, "--body-file", file, "-n", "4", "-c", "2"), &s.seen, 4)
		s.seen.Store(0)
		wantAll(t, load(t, 0, url+"/early", "--body-file", file, "-n", "4", "-c", "2", "--expect-status", "413"), &s.seen, 4)
	}
}

func TestTheServersStreamLimitIsObeyed(t *testing.T) {
	t.Parallel()
	var active, limit atomic.Int64
	s := unstarted(t, func(http.ResponseWriter, *http.Request) {
		if now := active.Add(1); now > limit.Load() {
			limit.Store(now)
		}
		time.Sleep(5 * time.Millisecond)
		active.Add(-1)
	})
	s.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 4}
	s.Start()
	run := load(t, 0, s.h2c(), "-c", "1", "-m", "50", "-n", "100")
	wantAll(t, run, &s.seen, 100)
	wantWarning(t, run, "allows 4 streams", "50")
	if limit.Load() > 4 {
		t.Errorf("%d streams were open at once", limit.Load())
	}
}

func TestHundredsOfStreamsOnOneConnection(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	all.Add(400)
	s := unstarted(t, func(http.ResponseWriter, *http.Request) {
		all.Done()
		all.Wait()
	})
	s.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 1000}
	s.Start()
	wantAll(t, load(t, 0, s.h2c(), "-c", "1", "-m", "400", "-n", "400"), &s.seen, 400)
}

// goAwayAfter answers so many requests on a connection, and disowns the streams that were opened behind them.
func goAwayAfter(requests int, seen *atomic.Uint64) func(net.Conn) {
	return func(c net.Conn) {
		var ok bytes.Buffer
		_ = hpack.NewEncoder(&ok).WriteField(hpack.HeaderField{Name: ":status", Value: "200"})
		in := bufio.NewReader(c)
		_, _ = in.Discard(len(http2.ClientPreface))
		framer := http2.NewFramer(c, in)
		_ = framer.WriteSettings()
		for left := requests; ; {
			frame, err := framer.ReadFrame()
			if err != nil {
				return
			}
			if id := frame.Header().StreamID; frame.Header().Type == http2.FrameHeaders && left > 0 {
				seen.Add(1)
				left--
				if left == 0 {
					_ = framer.WriteGoAway(id, http2.ErrCodeNo, nil)
				}
				_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: ok.Bytes(), EndHeaders: true, EndStream: true})
			}
		}
	}
}

func TestGoAwayCostsNoFailures(t *testing.T) {
	t.Parallel()
	for every, n := range map[int]uint64{1000: 5500, 1: 100} {
		var seen atomic.Uint64
		address := serveRaw(t, goAwayAfter(every, &seen))
		wantAll(t, load(t, 0, "h2c://"+address, "-c", "2", "-m", "20", "-n", fmt.Sprint(n)), &seen, n)
	}
}

func TestThreeShardsMergeToTheServersCount(t *testing.T) {
	t.Parallel()
	var mutex sync.Mutex
	var numbers []int
	var first time.Time
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.URL.Path[1:])
		mutex.Lock()
		defer mutex.Unlock()
		numbers = append(numbers, n)
		if first.IsZero() {
			first = time.Now()
		}
		if n%10 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	for _, how := range [][]string{{"-n", "1000"}, {"-R", "2000", "-n", "1000"}} {
		at := time.Now().Add(300 * time.Millisecond)
		var shards []*process
		for i := range 3 {
			shards = append(shards, start(t, slices.Concat([]string{"load", s.URL + "/{{counter}}", "--json", "-c", "20",
				"--shard", fmt.Sprint(i, "/3"), "--start-at", at.Format(time.RFC3339Nano)}, how)...))
		}
		var logs string
		for i, shard := range shards {
			logs += fmt.Sprintf("[pod/load-%d/load] started\n[pod/load-%d/load] %s", i, i, &shard.exits(0).stdout)
		}
		page := filepath.Join(t.TempDir(), "all.html")
		file := testenv.TempFile(t, "pods.log", logs)
		run := decode[result.Run](start(t, "report", file, "--json", "-o", page).exits(0))
		start(t, "report", file, "--check", "failed<5%").exits(1)

		mutex.Lock()
		slices.Sort(numbers)
		if len(numbers) != 1000 || len(slices.Compact(numbers)) != 1000 || numbers[999] != 1000 || first.Before(at) {
			t.Errorf("%v: the server saw %d requests, from %v after the start", how, len(numbers), first.Sub(at))
		}
		numbers, first = nil, time.Time{}
		mutex.Unlock()
		if run.Requests != 1000 || run.Status["503"] != 100 || run.Histogram.Count() != 1000 || run.Settings.Connections != 20 || run.Partial {
			t.Errorf("%v: merged to %d requests on %d connections, statuses %v", how, run.Requests, run.Settings.Connections, run.Status)
		}
		if _, err := os.Stat(page); err != nil {
			t.Error(err)
		}
	}
}
