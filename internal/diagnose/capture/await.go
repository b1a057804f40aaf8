package capture

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/host"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

const (
	// listenTimeout is how long a program may take to listen.
	listenTimeout = time.Minute
	// startupWait is how long to wait after a started program listens, so that the filling of its pools and tables is not
	// mistaken for a leak.
	startupWait = time.Second
	// probeTimeout is how long one of the program's own ports has to show that it serves pprof.
	probeTimeout = 2 * time.Second
)

// awaitProgram waits until the addresses that were named answer. It returns the program's pprof, if any is up.
func (s *session) awaitProgram(ctx context.Context, server *pprofServer) (*pprofServer, error) {
	s.progressf("started %s with GODEBUG=%s", s.evidence.Target, s.program.godebug)
	for runtime.GOOS == "linux" && isGoRun(s.Command) && s.program.mainProcess() == 0 && wait.For(ctx, 50*time.Millisecond) {
		continue // it is being compiled
	}
	if s.Load != nil {
		// A URL that does not parse is for the load to explain.
		if at, err := endpoint.ParseLenient(s.Load.URL); err == nil && at.Unix == "" {
			if err := awaitListener(ctx, at.Address()); err != nil {
				return nil, err
			}
		}
	}
	if server != nil {
		if err := awaitListener(ctx, server.endpoint.Address()); err != nil {
			return nil, err
		}
		s.PID = s.program.listeningOn(server.endpoint.Port)
		return server, withAdvice(server.find(ctx))
	}
	for range 4 { // most programs that listen do so at once
		if !wait.For(ctx, 25*time.Millisecond) {
			break
		}
		server = s.discover(ctx)
		if server != nil {
			return server, nil
		}
	}
	s.PID = s.program.mainProcess()
	return nil, ctx.Err()
}

func awaitListener(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, listenTimeout)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			return conn.Close()
		}
		if _, unknown := errors.AsType[*net.DNSError](err); unknown {
			return err
		}
		if !wait.For(ctx, 25*time.Millisecond) {
			return fmt.Errorf("the program did not listen on %s within a minute", address)
		}
	}
}

// discover asks each socket that the program has opened since the last call whether it serves pprof.
func (s *session) discover(ctx context.Context) (found *pprofServer) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	var first sync.Once
	for _, pid := range host.Members(s.program.cmd.Process.Pid) {
		for _, address := range host.Listeners(pid) {
			server, err := newPprofServer(address.String(), s.TLS, s.Header)
			if err != nil || s.program.probed[address.String()] {
				continue
			}
			s.program.probed[address.String()] = true
			probes.Go(func() {
				defer server.client.CloseIdleConnections()
				if server.find(ctx) == nil {
					first.Do(func() {
						found = server
						s.PID = pid
						cancel()
					})
				}
			})
		}
	}
	probes.Wait()
	return found
}

// mainProcess is the first Go program that runs with gctrace on, which a script or the go command may have
// started. It is zero if there is none.
func (p *program) mainProcess() int {
	for _, pid := range host.Members(p.cmd.Process.Pid) {
		if host.Getenv(pid, "GODEBUG") == p.godebug && host.GoVersion(pid) != "" {
			return pid
		}
	}
	return 0
}

func (p *program) listeningOn(port uint16) int {
	for _, pid := range host.Members(p.cmd.Process.Pid) {
		if slices.ContainsFunc(host.Listeners(pid), func(a netip.AddrPort) bool { return a.Port() == port }) {
			return pid
		}
	}
	return p.mainProcess()
}
