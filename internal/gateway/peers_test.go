package gateway_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// run returns what an outside program wrote to its standard output.
func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testenv.Program(t, program), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%s %q: %v\n%s", program, args, err, failed.Stderr)
	}
	testenv.Must(t, err)
	return string(output)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%.2000s", part, got)
		}
	}
}

func noise(size int64) string {
	b, _ := io.ReadAll(gt.Pattern(1, size))
	return string(b)
}

func TestCurl(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		protocol      gt.Protocol
		flag, version string
	}{
		{gt.H1, "--http1.0", "1.1"}, {gt.H1, "--http1.1", "1.1"}, {gt.H1, "--http2", "1.1"}, {gt.H2, "--http2-prior-knowledge", "2"},
		{gt.H1TLS, "--http1.0", "1.1"}, {gt.H1TLS, "--http1.1", "1.1"}, {gt.H2TLS, "--http2", "2"},
	} {
		s := gt.New(t)
		s.Client = c.protocol
		g := s.Proxy(pathAndBody)
		body := noise(1100 << 10) // enough for curl to ask for 100 Continue
		curl := func(args ...string) string {
			return run(t, body, "curl", append([]string{"-q", "-sS", "--noproxy", "*", "--cacert", s.Certificate.CertFile, c.flag, g.URL + "/a"}, args...)...)
		}
		equal(t, c.flag, curl("-w", " %{http_code} %{http_version}"), "/a 200 "+c.version)
		equal(t, c.flag+" upload", curl("--data-binary", "@-") == "/a"+body, true)
		wantText(t, strings.ToLower(curl("--head")), "content-length: 2\r\n")
	}
}

func TestNghttp(t *testing.T) {
	t.Parallel()
	for _, protocol := range []gt.Protocol{gt.H2, gt.H2TLS} {
		s := gt.New(t)
		s.Client = protocol
		g := s.Proxy(pathAndBody)
		body := noise(300_000)
		smallWindows := run(t, body, "nghttp", "-y", "--window-bits=10", "--padding=100", "--continuation", "--header-table-size=0", "--data=-", g.URL+"/a")
		equal(t, "echo", smallWindows == "/a"+body, true)
		equal(t, "many streams", run(t, "", "nghttp", "-y", "--multiply=200", g.URL+"/a"), strings.Repeat("/a", 200))
	}
}

func TestGrpcurlWithReflection(t *testing.T) {
	t.Parallel()
	for protocol, security := range map[gt.Protocol]string{gt.H2: "-plaintext", gt.H2TLS: "-insecure"} {
		s := gt.New(t)
		s.Client, s.Server = protocol, protocol
		g := s.Before(s.GRPCBackend(&gt.Service{Name: "behind"}))
		const service = "grpc.testing.TestService"
		wantText(t, run(t, "", "grpcurl", security, g.Address, "list"), service)
		wantText(t, run(t, "{}", "grpcurl", security, "-d", "@", g.Address, service+"/UnaryCall"), `"behind"`)
		wantText(t, run(t, `{"payload": {"body": "b25l"}} {"payload": {"body": "dHdv"}}`, "grpcurl", security, "-d", "@", g.Address, service+"/FullDuplexCall"), "b25l", "dHdv")
	}
}

// page waits in its image, which holds back the load event, until its script has reported.
const page = `<img src="/wait"><script>(async () => {
  const seen = [performance.getEntriesByType("navigation")[0].nextHopProtocol];
  try {
    document.cookie = "a=1"; document.cookie = "b=2";
    const replies = await Promise.all(Array.from({length: 50}, () => fetch("/echo", {method: "POST", body: "x".repeat(40000)})));
    seen.push(replies[0].headers.get("Got-Cookie"), (await Promise.all(replies.map(r => r.text()))).join("").length);
    seen.push(await new Promise((resolve, reject) => {
      const socket = new WebSocket("wss://" + location.host + "/socket", "chat");
      socket.onopen = () => socket.send("tunnelled");
      socket.onmessage = event => resolve(event.data);
      socket.onerror = reject;
    }));
  } catch (error) { seen.push(error); }
  await fetch("/report", {method: "POST", body: seen.join("|")});
})()</script>`

func TestChromiumOverHTTP2(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Client = gt.H2TLS
	report, reported := make(chan string, 1), make(chan bool)
	site := http.NewServeMux()
	site.Handle("/{$}", gt.Say("<!doctype html>"+page))
	site.HandleFunc("/echo", gt.Echo)
	site.HandleFunc("/socket", echoWebSocket)
	site.HandleFunc("/wait", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-reported:
		case <-r.Context().Done():
		}
	})
	site.HandleFunc("/report", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		report <- string(body)
		close(reported)
	})
	g := s.Proxy(site.ServeHTTP)

	key := sha256.Sum256(s.Certificate.Leaf.RawSubjectPublicKeyInfo)
	args := append(strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom"),
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+t.TempDir(), "--ignore-certificate-errors-spki-list="+base64.StdEncoding.EncodeToString(key[:]))
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	run(t, "", "chromium", append(args, g.URL)...)
	equal(t, "the page saw", gt.Receive(t, report), "h2|a=1; b=2|2000000|tunnelled")
}

// startNginx serves dir on a Unix socket. It closes each connection after three requests.
func startNginx(t *testing.T, dir string) (socket string) {
	socket = filepath.Join(dir, "nginx.sock")
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, `
		daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off; keepalive_requests 3; client_max_body_size 1k; gzip on; gzip_proxied any; gzip_types *;
			client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
			server { listen unix:%s; root %s; }
		}`, socket, dir), 0o600))
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Eventually(t, "nginx listens", func() bool {
		c, err := net.Dial("unix", socket)
		return err == nil && c.Close() == nil
	})
	return socket
}

func TestNginxAsABackend(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H2TLS, Server: gt.H1}}, func(t *testing.T, s *gt.Setup) {
		dir, file := shortTempDir(t), noise(500_000)
		testenv.Must(t, os.WriteFile(filepath.Join(dir, "file"), []byte(file), 0o600))
		g := s.Start("upstreams: {app: {servers: 'unix://%s'}}", startNginx(t, dir))
		for range 2 {
			tag := g.Get("/file").Want(200, file).Header.Get("ETag")
			g.Get("/file", "If-None-Match: "+tag).Want(304, "")
			g.Get("/file", "Range: bytes=10-19").Want(206, file[10:20])
			g.Get("/file", "Accept-Encoding: gzip").WantStatus(200).WantHeader("Content-Encoding", "gzip")
			g.Do(g.Request("HEAD", "/file", nil)).Want(200, "").WantHeader("Content-Length", "500000")
			g.Post("/file", "x").WantStatus(405)
			g.Post("/file", file).WantStatus(413)
		}
		g.AwaitMetric(0, "errors_total")
	})
}
