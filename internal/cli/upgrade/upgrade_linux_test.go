package upgrade_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestEveryPortPassesAndTheOldProcessEnds(t *testing.T) {
	const ports = "listen: [{name: a, address: '127.0.0.1:0'}, {name: b, address: '127.0.0.1:0'}]\nadmin: 127.0.0.1:0"
	s := newSite(t, says("old", ports)).start()
	addresses, admin := s.awaitLogs(listening, 2), s.awaitLog(adminOpen)
	s.configure(`listen: [{name: b, address: '127.0.0.1:0'}, {name: a, address: '127.0.0.1:0'}]
admin: 127.0.0.1:0
routes: [{match: {listener: a}, respond: {body: a}}, {match: {listener: b}, respond: {body: b}}]`)
	s.upgrade()
	s.want(addresses[0], "a")
	s.want(addresses[1], "b")
	s.wantFirstExits(0)
	s.want(admin+"/readyz", "ok\n")

	last := s.pid()
	s.signal(syscall.SIGTERM)
	s.awaitExit(last)
	s.wantNoPidFile()
	s.wantClosed(admin)
}

func TestPortsFollowReloadsAndTheNewFile(t *testing.T) {
	// An address of its own, so that no other test's port can take the place of a closed one.
	on := func(hosts ...int) string {
		var list []string
		for _, host := range hosts {
			list = append(list, fmt.Sprintf("{address: '127.0.20.%d:0'}", host))
		}
		return "listen: [" + strings.Join(list, ", ") + "]"
	}
	s := newSite(t, says("one", on(1, 2)+"\nadmin: 127.0.20.9:0")).start()
	first, admin := s.awaitLogs(listening, 2), s.awaitLog(adminOpen)
	s.configure(says("two", on(2, 3)+"\nadmin: 127.0.20.9:0"))
	s.signal(syscall.SIGHUP)
	added := s.awaitLog(`reloaded listening=.* (127\.0\.20\.3:\d+)`)

	s.configure(says("three", strings.Replace(on(3, 4), "127.0.20.3:0", added, 1))) // the same port, spelled anew
	s.awaitExit(s.upgrade())
	s.wantClosed(first[0])
	s.wantClosed(first[1])
	s.wantClosed(admin)
	s.want(added, "three")
	s.want(s.awaitLog(`address=(127\.0\.20\.4:\d+)`), "three")

	s.configure(says("four", on(4)))
	s.signal(syscall.SIGHUP)
	s.awaitLogs("reloaded", 2)
	s.wantClosed(added)
}

func TestTheBinaryOnDiskIsStarted(t *testing.T) {
	for name, args0 := range map[string]string{"relative": "./fullbore", "PATH": "fullbore", "made-up name": "sh"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, says("hi", onePort))
			if name == "made-up name" {
				s.shell(`cp "$1" next; mv next fullbore`, s.self())
			}
			cmd := exec.Command("./fullbore", serveArgs...)
			cmd.Args[0] = args0
			s.launch(cmd, "PATH="+s.dir+":"+os.Getenv("PATH"))
			address := s.awaitLog(listening)
			for version := range 2 { // the second shows that the path outlives a script's exec
				s.installScript(fmt.Sprintf(`echo version %d >&2; exec "$REAL" "$@"`, version))
				s.awaitExit(s.upgrade())
				s.awaitLog(fmt.Sprint("version ", version))
				s.want(address, "hi")
			}
		})
	}
}

func TestAFailedUpgradeChangesNothing(t *testing.T) {
	taken := testenv.Listen(t).Addr().String()
	for name, c := range map[string]struct {
		spoil func(*site)
		why   string
	}{
		"exits":         {func(s *site) { s.installScript("exit 3") }, "upgrade failed.*exit status 3"},
		"exits with 0":  {func(s *site) { s.installScript("exit 0") }, "upgrade failed.*ended before it served"},
		"shuts its ear": {func(s *site) { s.installScript("exec sleep 60 3>&-") }, "upgrade failed.*was killed"},
		"missing":       {func(s *site) { s.link("nowhere") }, "upgrade failed.*no such file"},
		"no program":    {func(s *site) { s.link("fullbore.yaml") }, "upgrade failed.*permission denied"},
		"bad config":    {func(s *site) { s.configure("lissen: 1") }, `(?s)fullbore.yaml:1:1.*upgrade failed`},
		"port in use":   {func(s *site) { s.configure(says("new", onePort+"\nadmin: "+taken)) }, `(?s)already in use.*upgrade failed`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, says("old", onePort)).start()
			address := s.awaitLog(listening)
			c.spoil(s)
			s.signal(syscall.SIGUSR2)
			s.awaitLog(c.why)
			if s.pid() != s.first.Process.Pid {
				t.Error("the pid file has changed")
			}
			s.want(address, "old")

			s.installReal()
			s.configure(says("new", onePort))
			s.upgrade()
			s.want(address, "new")
			s.wantFirstExits(0)
		})
	}
}

func TestSignalsDuringAnUpgrade(t *testing.T) {
	begin := func(t *testing.T) (s *site, address string, gated int) {
		s = newSite(t, noDelay(says("old", onePort))).start()
		s.installGated()
		s.signal(syscall.SIGUSR2)
		gated, err := strconv.Atoi(s.awaitLog(`gated (\d+)`))
		testenv.Must(t, err)
		return s, s.awaitLog(listening), gated
	}
	t.Run("USR2 is ignored and HUP is passed on", func(t *testing.T) {
		s, address, gated := begin(t)
		s.signal(syscall.SIGHUP)
		s.signal(syscall.SIGUSR2)
		s.awaitLog("already under way")
		s.want(address, "old")
		s.openGate()
		s.wantFirstExits(0)
		s.awaitLog("reloaded")
		if s.pid() != gated {
			t.Errorf("the pid file names %d, want %d", s.pid(), gated)
		}
	})
	t.Run("USR2 replaces a hung binary", func(t *testing.T) {
		s, address, gated := begin(t)
		s.installReal()
		s.upgrade()
		s.awaitExit(gated)
		s.want(address, "old")
	})
	for _, comesUp := range []bool{false, true} {
		t.Run(fmt.Sprint("TERM ends both, comes up ", comesUp), func(t *testing.T) {
			s, _, gated := begin(t)
			s.signal(syscall.SIGTERM)
			if comesUp {
				s.openGate()
			}
			s.wantFirstExits(0)
			s.awaitExit(gated)
			s.wantNoPidFile()
		})
	}
	t.Run("KILL leaves no orphan", func(t *testing.T) {
		s, _, gated := begin(t)
		s.signal(syscall.SIGKILL)
		s.awaitExit(s.first.Process.Pid)
		s.openGate()
		s.awaitExit(gated)
	})
}

func TestUpgradeAskedForDuringTheStartWaitsForIt(t *testing.T) {
	s := newSite(t, "")
	s.shell("rm fullbore.yaml; mkfifo fullbore.yaml")
	s.launch(exec.Command("./fullbore", serveArgs...))
	fifo, err := os.OpenFile(s.path("fullbore.yaml"), os.O_WRONLY, 0) // returns once the gateway reads it
	testenv.Must(t, err)
	testenv.Must(t, s.first.Process.Signal(syscall.SIGUSR2))
	testenv.Must(t, os.Remove(s.path("fullbore.yaml")))
	s.configure(says("second", onePort))
	_, err = fifo.WriteString(says("first", onePort))
	testenv.Must(t, err)
	testenv.Must(t, fifo.Close())
	s.wantFirstExits(0)
	s.want(s.awaitLog(listening), "second")
}

func TestADrainingProcessAnswersIdleConnectionsAndIgnoresSignals(t *testing.T) {
	s := newSite(t, says("old", onePort+"\nadmin: 127.0.0.1:0")).start()
	address, admin := s.awaitLog(listening), s.awaitLog(adminOpen)
	dial := func(address string) net.Conn {
		c, err := net.Dial("tcp", address)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	ask := func(c net.Conn) *http.Response {
		fmt.Fprint(c, "GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")
		response, err := http.ReadResponse(bufio.NewReader(c), nil)
		testenv.Must(t, err)
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		testenv.Must(t, err)
		return response
	}
	unused := []net.Conn{dial(address), dial(admin)}
	used := []net.Conn{dial(address), dial(admin)}
	for _, c := range used { // which shows that the earlier ones were accepted too
		ask(c) //nolint:bodyclose // ask has read and closed it
	}
	old := s.upgrade()
	successor := s.pid()
	testenv.Must(t, syscall.Kill(old, syscall.SIGUSR2))
	testenv.Must(t, syscall.Kill(old, syscall.SIGHUP))
	time.Sleep(700 * time.Millisecond) // longer than a shutdown keeps them
	for i, c := range slices.Concat(unused, used) {
		if response := ask(c); response.StatusCode != http.StatusOK || !response.Close { //nolint:bodyclose // ask has read and closed it
			t.Errorf("connection %d gets %s, with close %v", i, response.Status, response.Close)
		}
		_ = c.Close()
	}
	s.wantFirstExits(0)
	if s.pid() != successor {
		t.Error("the draining process changed the pid file")
	}
}

func TestProcessOneRefuses(t *testing.T) {
	unshare := testenv.Program(t, "unshare")
	flags := []string{"--map-root-user", "--pid", "--fork", "--kill-child"}
	if err := exec.Command(unshare, append(flags, "true")...).Run(); err != nil {
		t.Skip("this machine allows no pid namespace:", err)
	}
	s := newSite(t, says("old", onePort))
	s.launch(exec.Command(unshare, slices.Concat(flags, []string{"./fullbore"}, serveArgs)...))
	address := s.awaitLog(listening)
	children := testenv.ReadFile(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", s.first.Process.Pid))
	pid, err := strconv.Atoi(strings.TrimSpace(children))
	testenv.Must(t, err)
	testenv.Must(t, syscall.Kill(pid, syscall.SIGUSR2))
	s.awaitLog("upgrade failed.*process 1")
	s.want(address, "old")
}

func TestBadPidFileStopsTheStart(t *testing.T) {
	for _, path := range []string{"", "no/such/pid", "."} {
		t.Run(path, func(t *testing.T) {
			s := newSite(t, says("hi", onePort))
			s.launch(exec.Command("./fullbore", "serve", "-f", "fullbore.yaml", "--pid-file", path))
			s.wantFirstExits(2)
			s.awaitLog("--pid-file: cannot write")
		})
	}
}
