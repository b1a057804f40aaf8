// Package capture gathers evidence from a running Go process, which it may also start and put under load.
package capture

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/host"
	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// Options say what to watch. At least one of Address, PID and Command is needed.
type Options struct {
	// Address is where pprof is served. It may lack its scheme and /debug/pprof.
	Address string
	TLS     *tls.Config
	Header  http.Header
	// PID is the process's number on this machine.
	PID int
	// Command is a program to start with gctrace on, and to stop at the end.
	Command []string
	// Duration is the length of the CPU profile. It is rounded up to whole seconds.
	Duration time.Duration
	Load     *Load
	// Progress also gets the program's own output. It must be safe for concurrent use.
	Progress io.Writer
}

// A session is one run.
type session struct {
	Options
	evidence evidence.Evidence
	// cancel stops the run early, with its cause.
	cancel context.CancelCauseFunc
	// failure is the error to return along with whatever evidence was gathered.
	failure error
	program *program
	watch   *host.Watch
	// cpuWindows are the times that the CPU profile covers.
	cpuWindows []evidence.Window
}

// Run gathers evidence until the time is up, ctx ends, or the process does. It may return both evidence and an
// error, if the process or the load failed midway. Wrong input is marked for package exit.
func Run(ctx context.Context, options Options) (*evidence.Evidence, error) {
	s := &session{Options: options, evidence: evidence.Evidence{Live: true}}
	server, err := s.check()
	if err != nil {
		return nil, exit.BadInput(err)
	}
	running, end := context.WithCancelCause(ctx)
	defer end(nil)
	s.cancel = end
	if len(s.Command) > 0 {
		s.program, err = startProgram(s.Command, s.Progress, func() { end(errExited) })
		if err != nil {
			return nil, exit.BadInput(err)
		}
	}
	err = s.run(running, server)
	s.evidence.Partial = running.Err() != nil
	s.stopProgram()
	if err != nil && !s.evidence.Partial {
		return nil, err
	}
	switch {
	case !s.evidence.Empty():
		return &s.evidence, s.failure
	case s.failure != nil:
		return nil, s.failure
	case ctx.Err() != nil:
		return nil, errors.New("interrupted before anything was measured")
	}
	return nil, fmt.Errorf("%s gave nothing to diagnose: no garbage collection and no profile", s.evidence.Target)
}

func (s *session) check() (server *pprofServer, err error) {
	if s.PID != 0 {
		if _, err := host.Start(s.PID); err != nil {
			return nil, fmt.Errorf("--pid %d: %w", s.PID, err)
		}
		s.evidence.Target = fmt.Sprint("process ", s.PID)
	}
	if s.Address != "" {
		server, err = newPprofServer(s.Address, s.TLS, s.Header)
		if err != nil {
			return nil, err
		}
	}
	if len(s.Command) > 0 {
		s.evidence.Target = s.Command[0] // its arguments may hold secrets
		if isGoRun(s.Command) {
			s.evidence.Target = "go run"
		}
	}
	return server, nil
}

func (s *session) run(ctx context.Context, server *pprofServer) (err error) {
	if s.program != nil {
		server, err = s.awaitProgram(ctx, server)
	} else if server != nil {
		err = withAdvice(server.find(ctx))
		s.evidence.Target = server.String()
	}
	if server != nil {
		defer server.client.CloseIdleConnections()
	}
	if err != nil {
		return err
	}
	if s.program != nil && server != nil && !wait.For(ctx, startupWait) {
		return nil
	}
	stopLoad, err := s.startLoad(ctx)
	if err != nil {
		return err
	}
	s.evidence.Window.Start = time.Now()
	if server == nil && ctx.Err() == nil {
		server = s.watchOnly(ctx)
	}
	if server != nil && ctx.Err() == nil {
		s.collect(ctx, server)
	}
	s.evidence.Window.Duration = time.Since(s.evidence.Window.Start)
	stopLoad()
	return nil
}

// watchOnly reads only the host's counters for the length of the run. If a started program begins to serve pprof
// meanwhile, it returns that server at once.
func (s *session) watchOnly(ctx context.Context) *pprofServer {
	s.progressf("watching %s for %s", s.evidence.Target, figure.Duration(s.Duration))
	s.watchHost()
	end := time.Now().Add(s.Duration)
	for time.Now().Before(end) && wait.For(ctx, min(time.Until(end), 200*time.Millisecond)) {
		s.readHost()
		if s.program == nil {
			continue
		}
		if server := s.discover(ctx); server != nil {
			return server
		}
		if s.PID == 0 { // a script may start it late
			s.PID = s.program.mainProcess()
			s.watchHost()
		}
	}
	fix := "name the address of its pprof as well. These lines add one: " + strings.ReplaceAll(howToAddPprof, "\n", "; ")
	s.evidence.Note("profiles", "there are none, so no line of the program can be named", fix)
	return nil
}

func (s *session) watchHost() {
	s.watch = nil
	if s.PID != 0 {
		s.watch, _ = host.Start(s.PID) // it has ended, and the cause is reported elsewhere
		s.evidence.GoVersion = host.GoVersion(s.PID)
	}
}

// readHost keeps the latest reading, since there is none to be had once the process has ended.
func (s *session) readHost() {
	if s.watch == nil {
		return
	}
	if reading, err := s.watch.Since(); err == nil {
		s.evidence.Host = reading
	} else if s.program == nil {
		s.abort(err)
	}
}

// abort ends the run because the watched process is gone.
func (s *session) abort(err error) {
	if s.program == nil && s.failure == nil { // a program's exit says more
		s.failure = err
		s.evidence.NoteLoss("run", err.Error(), "")
	}
	s.cancel(err)
}

func (s *session) progressf(format string, args ...any) {
	fmt.Fprintln(s.Progress, printable.Line(fmt.Sprintf(format, args...)))
}

// isDialFailure reports whether an error means that nothing listens at the address.
func isDialFailure(err error) bool {
	failure, is := errors.AsType[*net.OpError](err)
	return is && failure.Op == "dial" && !failure.Timeout()
}

// withAdvice adds what to try to the error of finding pprof.
func withAdvice(err error) error {
	if err == nil || errors.Is(err, errNoPprof) {
		return err
	}
	if _, answered := errors.AsType[*statusError](err); answered {
		return err
	}
	if advice := tlscompat.Advice(err, tlscompat.Flag); advice != "" {
		return fmt.Errorf("%w\n%s", err, advice)
	}
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return fmt.Errorf("%w\nname its authority with --cacert, or skip the check with -k", err)
	}
	return fmt.Errorf("%w\nIf the program serves no pprof yet, add these two lines to it:\n%s", err, howToAddPprof)
}
