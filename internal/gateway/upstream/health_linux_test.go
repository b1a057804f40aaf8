package upstream

import (
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/gateway/health"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// It is not parallel, since the limit is the whole process's.
func TestOwnLackOfDescriptorsMakesNoServerUnhealthy(t *testing.T) {
	listener := testenv.Listen(t)
	e, err := endpoint.Parse("http://" + listener.Addr().String())
	m := NewMonitor(nil, slog.New(slog.DiscardHandler))
	var limit syscall.Rlimit
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}) != nil {
		t.Fatal("cannot set the test up:", err)
	}
	defer m.Close()
	u := m.Prepare("app", &Spec{Sources: []Source{{Endpoint: e}}, Health: &health.Check{Interval: time.Millisecond, Timeout: time.Minute, Rise: 1, Fall: 1}}, nil)
	u.Start()
	time.Sleep(50 * time.Millisecond)
	unhealthyReason := u.Servers()[0].UnhealthyReason()
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil || unhealthyReason != "" {
		t.Fatalf("sickness %q, error %v", unhealthyReason, err)
	}
	_ = listener.Close()
	testenv.Eventually(t, "the server's own failure counts", func() bool { return u.Servers()[0].UnhealthyReason() != "" })
}
