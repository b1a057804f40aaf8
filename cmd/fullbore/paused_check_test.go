//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestPauseOfTheGatewayFailsNoHealthCheck(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	var checks atomic.Int64
	resumed := make(chan struct{})
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		checks.Add(1)
		select {
		case <-resumed:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(backend.Close)
	text := fmt.Sprintf("listen: 127.0.0.1:0\nupstreams: {app: {servers: %q, health: {path: /, interval: 10ms, timeout: %v}}}\nroutes: {upstream: app}",
		backend.URL, timeout)
	gateway := launch(t, "serve", "-f", testenv.TempFile(t, "fullbore.yaml", text))
	testenv.Eventually(t, "a check is under way", func() bool { return checks.Load() > 0 })

	testenv.Must(t, gateway.cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(timeout + timeout/10)
	testenv.Must(t, gateway.cmd.Process.Signal(syscall.SIGCONT))
	time.Sleep(timeout / 20) // so that the answer does not race a timer that is overdue
	close(resumed)
	testenv.Eventually(t, "more checks are made", func() bool { return checks.Load() > 3 })
	if log := testenv.ReadFile(t, gateway.log); strings.Contains(log, "unhealthy") {
		t.Errorf("the server was blamed:\n%s", log)
	}
}
