package upgrade_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const everyProtocol = `
admin: 127.0.0.1:0
shutdown: {delay: 10m, timeout: 10m}
listen:
  - {name: plain, address: "127.0.0.1:0"}
  - {name: secure, address: "127.0.0.1:0", tls: [{cert: %q, key: %q}]}
  - {name: frames, address: "127.0.0.1:0", protocol: frame, upstream: frames}
  - {name: tcp, address: "127.0.0.1:0", protocol: tcp, upstream: tcp}
upstreams:
  web: {servers: ["http://%s"]}
  tcp: {servers: ["tcp://%[3]s"]}
  grpc: {servers: ["grpc://%s"]}
  frames: {servers: ["frame://%s"]}
routes:
  - {match: {path_prefix: /grpc.testing.TestService}, upstream: grpc}
  - {upstream: web}
`

const payload = "hello"

// An exchange sends one request, and checks its answer. It is never tried again.
type exchange func() error

func TestTwentyUpgradesFailNoRequest(t *testing.T) {
	s := newSite(t, "")
	certificate := testenv.NewCertificate(t, "127.0.0.1")
	s.configure(fmt.Sprintf(everyProtocol, certificate.CertFile, certificate.KeyFile, webBackend(t), grpcBackend(t), frameBackend(t)))
	ports := s.start().awaitLogs(listening, 4)
	plain, secure, frames, tcp, admin := ports[0], ports[1], ports[2], ports[3], s.awaitLog(adminOpen)
	trust := &tls.Config{RootCAs: certificate.Roots}
	var h2 http.Protocols
	h2.SetHTTP2(true)
	h2.SetUnencryptedHTTP2(true)

	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	clients := map[string]exchange{
		"HTTP/1.1, kept alive":   rawHTTP(ctx, postRequest, payload, func() (net.Conn, error) { return net.Dial("tcp", plain) }),
		"TLS, kept alive":        rawHTTP(ctx, postRequest, payload, func() (net.Conn, error) { return tls.Dial("tcp", secure, trust) }),
		"tcp, kept open":         rawHTTP(ctx, postRequest, payload, func() (net.Conn, error) { return net.Dial("tcp", tcp) }),
		"/readyz, kept alive":    rawHTTP(ctx, readyRequest, "ok\n", func() (net.Conn, error) { return net.Dial("tcp", admin) }),
		"/readyz, new each time": func() error { return answers("ok\n")(oneShot.Get("http://" + admin + "/readyz")) }, //nolint:bodyclose // answers closes it
		"HTTP/1.1, new":          post(ctx, "http://"+plain, &http.Transport{DisableKeepAlives: true}),
		"TLS, new":               post(ctx, "https://"+secure, &http.Transport{DisableKeepAlives: true, TLSClientConfig: trust.Clone()}),
		"tcp, new":               post(ctx, "http://"+tcp, &http.Transport{DisableKeepAlives: true}),
		"h2c":                    post(ctx, "http://"+plain, &http.Transport{Protocols: &h2}),
		"HTTP/2":                 post(ctx, "https://"+secure, &http.Transport{Protocols: &h2, TLSClientConfig: trust.Clone()}),
		"HTTP/2, new":            post(ctx, "https://"+secure, &http.Transport{Protocols: &h2, TLSClientConfig: trust.Clone(), DisableKeepAlives: true}),
		"gRPC":                   unaryCalls(ctx, t, plain),
		"frames, kept open":      kept(ctx, t, frames, dialFrames),
		"frames, new":            afresh(ctx, frames, dialFrames),
		"WebSocket, kept open":   kept(ctx, t, plain, dialWebSocket),
		"WebSocket, new":         afresh(ctx, plain, dialWebSocket),
	}

	var stopped atomic.Bool
	var running sync.WaitGroup
	stop := func() {
		stopped.Store(true)
		running.Wait()
	}
	defer stop()
	counts := map[string]*atomic.Int64{}
	for name, send := range clients {
		count := new(atomic.Int64)
		counts[name] = count
		running.Go(func() {
			for !stopped.Load() && !t.Failed() {
				if err := send(); err != nil {
					t.Errorf("%s: %v", name, err)
				}
				count.Add(1)
				time.Sleep(time.Millisecond) // so that connections are at times idle, and ports do not run out
			}
		})
	}
	var retired []int
	for range 20 {
		for name, count := range counts {
			before := count.Load()
			testenv.Eventually(t, name+" goes on", func() bool { return count.Load() > before || t.Failed() })
		}
		retired = append(retired, s.upgrade())
	}
	stop()
	hangUp()
	for _, pid := range retired {
		s.awaitExit(pid)
	}
	s.wantFirstExits(0)
	if log := s.log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
		t.Error("the log has complaints")
	}
}

func webBackend(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
			return
		}
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			c := websocket.NetConn(t.Context(), socket, websocket.MessageText)
			defer c.Close()
			_, _ = io.Copy(c, c)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func grpcBackend(t *testing.T) string {
	server, listener := grpc.NewServer(), testenv.Listen(t)
	pb.RegisterTestServiceServer(server, &gatewaytest.Service{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func frameBackend(t *testing.T) string {
	server, err := frame.Listen("127.0.0.1:0", func(*frame.Request) frame.Reply { return frame.Reply{Status: frame.OK} }, nil)
	testenv.Must(t, err)
	t.Cleanup(func() { server.Close() })
	return server.Addr().String()
}

func answers(want string) func(*http.Response, error) error {
	return func(response *http.Response, err error) error {
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != http.StatusOK || string(body) != want) {
			return fmt.Errorf("got %s, %q", response.Status, body)
		}
		return err
	}
}

const (
	postRequest  = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 5\r\n\r\n" + payload
	readyRequest = "GET /readyz HTTP/1.1\r\nHost: test\r\n\r\n"
)

// rawHTTP leaves a connection only when a response says so. net/http would hide one that closed while idle.
func rawHTTP(ctx context.Context, request, want string, dial func() (net.Conn, error)) exchange {
	var c net.Conn
	return func() error {
		if c == nil {
			opened, err := dial()
			if err != nil {
				return err
			}
			context.AfterFunc(ctx, func() { _ = opened.Close() })
			c = opened
		}
		_ = c.SetDeadline(time.Now().Add(gatewaytest.Patience))
		if _, err := io.WriteString(c, request); err != nil {
			return err
		}
		response, err := http.ReadResponse(bufio.NewReader(c), nil) //nolint:bodyclose // answers closes it
		if err := answers(want)(response, err); err != nil {        //nolint:bodyclose // as above
			return err
		}
		if response.Close {
			_ = c.Close()
			c = nil
		}
		return nil
	}
}

func post(ctx context.Context, url string, transport *http.Transport) exchange {
	context.AfterFunc(ctx, transport.CloseIdleConnections)
	client := http.Client{Transport: transport, Timeout: gatewaytest.Patience}
	return func() error { return answers(payload)(client.Post(url, "text/plain", strings.NewReader(payload))) } //nolint:bodyclose // answers closes it
}

func unaryCalls(ctx context.Context, t *testing.T, address string) exchange {
	c, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry())
	testenv.Must(t, err)
	context.AfterFunc(ctx, func() { _ = c.Close() })
	return func() error {
		_, err := pb.NewTestServiceClient(c).UnaryCall(ctx, &pb.SimpleRequest{})
		return err
	}
}

// A dialer opens a connection that carries any number of exchanges.
type dialer func(ctx context.Context, address string) (send exchange, hangUp func(), err error)

func kept(ctx context.Context, t *testing.T, address string, dial dialer) exchange {
	send, hangUp, err := dial(ctx, address)
	testenv.Must(t, err)
	context.AfterFunc(ctx, hangUp)
	return send
}

func afresh(ctx context.Context, address string, dial dialer) exchange {
	return func() error {
		send, hangUp, err := dial(ctx, address)
		if err != nil {
			return err
		}
		defer hangUp()
		return send()
	}
}

func dialFrames(ctx context.Context, address string) (exchange, func(), error) {
	c, err := frame.Dial(ctx, address, nil)
	if err != nil {
		return nil, nil, err
	}
	return func() error {
		reply, err := c.Submit(ctx, []byte(payload))
		if err == nil && reply.Status != frame.OK {
			return fmt.Errorf("got status %#x", reply.Status)
		}
		return err
	}, c.Close, nil
}

func dialWebSocket(ctx context.Context, address string) (exchange, func(), error) {
	c, _, err := websocket.Dial(ctx, "ws://"+address, nil) //nolint:bodyclose // the connection owns the body
	if err != nil {
		return nil, nil, err
	}
	return func() error {
		if err := c.Write(ctx, websocket.MessageText, []byte(payload)); err != nil {
			return err
		}
		_, message, err := c.Read(ctx)
		if err == nil && string(message) != payload {
			return fmt.Errorf("got %q", message)
		}
		return err
	}, func() { _ = c.CloseNow() }, nil
}

func TestFrameClientsThatStayAreClosedInOrder(t *testing.T) {
	s := newSite(t, fmt.Sprintf(`shutdown: {timeout: 2s}
listen: [{address: "127.0.0.1:0", protocol: frame, upstream: frames}]
upstreams: {frames: {servers: ["frame://%s"]}}`, frameBackend(t))).start()
	address := s.awaitLog(listening)
	idle, busy := kept(t.Context(), t, address, dialFrames), kept(t.Context(), t, address, dialFrames)
	testenv.Must(t, idle())
	testenv.Must(t, busy())
	s.upgrade()
	testenv.Eventually(t, "the busy client is sent away", func() bool { return busy() != nil })
	s.wantFirstExits(0)
	testenv.Must(t, afresh(t.Context(), address, dialFrames)())
}
