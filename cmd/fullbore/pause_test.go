//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestPausedGatewayReadsBeforeItJudges(t *testing.T) {
	const requests, timeout = 300, 3 * time.Second // more than one poll returns
	for _, scheme := range []string{"http", "h2c"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			var arrived atomic.Int32
			paused, body := make(chan struct{}), strings.Repeat("x", 10<<10)
			backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				arrived.Add(1)
				if r.URL.Path == "/never" {
					<-r.Context().Done()
					return
				}
				select {
				case <-paused:
					_, _ = io.WriteString(w, body)
				case <-r.Context().Done():
				}
			}))
			backend.Config.Protocols = new(http.Protocols)
			backend.Config.Protocols.SetHTTP1(true)
			backend.Config.Protocols.SetUnencryptedHTTP2(true)
			backend.Start()
			t.Cleanup(backend.Close)
			g := launch(t, "serve", "-f", testenv.TempFile(t, "fullbore.yaml", fmt.Sprintf(`
listen: 127.0.0.1:0
upstreams: {app: {servers: ["%s://%s"], timeouts: {response: %v}}}
routes: {upstream: app}`, scheme, backend.Listener.Addr(), timeout)))
			url := "http://" + g.logged(listening, 1)

			var clients sync.WaitGroup
			post := func(path string, want int) {
				response, err := http.Post(url+path, "text/plain", strings.NewReader("order"))
				if err != nil {
					t.Error(err)
					return
				}
				defer response.Body.Close()
				if got, _ := io.ReadAll(response.Body); response.StatusCode != want || want == http.StatusOK && string(got) != body {
					t.Errorf("%s got %d with %d bytes, want %d", path, response.StatusCode, len(got), want)
				}
			}
			for range requests {
				clients.Go(func() { post("/", http.StatusOK) })
			}
			clients.Go(func() { post("/never", http.StatusGatewayTimeout) })
			testenv.Eventually(t, "the server has every request", func() bool { return arrived.Load() > requests })
			testenv.Must(t, g.cmd.Process.Signal(syscall.SIGSTOP))
			close(paused)
			time.Sleep(timeout + timeout/10)
			testenv.Must(t, g.cmd.Process.Signal(syscall.SIGCONT))
			clients.Wait()
		})
	}
}
