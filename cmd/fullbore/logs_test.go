//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const adminOpen = `admin port open.* address=(\S+)`

// metricOf sums the series that begin with a name.
func metricOf(t *testing.T, admin, name string) (sum float64) {
	t.Helper()
	status, page := getPage("http://" + admin + "/metrics")
	if status != http.StatusOK {
		t.Fatalf("the admin port answered %d: %s", status, page)
	}
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, name) {
			words := strings.Fields(line)
			value, _ := strconv.ParseFloat(words[len(words)-1], 64)
			sum += value
		}
	}
	return sum
}

// getPage returns the status 0 and the error's text for a request that fails.
func getPage(url string) (status int, page string) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Timeout: 20 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}

// A loggingGateway has an access log, and a server that answers.
type loggingGateway struct {
	*process
	file, url, admin string
}

// startLogging gives the gateway one file as stdout and stderr. So it cannot be asked for its ports.
func startLogging(t *testing.T, accessLog string, output *os.File) *loggingGateway {
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(backend.Close)
	address := testenv.FreeAddress(t)
	g := &loggingGateway{url: "http://" + address + "/", admin: testenv.FreeAddress(t)}
	g.file = testenv.TempFile(t, "fullbore.yaml", fmt.Sprintf(`
listen: %q
admin: %q
access_log: %q
upstreams: {app: {servers: [%q]}, down: {servers: ["http://%s"]}}
routes: [{upstream: app}, {upstream: down, match: {path: /down}}]`, address, g.admin, accessLog, backend.URL, testenv.FreeAddress(t)))
	g.process = launchInto(t, output, "serve", "-f", g.file)
	awaitServing(t, "http://"+g.admin+"/readyz")
	return g
}

func launchInto(t *testing.T, output *os.File, args ...string) *process {
	p := &process{t: t, cmd: exec.Command("fullbore", args...)}
	if output != nil {
		p.cmd.Stdout, p.cmd.Stderr = output, output
	}
	testenv.Must(t, p.cmd.Start())
	t.Cleanup(p.kill)
	return p
}

func awaitServing(t *testing.T, url string) {
	t.Helper()
	testenv.Eventually(t, url+" is served", func() bool {
		status, _ := getPage(url)
		return status == http.StatusOK
	})
}

func (g *loggingGateway) want(status int, path string) {
	g.t.Helper()
	if got, page := getPage(g.url + path); got != status {
		g.t.Fatalf("/%s got %d, want %d: %s", path, got, status, page)
	}
}

func (g *loggingGateway) hangUp(result string) {
	g.t.Helper()
	name := fmt.Sprintf("fullbore_reloads_total{result=%q}", result)
	before := metricOf(g.t, g.admin, name)
	testenv.Must(g.t, g.cmd.Process.Signal(syscall.SIGHUP))
	testenv.Eventually(g.t, "the reload has "+result, func() bool { return metricOf(g.t, g.admin, name) > before })
}

// awaitDrops sends requests until the access log loses more lines.
func (g *loggingGateway) awaitDrops() {
	g.t.Helper()
	const name = "fullbore_access_log_dropped_total"
	before := metricOf(g.t, g.admin, name)
	testenv.Eventually(g.t, "lines are dropped", func() bool {
		g.want(http.StatusOK, "")
		return metricOf(g.t, g.admin, name) > before
	})
}

func (p *process) wantCleanExit() {
	p.t.Helper()
	testenv.Must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	deadline := time.AfterFunc(20*time.Second, func() { _ = p.cmd.Process.Kill() })
	defer deadline.Stop()
	if err := p.cmd.Wait(); err != nil {
		p.t.Errorf("after SIGTERM: %v", err)
	}
}

// fullPipe takes no further byte until its reader reads.
func fullPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	testenv.Must(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	testenv.Must(t, writer.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	for err == nil {
		_, err = writer.WriteString(strings.Repeat("\n", 4096))
	}
	return reader, writer
}

func TestNothingWaitsForUnreadOutput(t *testing.T) {
	for _, accessLog := range []string{"stdout", "stderr"} {
		for _, readerLeaves := range []bool{false, true} {
			t.Run(fmt.Sprint(accessLog, "/readerLeaves=", readerLeaves), func(t *testing.T) {
				t.Parallel()
				reader, writer := fullPipe(t)
				if readerLeaves {
					_ = reader.Close()
				}
				g := startLogging(t, accessLog, writer)
				g.want(http.StatusBadGateway, "down") // which is logged on the loop
				g.hangUp("applied")
				g.want(http.StatusOK, "")

				// Each problem is a line, and these are more than may wait.
				testenv.Must(t, os.WriteFile(g.file, []byte("routes: ["+strings.Repeat("{upstream: none},", 300)+"]"), 0o600))
				testenv.Eventually(t, "lines are dropped", func() bool {
					g.hangUp("failed")
					return metricOf(t, g.admin, "fullbore_log_dropped_total") > 0
				})
				g.want(http.StatusOK, "")
				g.wantCleanExit()
			})
		}
	}
}

func TestEchoDoesNotWaitForItsLog(t *testing.T) {
	for _, protocol := range []string{"http", "frame"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			_, writer := fullPipe(t)
			admin := testenv.FreeAddress(t)
			echo := launchInto(t, writer, "echo", "--listen", "127.0.0.1:0", "--admin", admin, "--protocol", protocol)
			awaitServing(t, "http://"+admin+"/readyz")
			echo.wantCleanExit()
		})
	}
}

func TestAccessLogIsAFIFOWhoseReaderComesAndGoes(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "fifo")
	testenv.Must(t, syscall.Mkfifo(fifo, 0o600))
	g := startLogging(t, fifo, nil)
	for round := range 2 {
		g.awaitDrops()
		g.hangUp("applied")

		reader, err := os.OpenFile(fifo, os.O_RDWR, 0) // so that it sees no end while there is no writer
		testenv.Must(t, err)
		_ = reader.SetReadDeadline(time.Now().Add(20 * time.Second))
		path := fmt.Sprint("round-", round)
		g.want(http.StatusOK, path)
		for lines := bufio.NewScanner(reader); !strings.Contains(lines.Text(), path); {
			if !lines.Scan() {
				t.Fatalf("the reader got no line: %v", lines.Err())
			}
		}
		testenv.Must(t, reader.Close())
	}
	g.wantCleanExit()
}

func TestStuckAccessLogHoldsUpNoLaterOne(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "log")
	testenv.Must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDWR, 0)
	testenv.Must(t, err)
	defer reader.Close()
	g := startLogging(t, path, nil)
	for range 200 { // more than a pipe holds
		g.want(http.StatusOK, strings.Repeat("x", 1000))
	}
	g.hangUp("applied")
	testenv.Must(t, os.Remove(path))
	g.hangUp("applied")
	g.want(http.StatusOK, "later")
	testenv.Eventually(t, "the new file has the line", func() bool { return strings.Contains(testenv.ReadFile(t, path), "/later") })
	testenv.Eventually(t, "the stuck lines count as dropped", func() bool { return metricOf(t, g.admin, "fullbore_access_log_dropped_total") > 0 })
	g.wantCleanExit()
}

func TestFailedReloadReopensTheAccessLog(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "access.log")
	g := startLogging(t, path, nil)
	testenv.Must(t, os.Rename(path, path+".1"))
	testenv.Must(t, os.WriteFile(g.file, []byte("listen: ["), 0o600))
	g.hangUp("failed")
	g.want(http.StatusOK, "rotated")
	g.wantCleanExit()
	if !strings.Contains(testenv.ReadFile(t, path), "/rotated") || testenv.ReadFile(t, path+".1") != "" {
		t.Error("the line did not go to the new file")
	}
}
