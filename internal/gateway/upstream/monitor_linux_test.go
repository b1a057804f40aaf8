package upstream

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/gateway/health"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A checkedServer is a server that notes which paths were checked. It holds each check until it is released.
type checkedServer struct {
	release chan struct{}

	mu      sync.Mutex
	paths   map[string]bool
	waiting int
}

func (s *checkedServer) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.paths[r.URL.Path] = true
	s.waiting++
	s.mu.Unlock()
	<-s.release
	s.mu.Lock()
	s.waiting--
	s.mu.Unlock()
}

func (s *checkedServer) counts() (checked, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.paths), s.waiting
}

// It is not parallel, since the limit is the whole process's.
func TestThousandsOfChecksFitInFewDescriptors(t *testing.T) {
	const upstreams, descriptors = 3000, 1024
	var limit syscall.Rlimit
	testenv.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	testenv.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptors, Max: limit.Max}))
	defer func() { testenv.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	backend, listener := &checkedServer{release: make(chan struct{}), paths: map[string]bool{}}, testenv.Listen(t)
	go func() { _ = http.Serve(listener, backend) }()
	e, err := endpoint.Parse("http://" + listener.Addr().String())
	testenv.Must(t, err)

	m := NewMonitor(nil, slog.New(slog.DiscardHandler))
	defer m.Close()
	var all []*Upstream
	began := time.Now()
	for i := range upstreams {
		check := &health.Check{Path: fmt.Sprint("/", i), Interval: time.Hour, Timeout: time.Minute, Rise: 1, Fall: 1}
		all = append(all, m.Prepare(fmt.Sprint(i), &Spec{Sources: []Source{{Endpoint: e}}, Health: check}, nil))
		all[i].Start()
	}
	testenv.Eventually(t, "twice as many checks are due as may run", func() bool { return len(all[descriptors/2].checkSlots) == 1 })
	if _, waiting := backend.counts(); waiting > descriptors/4 {
		t.Errorf("%d checks run at once", waiting)
	}
	close(backend.release)
	testenv.Eventually(t, "every server is checked", func() bool {
		checked, _ := backend.counts()
		return checked == upstreams
	})
	if took := time.Since(began); took < (upstreams-1)*firstCheckGap {
		t.Errorf("the checks were not spread out: all were made in %v", took)
	}
	for _, u := range all {
		if unhealthyReason := u.Servers()[0].UnhealthyReason(); unhealthyReason != "" {
			t.Fatalf("upstream %s: %s", u.Name, unhealthyReason)
		}
	}
}
