package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// patterns serves /?seed=S&size=N: it checks an upload against the seed, and then sends N bytes of it.
// With &unsized its reply has no length, and with &slow it pauses while it reads.
func patterns(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	seed, _ := strconv.Atoi(query.Get("seed"))
	size, _ := strconv.ParseInt(query.Get("size"), 10, 64)
	body := io.Reader(r.Body)
	if query.Has("slow") {
		body = &halting{Reader: body}
	}
	n, err := gt.CheckPattern(seed, body)
	w.Header().Set("Uploaded", fmt.Sprint(n, err))
	if !query.Has("unsized") {
		w.Header().Set("Content-Length", query.Get("size"))
	}
	_, _ = io.Copy(w, gt.Pattern(seed, size))
}

// halting pauses after each 2 MiB, for long enough that every queue before it fills.
type halting struct {
	io.Reader
	credit int
}

func (h *halting) Read(p []byte) (int, error) {
	if h.credit <= 0 {
		h.credit = 2 << 20
		time.Sleep(20 * time.Millisecond)
	}
	n, err := h.Reader.Read(p)
	h.credit -= n
	return n, err
}

// exchangePatterns sends up bytes to patterns, gets down bytes back, and checks each.
func exchangePatterns(t *testing.T, g *gt.Gateway, seed int, up, down int64, options string) {
	request := g.Request("POST", fmt.Sprintf("/?seed=%d&size=%d&%s", seed, down, options), gt.Pattern(seed, up))
	if !strings.Contains(options, "unsized") {
		request.ContentLength = up
	}
	response, err := g.Client.Do(request)
	if err != nil {
		t.Errorf("%s: %v", request.URL, err)
		return
	}
	defer response.Body.Close()
	body := io.Reader(response.Body)
	if strings.Contains(options, "slow") {
		body = &halting{Reader: body}
	}
	n, err := gt.CheckPattern(seed, body)
	equal(t, request.URL.RawQuery+": upload", response.Header.Get("Uploaded"), fmt.Sprint(up, nil))
	equal(t, request.URL.RawQuery+": download", fmt.Sprint(n, err), fmt.Sprint(down, nil))
}

func TestBodiesOfEverySizePassByteForByte(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(patterns)
		var clients sync.WaitGroup
		for i, options := range []string{"", "unsized"} {
			clients.Go(func() {
				for _, size := range []int64{1, 4 << 10, 16 << 10, 32 << 10, 64 << 10, 256 << 10} {
					for size := size - 1; size%4 != 2 && size != 2; size++ { // one under, at, and one over
						exchangePatterns(t, g, i+int(size), size, size, options)
					}
				}
			})
		}
		clients.Wait()
	})
}

// Between plain HTTP/1.1 peers on epoll, the sized bodies here are spliced.
func TestLargeBodiesWithSlowReaders(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(patterns)
		const size = 9<<20 + 17
		var clients sync.WaitGroup
		for seed, options := range []string{"slow", "slow&unsized"} {
			clients.Go(func() {
				exchangePatterns(t, g, seed, size, size, options)
				exchangePatterns(t, g, seed+2, 10, 10, options)
			})
		}
		clients.Wait()
		g.AwaitMetric(2*(size+10), "request_bytes_total")
		g.AwaitMetric(2*(size+10), "response_bytes_total")
	})
}

func TestAbandonedDownloadsLeaveNothingForTheNextClient(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(patterns)
		for seed := range 3 {
			body := g.Open(g.Request("GET", "/?seed=99&size=1000000000", nil))
			_, err := io.CopyN(io.Discard, body, 300_000)
			testenv.Must(t, err)
			time.Sleep(10 * time.Millisecond) // so that bytes wait in the gateway
			testenv.Must(t, body.Close())
			exchangePatterns(t, g, seed, 400_000, 400_000, "")
		}
		g.AwaitMetric(3, "errors_total", "cause=client_gone")
	})
}

func TestReplyThatEndsAtCloseArrivesWhole(t *testing.T) {
	gt.Each(t, toH1, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		for head, size := range map[string]int64{"HTTP/1.0 200 OK": 5, "HTTP/1.1 200": 0, "HTTP/1.1 200 OK\r\nConnection: keep-alive": 1 << 20} {
			body, _ := io.ReadAll(gt.Pattern(1, size))
			wait := g.Go(g.Request("GET", "/", nil))
			testenv.Must(t, b.Accept().Answer(head+"\r\n\r\n"+string(body)).Close())
			wait().Want(200, string(body))
		}
	})
}

func TestBackendDyingInABodyIsAnError(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		die := make(chan bool, 1)
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/sized" {
				w.Header().Set("Content-Length", "2000000")
			}
			_, _ = io.Copy(gt.Flushing(w), gt.Pattern(1, 1_000_000))
			<-die
			panic(http.ErrAbortHandler)
		})
		for _, path := range []string{"/sized", "/unsized"} {
			body := g.Open(g.Request("GET", path, nil))
			die <- true
			if n, err := gt.CheckPattern(1, body); err == nil || errors.Is(err, gt.ErrWrongBytes) {
				t.Errorf("%s: %d bytes and error %v, want a cut", path, n, err)
			}
		}
		g.AwaitMetric(2, "errors_total")
		g.AwaitMetric(0, "replays_total")
	})
}

func TestCutRepliesNeverLookWhole(t *testing.T) {
	gt.Each(t, toH1, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		const chunked = "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"
		for _, rest := range []string{
			"Content-Length: 6\r\n\r\nhello", chunked, chunked + "0\r\n", chunked + "0\r\nX: y\r\n", chunked + "zz\r\n", "\r\nuntil the reset",
		} {
			wait := g.Go(g.Request("GET", "/", nil))
			if server := b.Accept().Answer("HTTP/1.1 200 OK\r\n" + rest); strings.HasSuffix(rest, "reset") {
				server.Reset()
			} else {
				_ = server.Close()
			}
			if reply := wait(); reply.Err == nil && reply.Status != 502 {
				t.Errorf("%q looked whole: %+v", rest, reply)
			}
		}
	})
}

func TestClientDyingInAnUploadIsAnError(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		began, ended := make(chan bool, 1), make(chan error, 1)
		g := s.Proxy(func(_ http.ResponseWriter, r *http.Request) {
			began <- true
			_, err := gt.CheckPattern(1, r.Body)
			ended <- err
		})
		for _, length := range []int64{2_000_000, -1} {
			rest, cut := io.Pipe()
			request := g.Request("PUT", "/", io.MultiReader(gt.Pattern(1, 1_000_000), rest))
			request.ContentLength = length
			wait := g.Go(request)
			gt.Receive(t, began)
			_ = cut.CloseWithError(errors.New("the disk failed"))
			wait()
			if err := gt.Receive(t, ended); err == nil || errors.Is(err, gt.ErrWrongBytes) {
				t.Errorf("length %d: the backend got error %v, want a cut", length, err)
			}
		}
	})
}

func TestExpectContinue(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/refuse" {
				http.Error(w, "no", http.StatusForbidden)
				return
			}
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		// The client would wait for its 100 longer than the test waits for the client.
		send := func(path string) gt.Reply {
			return g.Go(g.Request("PUT", path, strings.NewReader("body"), "Expect: 100-continue"))()
		}
		send("/refuse").Want(403, "no\n")
		equal(t, "bytes sent in spite of the refusal", g.Metric("request_bytes_total"), 0)
		send("/").Want(200, "body")
		g.Get("/").Want(200, "")
	})
}

func TestEachPieceIsForwardedWhenItArrives(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		events := make(chan string)
		defer close(events)
		g := s.Proxy(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.(http.Flusher).Flush()
			for event := range events {
				fmt.Fprint(gt.Flushing(w), event)
			}
		})
		body := g.Open(g.Request("GET", "/", nil))
		for _, event := range []string{"data: 1\n\n", ":", strings.Repeat("x", 40_000), "data: 2\n\n"} {
			events <- event
			gt.Expect(t, body, event)
		}
	})
}

func TestBothDirectionsFlowAtOnce(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(gt.Echo)
		upload, send := io.Pipe()
		go fmt.Fprint(send, "first")
		body := g.Open(g.Request("POST", "/", upload))
		gt.Expect(t, body, "first")
		fmt.Fprint(send, "second")
		gt.Expect(t, body, "second")
		const size = 8 << 20
		go func() {
			_, err := io.Copy(send, gt.Pattern(1, size))
			_ = send.CloseWithError(err)
		}()
		n, err := gt.CheckPattern(1, body)
		equal(t, "echo", fmt.Sprint(n, err), fmt.Sprint(size, nil))
	})
}

func TestRefusalOfAnUploadReachesTheClient(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Proxy(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		})
		for range 3 {
			request := g.Request("POST", "/", gt.Pattern(1, 1<<30))
			request.ContentLength = 1 << 30
			g.Go(request)().Want(413, "too large\n")
		}
	})
}

func TestTrailersPassBothWays(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Announced")
			body, _ := io.ReadAll(r.Body)
			_, _ = gt.Flushing(w).Write(body)
			w.Header().Set("Announced", r.Trailer.Get("Checksum"))
			w.Header().Set(http.TrailerPrefix+"Unannounced", "2")
		})
		for _, body := range []string{"body", ""} {
			request := g.Request("POST", "/", io.MultiReader(strings.NewReader(body)))
			request.Trailer = http.Header{"Checksum": {"1"}}
			equal(t, "trailers", fmt.Sprint(g.Do(request).Want(200, body).Trailer), "map[Announced:[1] Unannounced:[2]]")
		}
	})
}
