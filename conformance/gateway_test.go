package conformance

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

var fullbore string

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == standInFlag {
		standIn(os.Args[2])
		return
	}
	dir, err := os.MkdirTemp("", "conformance")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	fullbore = filepath.Join(dir, "fullbore.exe")
	if output, err := exec.Command("go", "build", "-C", "..", "-o", fullbore, "./cmd/fullbore").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build fullbore: %v\n%s", err, output))
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A certificate is net/http/httptest's, for 127.0.0.1.
type certificate struct {
	tls.Certificate
	certFile, keyFile string
}

func newCertificate(t *testing.T) certificate {
	server := httptest.NewTLSServer(nil)
	server.Close()
	dir := t.TempDir()
	c := certificate{server.TLS.Certificates[0], filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	key, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	must(t, err)
	must(t, os.WriteFile(c.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate.Certificate[0]}), 0o600))
	must(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return c
}

// serve runs the binary before one upstream, whose keys are given, and returns its address. With a
// certificate it serves TLS.
func serve(t *testing.T, c *certificate, upstream string) string {
	listener := `address: "127.0.0.1:0"`
	if c != nil {
		listener += fmt.Sprintf(", tls: {cert: %q, key: %q}", c.certFile, c.keyFile)
	}
	return serveConfig(t, fmt.Sprintf("listen: {%s}\nupstreams: {app: {%s}}\nroutes: {upstream: app}\n", listener, upstream))
}

func serveConfig(t *testing.T, config string) string {
	file := filepath.Join(t.TempDir(), "fullbore.yaml")
	must(t, os.WriteFile(file, []byte(config), 0o600))

	output, input, err := os.Pipe()
	must(t, err)
	defer input.Close()
	cmd := exec.CommandContext(t.Context(), fullbore, "serve", "-f", file)
	cmd.Stdout, cmd.Stderr = input, input
	must(t, cmd.Start())
	addresses, done := make(chan string, 1), make(chan bool)
	go func() {
		defer close(done)
		defer output.Close()
		for lines, found := bufio.NewScanner(output), false; lines.Scan(); {
			t.Log(lines.Text())
			if address := loopback.FindString(lines.Text()); address != "" && !found {
				found = true
				addresses <- address
			}
		}
	}()
	t.Cleanup(func() { _ = cmd.Wait(); <-done })
	select {
	case address := <-addresses:
		return address
	case <-time.After(30 * time.Second):
		t.Fatal("fullbore did not start")
		return ""
	}
}

var loopback = regexp.MustCompile(`127\.0\.0\.1:[1-9]\d*`)
