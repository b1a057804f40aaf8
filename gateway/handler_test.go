package gateway_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fullbore-go/fullbore/gateway"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func handlerConfig(h http.Handler) *gateway.Config {
	return &gateway.Config{Listen: []gateway.Listener{{Address: "127.0.0.1:0"}}, Routes: []gateway.Route{{Handler: h}}}
}

func embed(t testing.TB, h http.HandlerFunc) (address string) {
	g, err := gateway.Start(handlerConfig(h), &gateway.Options{Log: slog.New(slog.DiscardHandler)})
	testenv.Must(t, err)
	t.Cleanup(g.Close)
	return g.Addresses()[0].String()
}

func standard(t testing.TB, h http.HandlerFunc) (address string) {
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog, s.Config.Protocols = log.New(io.Discard, "", 0), new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Start()
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func eachProtocol(t *testing.T, test func(*testing.T, *http.Client)) {
	for _, name := range []string{"h1", "h2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true, ExpectContinueTimeout: time.Minute}
			transport.Protocols.SetHTTP1(name == "h1")
			transport.Protocols.SetUnencryptedHTTP2(name == "h2")
			defer transport.CloseIdleConnections()
			test(t, &http.Client{Transport: transport, Timeout: gt.Patience})
		})
	}
}

// observe returns all that a client can tell of an exchange.
func observe(t *testing.T, client *http.Client, method, address string) string {
	var seen strings.Builder
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
		fmt.Fprintln(&seen, code, h["Link"])
		return nil
	}})
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+"/a%2Fb?q=1", nil)
	testenv.Must(t, err)
	request.Host, request.Header["X-Twice"] = "site.test", []string{"1", "2"}
	if method == http.MethodPost {
		request.Body, request.Trailer = io.NopCloser(strings.NewReader(strings.Repeat("up", 100000))), http.Header{"X-Sum": {"9"}}
		request.Header.Set("Expect", "100-continue")
	}
	reply, err := client.Do(request)
	if err != nil {
		return "failed"
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return "failed"
	}
	dated := reply.Header["Date"] != nil
	delete(reply.Header, "Date")
	fmt.Fprintf(&seen, "%d %v dated:%v %d:%.300s %v", reply.StatusCode, reply.Header, dated, len(body), body, reply.Trailer)
	return seen.String()
}

var likeNetHTTP = map[string]http.HandlerFunc{
	"GET nothing": func(http.ResponseWriter, *http.Request) {},
	"GET sniffed": gt.Say("<html><b>hello</b>"),
	"HEAD short":  gt.Say("<html><b>hello</b>"),
	"HEAD empty":  func(http.ResponseWriter, *http.Request) {},
	"GET long":    gt.Say(strings.Repeat("0123456789", 50000)),
	"GET request": func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Method, r.URL, r.URL.Path, r.RequestURI, r.Proto, r.Host, r.Header["Host"], r.Header["X-Twice"], r.ContentLength, r.TLS, strings.HasPrefix(r.RemoteAddr, "127.0.0.1:"))
	},
	"POST body and trailers": func(w http.ResponseWriter, r *http.Request) {
		announced := fmt.Sprint(r.Trailer)
		n, err := io.Copy(io.Discard, r.Body)
		fmt.Fprintln(w, announced, n, err, r.Trailer, r.ContentLength, r.TransferEncoding)
	},
	"POST refused unread": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) },
	"GET late header": func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("X-Late", "1")
		w.WriteHeader(http.StatusTeapot)
	},
	"GET no defaults": func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		_, _ = io.WriteString(w, "hello")
	},
	"GET bad name": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("no good", "1") },
	"GET 204": func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
		_, _ = io.WriteString(w, "dropped")
	},
	"GET flushed": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(gt.Flushing(w), "hello") },
	"GET early hints": func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
		_, _ = io.WriteString(w, "hello")
	},
	"GET trailers": func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "X-Told")
		_, _ = io.WriteString(gt.Flushing(w), "hello")
		w.Header().Set("X-Told", "1")
		w.Header().Set(http.TrailerPrefix+"X-Untold", "2")
	},
	"GET too short": func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, "hello")
	},
	"GET panic":  func(http.ResponseWriter, *http.Request) { panic("oops") },
	"GET goexit": func(http.ResponseWriter, *http.Request) { runtime.Goexit() },
	"GET abort": func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(gt.Flushing(w), "hello")
		panic(http.ErrAbortHandler)
	},
}

func TestHandlersBehaveAsUnderNetHTTP(t *testing.T) {
	for name, h := range likeNetHTTP {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, client *http.Client) {
				method, _, _ := strings.Cut(name, " ")
				want, ours := observe(t, client, method, standard(t, h)), embed(t, h)
				for range 3 { // again on a worker that was used
					if got := observe(t, client, method, ours); got != want {
						t.Fatalf("got\n%s\nand from net/http\n%s", got, want)
					}
				}
			})
		})
	}
}

func TestBothDirectionsStreamAndCancellationArrives(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		ended := make(chan error, 1)
		address := embed(t, func(w http.ResponseWriter, r *http.Request) {
			gt.Echo(w, r)
			<-r.Context().Done()
			_, err := io.WriteString(w, strings.Repeat("x", 10000))
			ended <- err
		})
		upload, feed := io.Pipe()
		go func() { _, _ = io.WriteString(feed, "ping") }()
		reply, err := client.Post("http://"+address, "text/plain", upload)
		testenv.Must(t, err)
		gt.Expect(t, reply.Body, "ping")
		_, _ = io.WriteString(feed, "pong")
		gt.Expect(t, reply.Body, "pong")
		testenv.Must(t, feed.Close())
		_ = reply.Body.Close()
		if gt.Receive(t, ended) == nil {
			t.Error("a write to a client that has gone did not fail")
		}
	})
}

func TestUnreadReplyHoldsTheHandlerUntilItsDeadline(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		var written atomic.Int64
		ended := make(chan error, 1)
		reply, err := client.Get("http://" + embed(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(gt.Flushing(w), "x")
			err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
			for piece := make([]byte, 10000); err == nil; written.Add(int64(len(piece))) {
				_, err = w.Write(piece)
			}
			ended <- err
		}))
		testenv.Must(t, err)
		defer reply.Body.Close()
		if err := gt.Receive(t, ended); !errors.Is(err, os.ErrDeadlineExceeded) || written.Load() > 64<<20 {
			t.Errorf("%d bytes were taken, and then: %v", written.Load(), err)
		}
	})
}

func TestWebSocketInAHandler(t *testing.T) {
	address := embed(t, func(w http.ResponseWriter, r *http.Request) {
		if c, err := websocket.Accept(w, r, nil); err == nil {
			kind, text, _ := c.Read(r.Context())
			_ = c.Write(r.Context(), kind, append(text, " back"...))
			_ = c.Close(websocket.StatusNormalClosure, "")
		}
	})
	c, _, err := websocket.Dial(t.Context(), "ws://"+address, nil) //nolint:bodyclose // the library owns the body
	testenv.Must(t, err)
	defer func() { _ = c.CloseNow() }()
	testenv.Must(t, c.Write(t.Context(), websocket.MessageText, []byte("hello")))
	if _, text, err := c.Read(t.Context()); string(text) != "hello back" {
		t.Errorf("got %q, %v", text, err)
	}
	if _, _, err := c.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
		t.Errorf("the close read as %v", err)
	}
}

func TestHijackerThatWritesItsOwnHeadAndOutlivesTheHandler(t *testing.T) {
	c, err := net.Dial("tcp", embed(t, func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := http.NewResponseController(w).Hijack()
		go func() {
			defer c.Close()
			_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nhi ")
			_, _ = io.CopyN(c, c, 5)
		}()
	}))
	testenv.Must(t, err)
	defer c.Close()
	_, _ = io.WriteString(c, "GET / HTTP/1.1\r\nHost: test\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nthere")
	if got, err := io.ReadAll(bufio.NewReader(c)); !strings.HasPrefix(string(got), "HTTP/1.1 101") || !strings.HasSuffix(string(got), "\r\n\r\nhi there") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestGRPCServerAsAHandler(t *testing.T) {
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	c, err := grpc.NewClient(embed(t, server.ServeHTTP), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	defer c.Close()
	if reply, err := healthpb.NewHealthClient(c).Check(t.Context(), &healthpb.HealthCheckRequest{}); reply.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestReloadAndShutdownLetAHandlerFinish(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		release := make(chan bool)
		g, err := gateway.Start(handlerConfig(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(gt.Flushing(w), "old")
			<-release
		})), nil)
		testenv.Must(t, err)
		defer g.Close()
		address := g.Addresses()[0].String()
		reply, err := client.Get("http://" + address)
		testenv.Must(t, err)
		defer reply.Body.Close()

		if err := g.Reload(&gateway.Config{}); err == nil || !strings.Contains(err.Error(), "nothing to listen on") {
			t.Errorf("an empty Config gave %v", err)
		}
		testenv.Must(t, g.Reload(handlerConfig(gt.Say("new"))))
		if got := observe(t, client, http.MethodGet, address); !strings.Contains(got, "3:new") {
			t.Errorf("after the reload: %s", got)
		}
		stopped := make(chan error, 1)
		go func() { stopped <- g.Shutdown(context.Background()) }()
		testenv.Eventually(t, "the shutdown has begun", func() bool { return g.Reload(handlerConfig(gt.Say("late"))) != nil })
		close(release)
		if body, err := io.ReadAll(reply.Body); string(body) != "old" || err != nil {
			t.Errorf("got %q, %v", body, err)
		}
		testenv.Must(t, gt.Receive(t, stopped))
	})
}

func TestCompressionCannotMakeAShortBodyLookWhole(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		headArrived := make(chan bool)
		cfg := handlerConfig(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100000")
			_, _ = io.WriteString(gt.Flushing(w), strings.Repeat("text ", 2000))
			<-headArrived
		}))
		cfg.Routes[0].Compress = &gateway.Compress{}
		g, err := gateway.Start(cfg, nil)
		testenv.Must(t, err)
		defer g.Close()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+g.Addresses()[0].String(), nil)
		testenv.Must(t, err)
		request.Header.Set("Accept-Encoding", "gzip")
		reply, err := client.Do(request)
		close(headArrived)
		testenv.Must(t, err)
		defer reply.Body.Close()
		if _, err = io.ReadAll(reply.Body); err == nil || reply.Header.Get("Content-Encoding") != "gzip" {
			t.Errorf("error %v, header %v", err, reply.Header)
		}
	})
}

func TestCancelledRequestsCannotPileUpHandlers(t *testing.T) {
	const limit = 1024
	release, begun := make(chan bool), make(chan bool)
	address := embed(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/deaf" {
			begun <- true
			<-release
		}
	})
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	status := func(ctx context.Context, path string) int {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
		testenv.Must(t, err)
		reply, err := transport.RoundTrip(request)
		if err != nil {
			return 0
		}
		defer reply.Body.Close()
		return reply.StatusCode
	}
	for range limit {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-begun; cancel() }()
		status(ctx, "/deaf")
	}
	testenv.Eventually(t, "the connection is refused", func() bool { return status(t.Context(), "/") == http.StatusServiceUnavailable })
	close(release)
	testenv.Eventually(t, "it is served again", func() bool { return status(t.Context(), "/") == http.StatusOK })
}
