//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const soakConfig = `
listen: [{address: "127.0.0.1:0"}, {address: "localhost:0", protocol: frame, upstream: frames}%s]
admin: 127.0.0.1:0
access_log: access.log
upstreams:
  web: {servers: ["http://%[2]s", "http://%[3]s"], health: {path: /, interval: 1s}}
  shared: {servers: ["h2c://%[2]s", "h2c://%[3]s"], timeouts: {response: %[7]ds}}
  steady: {servers: ["grpc://%[3]s"]}
  sockets: {servers: ["%[4]s"]}
  frames: {servers: ["frame://%[5]s", "frame://%[6]s"]}
routes:
  - {upstream: web, name: web-%[7]d}
  - {upstream: shared, match: {path: /shared}}
  - {upstream: shared, match: {grpc_service: grpc.health.v1.Health}}
  - {upstream: steady, match: {grpc_service: grpc.health.v1.Health, grpc_method: Watch}}
  - {upstream: sockets, match: {path: /socket}}
`

// A process is a fullbore server that a test may kill and start again.
type process struct {
	t   *testing.T
	cmd *exec.Cmd
	log string
}

func launch(t *testing.T, args ...string) *process {
	p := &process{t: t, cmd: exec.Command("fullbore", args...), log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.cmd.Stderr = log
	if p.cmd.Start() != nil {
		t.Fatal("cannot start", args)
	}
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() { _, _ = p.cmd.Process.Kill(), p.cmd.Wait() }

// logged waits for the nth match of a pattern in the log, from 1, and returns its last group.
func (p *process) logged(pattern string, n int) (found string) {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	testenv.Eventually(p.t, fmt.Sprint(p.cmd.Args, " logs ", pattern), func() bool {
		text, _ := os.ReadFile(p.log)
		if all := wanted.FindAllStringSubmatch(string(text), n); len(all) == n {
			found = all[n-1][len(all[n-1])-1]
		}
		return found != ""
	})
	return found
}

const listening = `listening.* address=(\S+)`

// steadyPort is a free port below the range that the system gives out, so that nothing takes it while
// its backend is down.
func steadyPort(t *testing.T, skip int) string {
	for port := 20000 + (os.Getpid()*16+skip*4)%12000; ; port++ {
		address := "127.0.0.1:" + strconv.Itoa(port)
		if l, err := net.Listen("tcp", address); err == nil {
			_ = l.Close()
			return address
		} else if port > 32000 {
			t.Fatal(err)
		}
	}
}

// TestSoak reloads the gateway 100 times under load on every protocol, while backends are killed and
// started again. FULLBORE_SOAK=10m spreads that over ten minutes, and checks memory and descriptors too.
func TestSoak(t *testing.T) {
	const reloads, killEvery = 100, 10
	length, _ := time.ParseDuration(os.Getenv("FULLBORE_SOAK"))
	t.Chdir(t.TempDir())
	mortalArgs := [][]string{{"echo", "--listen", steadyPort(t, 0)}, {"echo", "--listen", steadyPort(t, 1), "--protocol", "frame"}}
	mortals := []*process{launch(t, mortalArgs[0]...), launch(t, mortalArgs[1]...)}
	sockets := httptest.NewServer(http.HandlerFunc(echoSocket))
	defer sockets.Close()
	steady := launch(t, "echo", "--listen", "127.0.0.1:0").logged(listening, 1)
	steadyFrames := launch(t, "echo", "--listen", "127.0.0.1:0", "--protocol", "frame").logged(listening, 1)
	write := func(n int) {
		extra := []string{"", `, "127.0.0.1:0"`}[n%2]
		text := fmt.Sprintf(soakConfig, extra, mortalArgs[0][2], steady, sockets.URL, mortalArgs[1][2], steadyFrames, 60+n)
		if err := os.WriteFile("fullbore.yaml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(0)
	gateway := launch(t, "serve", "-f", "fullbore.yaml")
	admin := gateway.logged(`admin port open" address=(\S+)`, 1)
	load := startSoakLoad(t, gateway.logged(listening, 1), gateway.logged(listening, 2))
	defer load.stop()

	var memory, files []float64
	for n := 1; n <= reloads; n++ {
		write(n)
		_ = gateway.cmd.Process.Signal(syscall.SIGHUP)
		gateway.logged("msg=reloaded", n)
		time.Sleep(length / reloads)
		for i, p := range mortals {
			switch n % killEvery {
			case killEvery / 2:
				p.kill()
			case killEvery/2 + 2:
				mortals[i] = launch(t, mortalArgs[i]...)
				mortals[i].logged(listening, 1)
			}
		}
		if n%killEvery == 0 && length > 0 {
			memory, files = append(memory, gauge(admin, "process_resident_memory_bytes")/(1<<20)), append(files, gauge(admin, "process_open_fds"))
		}
	}
	t.Logf("%d requests succeeded and %d met a dying backend; MiB: %.1f; descriptors: %v", load.good.Load(), load.excused.Load(), memory, files)
	if last := len(memory) - 1; length > 0 && (memory[last] > memory[2]*1.15 || files[last] > files[2]+16) {
		t.Error("memory or descriptors grew")
	}
}

func gauge(admin, name string) (value float64) {
	page, _ := get("http://" + admin + "/metrics")
	if found := regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(page); found != nil {
		value, _ = strconv.ParseFloat(found[1], 64)
	}
	return value
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	if c, err := websocket.Accept(w, r, nil); err == nil {
		stream := websocket.NetConn(r.Context(), c, websocket.MessageText)
		_, _ = io.Copy(stream, stream)
	}
}

// errExcused is a failure that a killed backend may cause: a reply that had begun, or a call that may
// have been processed.
var errExcused = errors.New("met a dying backend")

type soakLoad struct {
	t             *testing.T
	stopping      atomic.Bool
	callers       sync.WaitGroup
	good, excused atomic.Int64
}

func (l *soakLoad) stop() {
	l.stopping.Store(true)
	l.callers.Wait()
}

func (l *soakLoad) repeat(name string, callers int, call func(context.Context) error) {
	for range callers {
		l.callers.Go(func() {
			for once := true; once || !l.stopping.Load(); time.Sleep(5 * time.Millisecond) {
				ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
				err := call(ctx)
				cancel()
				once = false
				switch {
				case err == nil:
					l.good.Add(1)
				case errors.Is(err, errExcused):
					l.excused.Add(1)
				default:
					l.t.Errorf("%s: %v", name, err)
					return
				}
			}
		})
	}
}

func startSoakLoad(t *testing.T, address, frames string) *soakLoad {
	l := &soakLoad{t: t}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, h2 := range []bool{false, true} {
		transport := &http.Transport{Protocols: new(http.Protocols), MaxIdleConnsPerHost: 16}
		transport.Protocols.SetHTTP1(!h2)
		transport.Protocols.SetUnencryptedHTTP2(h2)
		for _, path := range []string{"/", "/shared"} {
			l.repeat(fmt.Sprint("GET ", path, " with HTTP/2 ", h2), 3, func(ctx context.Context) error {
				return getWhole(ctx, transport, "http://"+address+path+"?size=2000&delay=5ms")
			})
		}
	}

	channel, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	t.Cleanup(func() { _ = channel.Close() })
	l.repeat("a gRPC call", 3, func(ctx context.Context) error {
		_, err := health.NewHealthClient(channel).Check(ctx, &health.HealthCheckRequest{})
		if status.Code(err) == codes.Unavailable && strings.HasPrefix(status.Convert(err).Message(), "fullbore: ") {
			return errExcused
		}
		return err
	})
	watch, err := health.NewHealthClient(channel).Watch(t.Context(), &health.HealthCheckRequest{})
	check(err)
	_, err = watch.Recv()
	check(err)
	go func() { _, _ = watch.Recv() }() // so that its end is noticed
	l.repeat("an open gRPC stream", 1, func(context.Context) error { return watch.Context().Err() })

	socket, _, err := websocket.Dial(t.Context(), "ws://"+address+"/socket", nil) //nolint:bodyclose // the library owns the body
	check(err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	l.repeat("an open WebSocket", 1, func(ctx context.Context) error {
		err := socket.Write(ctx, websocket.MessageText, []byte("ping"))
		_, _, readErr := socket.Read(ctx)
		return errors.Join(err, readErr)
	})

	client, err := frame.Dial(t.Context(), frames, nil)
	check(err)
	t.Cleanup(client.Close)
	l.repeat("a frame", 3, func(ctx context.Context) error {
		reply, err := client.Submit(ctx, []byte("hello"))
		switch {
		case err != nil || reply.Status == frame.OK:
			return err
		case reply.Status == 0xFF:
			return errExcused
		}
		return fmt.Errorf("result %#x", reply.Status)
	})
	return l
}

func getWhole(ctx context.Context, transport *http.Transport, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	switch body, err := io.ReadAll(reply.Body); {
	case reply.StatusCode == http.StatusOK && err != nil:
		return errExcused
	case reply.StatusCode != http.StatusOK || len(body) != 2000:
		return fmt.Errorf("%s: %.100s", reply.Status, body)
	}
	return nil
}

func TestWatchReloadsAndOutlivesABadFile(t *testing.T) {
	t.Chdir(t.TempDir())
	backend := launch(t, "echo", "--listen", "127.0.0.1:0").logged(listening, 1)
	save := func(route string) {
		text := fmt.Sprintf("listen: 127.0.0.1:0\nupstreams: {app: {servers: 'http://%s'}}\nroutes: %s", backend, route)
		if err := os.WriteFile("fullbore.yaml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("{upstream: app}")
	gateway := launch(t, "serve", "-f", "fullbore.yaml", "--watch")
	address := gateway.logged(listening, 1)
	want := func(status string) {
		t.Helper()
		if page, err := get("http://" + address + "/old"); !strings.HasPrefix(page, status) {
			t.Errorf("got %q, %v", page, err)
		}
	}
	save("{upstream: ap}")
	gateway.logged(`reload failed.*fullbore.yaml:3:.*did you mean`, 1)
	want("200")
	save("{upstream: app, match: {path: /new}}")
	gateway.logged("msg=reloaded", 1)
	want("404")
}
