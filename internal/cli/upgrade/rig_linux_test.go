package upgrade_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/fullbore-go/fullbore/internal/cli"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// asFullbore makes the test binary act as the command.
const asFullbore = "UPGRADE_TEST_AS_FULLBORE"

func TestMain(m *testing.M) {
	if os.Getenv(asFullbore) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	gatewaytest.Main(m)
}

// A site is a folder with a binary, a config file and a pid file, and the processes that serve from it.
type site struct {
	t     *testing.T
	dir   string
	first *exec.Cmd
}

var serveArgs = []string{"serve", "-f", "fullbore.yaml", "--pid-file", "pid"}

// says is a configuration that answers every request with a text. Its delay would outlast any test.
func says(text, keys string) string {
	return fmt.Sprintf("routes: [{respond: {body: %s}}]\nshutdown: {delay: 10m}\n%s\n", text, keys)
}

// noDelay is for a test that ends its gateway by a signal.
func noDelay(config string) string { return strings.Replace(config, "10m", "0s", 1) }

const onePort = "listen: 127.0.0.1:0"

func newSite(t *testing.T, config string) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	s.configure(config)
	s.installReal()
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) configure(config string) { testenv.WriteFile(s.t, s.dir, "fullbore.yaml", config) }

func (s *site) self() string {
	self, err := os.Executable()
	testenv.Must(s.t, err)
	return self
}

func (s *site) link(target string) {
	testenv.Must(s.t, os.Symlink(target, s.path("next")))
	testenv.Must(s.t, os.Rename(s.path("next"), s.path("fullbore")))
}

func (s *site) installReal() { s.link(s.self()) }

// shell runs a command in the folder. Programs are written that way, since a file that this process has
// open for writing passes into the forks of parallel tests, and then cannot be run.
func (s *site) shell(script string, args ...string) {
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = s.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// installScript puts a script in the binary's place. $REAL is the binary.
func (s *site) installScript(body string) {
	s.shell(`printf '#!/bin/sh\n%s\n' "$1" >next; chmod +x next; mv next fullbore`, body)
}

// installGated puts a binary in place that starts only once openGate is called.
func (s *site) installGated() {
	s.installScript(`echo "gated $$" >&2; until [ -e gate ]; do sleep 0.02; done; exec "$REAL" "$@"`)
}

func (s *site) openGate() { testenv.WriteFile(s.t, s.dir, "gate", "") }

// launch starts a command in a process group that ends with the test.
func (s *site) launch(cmd *exec.Cmd, env ...string) {
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testenv.Must(s.t, err)
	defer log.Close()
	cmd.Dir = s.dir
	cmd.Stderr = log
	cmd.Env = append(os.Environ(), asFullbore+"=1", "REAL="+s.self(), "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0", "NOTIFY_SOCKET=")
	cmd.Env = append(cmd.Env, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testenv.Must(s.t, cmd.Start())
	s.first = cmd
	s.t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if s.t.Failed() {
			s.t.Log(s.log())
		}
	})
}

func (s *site) start(env ...string) *site {
	s.launch(exec.Command("./fullbore", serveArgs...), env...)
	s.awaitLog("msg=listening")
	return s
}

func (s *site) log() string { return testenv.ReadFile(s.t, s.path("log")) }

// awaitLog returns the last group of the pattern's first match.
func (s *site) awaitLog(pattern string) string { return s.awaitLogs(pattern, 1)[0] }

// awaitLogs waits for a number of matches, and returns the last group of each.
func (s *site) awaitLogs(pattern string, count int) (found []string) {
	s.t.Helper()
	wanted := regexp.MustCompile(pattern)
	var matches [][]string
	testenv.Eventually(s.t, "the log has "+pattern, func() bool {
		matches = wanted.FindAllStringSubmatch(s.log(), -1)
		return len(matches) >= count
	})
	for _, match := range matches {
		found = append(found, match[len(match)-1])
	}
	return found
}

const listening, adminOpen = `listening address=(\S+)`, `admin port open" address=(\S+)`

func (s *site) pid() int {
	s.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSuffix(testenv.ReadFile(s.t, s.path("pid")), "\n"))
	testenv.Must(s.t, err)
	return pid
}

func (s *site) signal(signal syscall.Signal) { testenv.Must(s.t, syscall.Kill(s.pid(), signal)) }

// upgrade returns the old process's id, once the pid file names another.
func (s *site) upgrade() (old int) {
	s.t.Helper()
	old = s.pid()
	s.signal(syscall.SIGUSR2)
	s.awaitSuccessor(old)
	return old
}

func (s *site) awaitSuccessor(old int) {
	s.t.Helper()
	testenv.Eventually(s.t, "the pid file changes", func() bool { return s.pid() != old })
}

func isRunning(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return false
	}
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // the first shows as a zombie while others still hold the files
	return !strings.Contains(string(stat), ") Z ") || len(threads) > 1
}

func (s *site) awaitExit(pid int) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint("process ", pid, " ends"), func() bool { return !isRunning(pid) })
}

func (s *site) wantFirstExits(code int) {
	s.t.Helper()
	s.awaitExit(s.first.Process.Pid)
	_ = s.first.Wait()
	if got := s.first.ProcessState.ExitCode(); got != code {
		s.t.Errorf("the first process exits with %d, want %d", got, code)
	}
}

func (s *site) wantNoPidFile() {
	s.t.Helper()
	if _, err := os.Stat(s.path("pid")); err == nil {
		s.t.Error("the pid file is still there")
	}
}

func get(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

var oneShot = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: gatewaytest.Patience}

func (s *site) want(target, body string) {
	s.t.Helper()
	if got, err := get(oneShot, "http://"+target); err != nil || got != body {
		s.t.Errorf("%s says %q, %v; want %q", target, got, err, body)
	}
}

func (s *site) wantClosed(address string) {
	s.t.Helper()
	if c, err := net.Dial("tcp", address); err == nil {
		_ = c.Close()
		s.t.Errorf("%s is still open", address)
	}
}
