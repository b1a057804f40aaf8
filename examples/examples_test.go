package examples

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func build(t *testing.T, name string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), filepath.Base(name)+".exe")
	if said, err := exec.Command("go", "build", "-o", program, "./"+name).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	return program
}

func run(t *testing.T, code int, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%q: %v, want exit code %d\n%s", args, err, code, said)
	}
	return string(said)
}

func parse(t *testing.T, text string) *result.Run {
	t.Helper()
	sweeps, err := result.Read("the output", strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	merged, err := result.Merge(sweeps)
	if err != nil {
		t.Fatal(err)
	}
	return merged.Runs[0]
}

func TestLogin(t *testing.T) {
	t.Parallel()
	login := build(t, "login")
	var shards string
	for _, shard := range []string{"0/2", "1/2"} {
		shards += run(t, 0, login, "-c", "4", "-n", "12", "--shard", shard, "--json", "--check", "add to cart:failed==0")
	}
	if got := parse(t, shards); got.Succeeded != 12 || len(got.Steps) != 2 || got.Steps[0].Succeeded != 4 || got.Steps[1].Histogram.Count() != 12 {
		t.Errorf("the merged shards have %d successes and the steps %+v", got.Succeeded, got.Steps)
	}

	for want, call := range map[string]struct {
		code int
		args []string
	}{
		"✗ missed":                    {1, []string{"-n", "1", "--check", "log in:max<1ns"}},
		`did you mean "log in"`:       {1, []string{"-n", "1", "--check", "login:max<1m"}},
		"no user could start: log in": {1, []string{"--url", "http://" + testenv.FreeAddress(t)}},
		"no user could start":         {1, []string{"-url=http://" + testenv.FreeAddress(t)}},
		"raise -c for more users":     {2, []string{"-m", "2"}},
		"use -c":                      {2, []string{"--vus", "2"}},
		"--url URL":                   {0, []string{"--help"}},
	} {
		if said := run(t, call.code, login, call.args...); !strings.Contains(said, want) {
			t.Errorf("%q does not say %q:\n%s", call.args, want, said)
		}
	}

	checkTLSFlags(t, login)
}

func checkTLSFlags(t *testing.T, login string) {
	own, client := testenv.NewCertificate(t, "127.0.0.1"), testenv.NewCertificate(t, "client.test")
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(400 + 10*r.ProtoMajor + len(r.TLS.PeerCertificates))
	}))
	secure.Config.ErrorLog, secure.EnableHTTP2 = log.New(io.Discard, "", 0), true
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{own.Certificate}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: client.Roots}
	secure.StartTLS()
	defer secure.Close()
	for _, call := range []struct {
		code int
		want string
		args []string
	}{
		{1, "failed to verify certificate", nil},
		{1, "failed to verify certificate", []string{"--cacert", client.CertFile}},
		{1, "status 420", []string{"-k"}},
		{1, "status 420", []string{"--cacert", own.CertFile}},
		{1, "status 421", []string{"--cacert", own.CertFile, "--cert", client.CertFile, "--key", client.KeyFile}},
		{2, "--key needs --cert", []string{"--key", client.KeyFile}},
		{2, "holds no PEM certificate", []string{"--cacert", client.KeyFile}},
	} {
		if said := run(t, call.code, login, append(call.args, "-c", "1", "--url", secure.URL)...); !strings.Contains(said, call.want) {
			t.Errorf("%q does not say %q:\n%s", call.args, call.want, said)
		}
	}
}

func TestMixed(t *testing.T) {
	t.Parallel()
	mixed := build(t, "mixed")
	got := parse(t, run(t, 0, mixed, "-R", "200", "-n", "40", "--json"))
	if got.Succeeded != 40 || len(got.Steps) != 2 || got.Steps[1].Name != "grpc health" || got.Steps[1].Succeeded != 40 {
		t.Errorf("%d successes, the errors %v and the steps %+v", got.Succeeded, got.ErrorSamples, got.Steps)
	}
	if runtime.GOOS != "windows" {
		interruptAndExpectAReport(t, mixed)
	}
}

func interruptAndExpectAReport(t *testing.T, mixed string) {
	asked := make(chan struct{})
	note := sync.OnceFunc(func() { close(asked) })
	directory := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { note() }))
	defer directory.Close()
	var said bytes.Buffer
	cmd := exec.CommandContext(t.Context(), mixed, "-c", "1", "-d", "1m", "--json", "--url", directory.URL)
	cmd.Stdout = &said
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	<-asked
	_ = cmd.Process.Signal(os.Interrupt)
	if err := cmd.Wait(); err != nil || !parse(t, said.String()).Partial {
		t.Errorf("after Ctrl-C: %v\n%s", err, &said)
	}
}

// The program in testdata sees only what is public, as it lives in a module of its own.
func TestAnotherModuleImportsEachPackage(t *testing.T) {
	t.Parallel()
	const module = "github.com/fullbore-go/fullbore"
	dir := t.TempDir()
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"../go.mod", "../go.sum", "testdata/importer/main.go"} {
		content, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, filepath.Base(path)), content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	run(t, 0, "go", "-C", dir, "mod", "edit", "-module", "example.com/importer", "-require", module+"@v0.0.0", "-replace", module+"="+root)
	const want = "gateway, httppool: hello\nload: 20\nframe: ping\ngrpcpool: SERVING\n"
	if said := run(t, 0, "go", "-C", dir, "run", "."); !strings.HasSuffix(said, want) {
		t.Errorf("got\n%s", said)
	}
}
