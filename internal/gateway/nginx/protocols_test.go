package nginx_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// onBoth runs a test on nginx's port called http, and then on the gateway's.
func onBoth(t *testing.T, site string, test func(t *testing.T, address string)) {
	p := startPair(t, map[string]string{"site.conf": site})
	if len(p.result.Losses) > 0 {
		t.Errorf("losses are %q", p.result.Losses)
	}
	t.Run("nginx", func(t *testing.T) { test(t, p.ports["http"]) })
	t.Run("gateway", func(t *testing.T) { test(t, p.ours[p.ports["http"]]) })
}

func serve(t *testing.T, handler http.HandlerFunc) net.Addr {
	listener := testenv.Listen(t)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr()
}

func TestGRPCSideBySide(t *testing.T) {
	t.Parallel()
	listener, server := testenv.Listen(t), grpc.NewServer()
	pb.RegisterTestServiceServer(server, &gatewaytest.Service{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	site := fmt.Sprintf(`upstream rpc { server %s; }
		server {
		  listen <port:http> http2;
		  location /grpc.testing.TestService { grpc_pass grpc://rpc; grpc_set_header X-Real-IP $remote_addr; }
		  location = /grpc.testing.TestService/CacheableUnaryCall { deny all; }
		}`, listener.Addr())
	onBoth(t, site, func(t *testing.T, address string) {
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		testenv.Must(t, err)
		defer conn.Close()
		client := pb.NewTestServiceClient(conn)
		_, err = client.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(codes.NotFound)}})
		_, refusal := client.CacheableUnaryCall(t.Context(), &pb.SimpleRequest{})
		if status.Code(err) != codes.NotFound || status.Code(refusal) != codes.PermissionDenied {
			t.Errorf("got %v, and %v", err, refusal)
		}
		// client_max_body_size counts a stream's messages together, so 1 MiB has room for 15 of these.
		stream, err := client.FullDuplexCall(t.Context())
		testenv.Must(t, err)
		for i := range 16 {
			_ = stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: make([]byte, 64<<10)}})
			if _, err = stream.Recv(); (err == nil) != (i < 15) {
				t.Fatalf("message %d: %v", i, err)
			}
		}
	})
}

func TestMirrorSideBySide(t *testing.T) {
	t.Parallel()
	copies := make(chan string, 2)
	canary := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		copies <- fmt.Sprint(r.Method, " ", r.RequestURI, " ", len(body))
	})
	p := startPair(t, map[string]string{"site.conf": fmt.Sprintf(`server {
		  listen <port:http>;
		  location / { mirror /mirror; proxy_pass http://<backend:app>; }
		  location = /mirror { internal; proxy_pass http://%s$request_uri; }
		}`, canary)})
	p.compare("200 http POST m.test/a?b=c | body 5000")
	for range 2 {
		if got := gatewaytest.Receive(t, copies); got != "POST /a?b=c 5000" {
			t.Errorf("the copy is %q", got)
		}
	}
}

func TestWebSocketSideBySide(t *testing.T) {
	t.Parallel()
	app := serve(t, func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: %s\r\n\r\n%s\n", r.Header.Get("Upgrade"), r.RequestURI)
		_, _ = io.Copy(conn, buffered.Reader)
	})
	site := fmt.Sprintf(`map $http_upgrade $connection_upgrade { default upgrade; '' close; }
		server {
		  listen <port:http>;
		  gzip on;
		  location /ws/ {
		    proxy_pass http://%s/;
		    proxy_http_version 1.1;
		    proxy_set_header Upgrade $http_upgrade;
		    proxy_set_header Connection $connection_upgrade;
		  }
		}`, app)
	onBoth(t, site, func(t *testing.T, address string) {
		conn, err := net.Dial("tcp", address)
		testenv.Must(t, err)
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(gatewaytest.Patience))
		fmt.Fprint(conn, "GET /ws/chat HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
		reader := bufio.NewReader(conn)
		response, err := http.ReadResponse(reader, nil)
		testenv.Must(t, err)
		defer response.Body.Close()
		target, _ := reader.ReadString('\n')
		fmt.Fprintln(conn, "hello")
		echo, _ := reader.ReadString('\n')
		if got := fmt.Sprint(response.StatusCode, " ", target, echo); got != "101 /chat\nhello\n" {
			t.Errorf("got %q", got)
		}
	})
}

// Debian's nginx has stream in a package of its own, so only the gateway runs this.
func TestStreamIsServed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "nginx.conf", fmt.Sprintf(`stream {
		  upstream db { server 127.0.0.1:2 down; server %s; }
		  server { listen 5432; proxy_pass db; proxy_timeout 1m; }
		}`, serve(t, gatewaytest.Say("hello"))))
	p := &pair{t: t, ports: map[string]string{"db": "tcp4/:5432"}, ours: map[string]string{}}
	p.startGateway(dir)
	if got := p.send(p.ours["tcp4/:5432"], "db GET a/"); got.Body != "hello" || len(p.result.Losses) > 0 {
		t.Errorf("got %+v from\n%s", got, p.result.YAML)
	}
}
