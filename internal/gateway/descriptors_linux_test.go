package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var linuxDrivers = map[string]loop.NewDriver{"epoll": loop.Native, "portable": loop.Portable}

func descriptors(t *testing.T, pid int) int {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	testenv.Must(t, err)
	return len(entries)
}

// It is not parallel, since it counts for the whole process.
func TestClosedGatewayLeavesNothingBehind(t *testing.T) {
	testenv.Must(t, testenv.Listen(t).Close()) // Go's poller opens its own on first use
	running, open := goleak.IgnoreCurrent(), descriptors(t, os.Getpid())
	for name, driver := range linuxDrivers {
		for _, protocol := range []gt.Protocol{gt.H1, gt.H1TLS, gt.H2} {
			t.Run(name+"/"+string(protocol), func(t *testing.T) {
				s := gt.New(t)
				s.Driver = driver
				s.Loops = 2
				s.Client = protocol
				s.Server = protocol
				s.Resolver = new(fakeDNS).resolve
				g := s.Start(`
					upstreams: {app: {%s}, silent: {%s}, named: {servers: "http://app.test"}}
					routes: [{upstream: app}, {match: {path: /silent}, upstream: silent}, {match: {path: /named}, upstream: named}]`, s.Backend(patterns), s.Scripted())
				exchangePatterns(t, g, 1, 200_000, 200_000, "")
				testenv.Must(t, g.Open(g.Request("GET", "/?size=100000000", nil)).Close())
				g.Open(g.Request("GET", "/?size=100000000", nil))
				g.Go(g.Request("GET", "/silent", nil))
				fmt.Fprint(g.Dial().TCP(), "\x16\x03")
				g.AwaitMetric(2, "requests_in_flight")
				g.Close()
			})
		}
	}
	goleak.VerifyNone(t, running)
	testenv.Eventually(t, "every descriptor is closed", func() bool { return descriptors(t, os.Getpid()) <= open })
}

const (
	starvedVariable = "FULLBORE_TEST_STARVED"
	starvedLimit    = 64
)

// serveStarved is the child's part: a gateway with few descriptors, until its input ends.
func serveStarved(t *testing.T, driver, server string) {
	testenv.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: starvedLimit, Max: starvedLimit}))
	g, err := gateway.Start(&config.Config{
		Listen:    []config.Listener{{Address: "127.0.0.1:0"}},
		Upstreams: map[string]config.Upstream{"app": {Servers: []config.Server{{URL: server}}}},
		Routes:    []config.Route{{Upstream: "app"}},
	}, gateway.Options{Options: loop.Options{Loops: 2, Driver: linuxDrivers[driver], Hold: loop.Dedicated}})
	testenv.Must(t, err)
	defer g.Close()
	fmt.Println(g.Addresses()[0])
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startStarved(t *testing.T, driver string, b *gt.Backend) (address string, pid int) {
	child := exec.Command(os.Args[0], "-test.run=^TestRunningOutOfDescriptors$")
	child.Env = append(os.Environ(), starvedVariable+"="+driver+" "+b.URL)
	input, err := child.StdinPipe()
	testenv.Must(t, err)
	output, err := child.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, child.Start())
	t.Cleanup(func() {
		_ = input.Close()
		equal(t, "the child's end", child.Wait(), nil)
	})
	_, err = fmt.Fscanln(output, &address)
	testenv.Must(t, err)
	return address, child.Process.Pid
}

func cpuTime(t *testing.T, pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	testenv.Must(t, err)
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

func TestRunningOutOfDescriptors(t *testing.T) {
	if driver, server, isChild := strings.Cut(os.Getenv(starvedVariable), " "); isChild {
		serveStarved(t, driver, server)
		return
	}
	t.Parallel()
	for driver := range linuxDrivers {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := gt.New(t)
			address, pid := startStarved(t, driver, s.Backend(func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(5 * time.Millisecond)
				fmt.Fprint(w, "ok")
			}))
			var clients []*gt.Wire
			for range 2 * starvedLimit {
				clients = append(clients, s.Dial(address))
			}
			testenv.Eventually(t, "descriptors run out", func() bool { return descriptors(t, pid) >= starvedLimit-1 })
			before := cpuTime(t, pid)
			time.Sleep(500 * time.Millisecond)
			if spent := cpuTime(t, pid) - before; spent > 100*time.Millisecond {
				t.Errorf("spent %v of CPU in 500ms of waiting", spent)
			}

			// Each group is served while the later ones still wait to be accepted.
			for group := range slices.Chunk(clients, 16) {
				for _, c := range group {
					c.Send(get)
				}
				for _, c := range group {
					c.Reply().Want(200, "ok")
				}
				for _, c := range group {
					testenv.Must(t, c.Close())
				}
			}
			s.Dial(address).Send(get).Reply().Want(200, "ok")
		})
	}
}
