package capture

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/host"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// TestMain lets this binary be the program that is started.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || !strings.HasPrefix(os.Args[1], "role=") {
		os.Exit(m.Run())
	}
	fmt.Fprintln(os.Stderr, "GODEBUG is", os.Getenv("GODEBUG"))
	runtime.GC()
	runtime.GC() // the first cycle's line is surely out once this returns
	switch os.Args[1] {
	case "role=crash":
		os.Exit(3)
	case "role=server":
		for _, handler := range []http.Handler{http.NotFoundHandler(), service()} {
			listener, _ := net.Listen("tcp", "127.0.0.1:0")
			go func() { _ = http.Serve(listener, handler) }()
		}
	case "role=starter":
		p, _ := startProgram([]string{os.Args[0], "role=deaf"}, io.Discard, func() {})
		fmt.Println(p.cmd.Process.Pid)
		os.Exit(0)
	}
	if os.Args[1] == "role=deaf" {
		signal.Ignore(syscall.SIGTERM)
	}
	time.Sleep(time.Minute)
}

func output(t *testing.T) (io.Writer, func() string) {
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file, func() string {
		text, _ := os.ReadFile(file.Name())
		return string(text)
	}
}

func TestAScriptsServerIsFoundAndStopped(t *testing.T) {
	t.Setenv("GODEBUG", "madvdontneed=1")
	progress, said := output(t)
	s := &session{Options: Options{Progress: progress}}
	var err error
	s.program, err = startProgram([]string{"sh", "-c", `"$0" role=server & wait`, os.Args[0]}, progress, func() {})
	if err != nil {
		t.Fatal(err)
	}
	group := s.program.cmd.Process.Pid
	testenv.Eventually(t, "its pprof is found", func() bool { return s.discover(t.Context()) != nil })
	if s.PID == group || s.PID != s.program.mainProcess() {
		t.Errorf("the server is process %d, under %d", s.PID, group)
	}
	s.stopProgram()
	testenv.Eventually(t, "all have ended", func() bool { return len(host.Members(group)) == 0 })
	if s.failure != nil || s.evidence.GC.Forced == 0 || said() != "GODEBUG is madvdontneed=1,gctrace=1\n" {
		t.Errorf("%v with %+v, after %q", s.failure, s.evidence.GC, said())
	}
}

func TestAProgramThatCrashesIsStillReported(t *testing.T) {
	progress, _ := output(t)
	e, err := Run(t.Context(), Options{Command: []string{os.Args[0], "role=crash"}, Duration: time.Hour, Progress: progress})
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || e == nil || e.GC.Cycles == 0 {
		t.Errorf("%v with %+v", err, e)
	}
}

func TestAProgramEndsWithItsStarter(t *testing.T) {
	progress, said := output(t)
	starter, err := startProgram([]string{os.Args[0], "role=starter"}, progress, func() {})
	if err != nil {
		t.Fatal(err)
	}
	<-starter.exited
	starter.stop()
	var group int
	for line := range strings.Lines(said()) {
		_, _ = fmt.Sscan(line, &group)
	}
	if group == 0 {
		t.Fatalf("the starter said %q", said())
	}
	testenv.Eventually(t, "the program has ended", func() bool { return len(host.Members(group)) == 0 })
}
