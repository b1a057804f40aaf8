package main

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// An oldServer is one that a client of today cannot reach without being told to.
type oldServer struct {
	url string
	// legacy says that the way out is tls.legacy or --legacy-tls. Otherwise it is a GODEBUG setting.
	legacy bool
}

func startOldServers(t *testing.T) map[string]oldServer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(0x7a7b7c7d), NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testenv.Must(t, err)
	negative := bytes.Replace(der, []byte{0x7a, 0x7b, 0x7c, 0x7d}, []byte{0xfa, 0x7b, 0x7c, 0x7d}, 1)
	start := func(certificate []byte, version uint16, suites ...uint16) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, "https://%s/page\n", r.Host)
		}))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.Listener = tls.NewListener(server.Listener, &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
			MinVersion:   version, MaxVersion: version, CipherSuites: suites,
		})
		server.Start()
		t.Cleanup(server.Close)
		return "https://" + server.Listener.Addr().String()
	}
	return map[string]oldServer{
		"RSA key exchange": {start(der, tls.VersionTLS12, tls.TLS_RSA_WITH_AES_128_GCM_SHA256), true},
		"CBC":              {start(der, tls.VersionTLS12, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA), true},
		"TLS 1.0":          {start(der, tls.VersionTLS10), true},
		"negative serial":  {start(negative, tls.VersionTLS13), false},
	}
}

var godebugSetting = regexp.MustCompile(`GODEBUG=\w+=\d`)

func TestOldServerErrorsNameAWayOutThatWorks(t *testing.T) {
	t.Parallel()
	for name, server := range startOldServers(t) {
		for _, command := range [][]string{
			{"load", "-k", "-n", "2", "-c", "1", server.url},
			{"warm", "-k", "--retries", "0", server.url},
			{"warm", "-k", "--retries", "0", "--from", server.url + "/list.txt"},
		} {
			run := func(env string, flags ...string) (string, error) {
				cmd := exec.Command("fullbore", append(command, flags...)...)
				cmd.Env = append(os.Environ(), env)
				output, err := cmd.CombinedOutput()
				return strings.Join(strings.Fields(string(output)), " "), err
			}
			failure, err := run("GODEBUG=")
			setting := godebugSetting.FindString(failure)
			if err == nil || !strings.Contains(failure, name) || strings.Contains(failure, "--legacy-tls") != server.legacy || !server.legacy && setting == "" {
				t.Errorf("%s, %s: %v: %s", name, command[0], err, failure)
			}
			if server.legacy {
				if output, err := run("GODEBUG=", "--legacy-tls"); err != nil {
					t.Errorf("%s, %s --legacy-tls: %v: %s", name, command[0], err, output)
				}
			}
			if setting != "" {
				if output, err := run(setting); err != nil {
					t.Errorf("%s, %s with %s: %v: %s", name, command[0], setting, err, output)
				}
			}
		}
	}
}

func TestGatewayLogNamesAWayToAnOldServer(t *testing.T) {
	const text = "upstreams: {app: {servers: [%q], tls: {insecure_skip_verify: true, legacy: %t}, %s}}"
	for _, health := range []string{"", "health: /"} {
		for name, server := range startOldServers(t) { // anew, since crypto/tls remembers a certificate that it has parsed
			t.Run(fmt.Sprint(name, " ", health), func(t *testing.T) {
				wayOut := "GODEBUG=x509negativeserial=1"
				if server.legacy {
					wayOut = "tls: {legacy: true}"
				}
				s := gt.New(t)
				g := s.Start(text, server.url, false, health)
				if health == "" {
					g.Get("/").WantStatus(http.StatusBadGateway)
				}
				testenv.Eventually(t, "the log names the way out", func() bool { return strings.Contains(g.Log(), wayOut) })
				if variable, value, isSetting := strings.Cut(wayOut, "="); isSetting {
					t.Setenv(variable, value)
				}
				s.Start(text, server.url, server.legacy, health).Get("/").WantStatus(http.StatusOK)
			})
		}
	}
}
