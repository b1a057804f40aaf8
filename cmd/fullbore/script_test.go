package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"fullbore": main, "fetch": fetch})
}

// TestScripts runs testdata/*.txtar. Besides testscript's own commands, a script has:
//
//	exits CODE COMMAND...    runs a command, which must end with that exit code
//	start NAME COMMAND...    starts a server or the demo; $NAME and $NAME_ADMIN are the addresses that it logs
//	end NAME [SIGNAL]        sends it TERM or INT; it must exit 0, and its output is then stdout and stderr
//	insist NAME              sends it TERM over and over; it must outlast the first few, and exit 130
//	await URL PATTERN        fetches a page until it matches
//	fetch URL                prints a reply's status and body
//
// $TAKEN is an address in use, and $CERT and $KEY are files for 127.0.0.1.
func TestScripts(t *testing.T) {
	certificate, taken := testenv.NewCertificate(t, "127.0.0.1"), testenv.Listen(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("TAKEN", taken.Addr().String())
			env.Setenv("CERT", certificate.CertFile)
			env.Setenv("KEY", certificate.KeyFile)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[serversKey{}] = map[string]*server{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "start": start, "end": end, "insist": insist, "await": await},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		code = failure.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d", code)
	}
}

type serversKey struct{}

type server struct {
	cmd    *exec.Cmd
	stdout strings.Builder
	log    string // a file
}

func start(ts *testscript.TestScript, _ bool, args []string) {
	name := args[0]
	s := &server{cmd: exec.Command(args[1], args[2:]...), log: ts.MkAbs(name + ".log")}
	log, err := os.Create(s.log)
	ts.Check(err)
	defer log.Close()
	s.cmd.Dir = ts.MkAbs(".")
	s.cmd.Stdout = &s.stdout
	s.cmd.Stderr = log
	s.cmd.Env = append(os.Environ(), "GORACE="+ts.Getenv("GORACE"))
	ts.Check(s.cmd.Start())
	ts.Defer(func() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() })
	ts.Value(serversKey{}).(map[string]*server)[name] = s

	logged := func(pattern string) string {
		return poll(ts, pattern, func() string { return ts.ReadFile(s.log) })
	}
	ts.Setenv(name, logged(`^Loading |listening.* address=(\S+)`))
	if strings.Contains(strings.Join(args, " "), "--admin") {
		ts.Setenv(name+"_ADMIN", logged(`admin port open" address=(\S+)`))
	}
}

func end(ts *testscript.TestScript, _ bool, args []string) {
	s, signal := ts.Value(serversKey{}).(map[string]*server)[args[0]], syscall.SIGTERM
	if len(args) > 1 && args[1] == "INT" {
		signal = syscall.SIGINT
	}
	ts.Check(s.cmd.Process.Signal(signal))
	err := s.cmd.Wait()
	_, _ = io.WriteString(ts.Stdout(), s.stdout.String())
	_, _ = io.WriteString(ts.Stderr(), ts.ReadFile(s.log))
	ts.Check(err)
}

func insist(ts *testscript.TestScript, _ bool, args []string) {
	s, began := ts.Value(serversKey{}).(map[string]*server)[args[0]], time.Now()
	process := s.cmd.Process
	go func() {
		for process.Signal(syscall.SIGTERM) == nil {
			time.Sleep(5 * time.Millisecond)
		}
	}()
	_ = s.cmd.Wait()
	if code, took := s.cmd.ProcessState.ExitCode(), time.Since(began); code != 130 || took < 100*time.Millisecond {
		ts.Fatalf("the exit code is %d, after %v", code, took)
	}
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	poll(ts, args[1], func() string {
		page, _ := get(args[0])
		return page
	})
}

// poll reads a text until it matches, and returns the pattern's last group.
func poll(ts *testscript.TestScript, pattern string, read func() string) string {
	wanted := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		text := read()
		if found := wanted.FindStringSubmatch(text); found != nil {
			return found[len(found)-1]
		}
		if time.Now().After(deadline) {
			ts.Fatalf("no %s in:\n%s", pattern, text)
		}
	}
}

func fetch() {
	page, err := get(os.Args[1])
	if err != nil {
		os.Stderr.WriteString(err.Error())
		os.Exit(1)
	}
	os.Stdout.WriteString(page)
}

// get trusts the certificate in $CERT.
func get(url string) (string, error) {
	roots := x509.NewCertPool()
	if text, err := os.ReadFile(os.Getenv("CERT")); err == nil {
		roots.AppendCertsFromPEM(text)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	reply, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return reply.Status + "\n" + string(body), err
}

func TestEveryHelpOpensWithExamples(t *testing.T) {
	help := func(args ...string) string {
		out, err := exec.Command("fullbore", append(args, "--help")...).Output()
		if want := strings.Join(append([]string{"fullbore"}, args...), " "); err != nil || !regexp.MustCompile(`^Examples:\n.*`+want).Match(out) {
			t.Errorf("%s --help: %v\n%s", want, err, out)
		}
		return string(out)
	}
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	_, listed, _ := strings.Cut(help(), "Available Commands:\n")
	listed, _, _ = strings.Cut(listed, "\n\n")
	if !strings.Contains(listed, "serve") {
		t.Fatalf("the commands are %q", listed)
	}
	for line := range strings.Lines(listed) {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" { // cobra's own
			help(name)
		}
	}
}
