package acme_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gt.Main(m) }

const ninetyDays = 90 * 24 * time.Hour

// A relay is a port whose connections go where the test says. They wait until it has said.
type relay struct {
	address  *net.TCPAddr
	target   atomic.Pointer[string]
	accepted atomic.Int64
}

func newRelay(t *testing.T) *relay {
	listener := testenv.Listen(t)
	r := &relay{address: listener.Addr().(*net.TCPAddr)}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.accepted.Add(1)
			go r.serve(t, client)
		}
	}()
	return r
}

func (r *relay) leadTo(address string) { r.target.Store(&address) }

// block has connections closed.
func (r *relay) block() { r.leadTo("") }

// hold has connections wait.
func (r *relay) hold() { r.target.Store(nil) }

func (r *relay) serve(t *testing.T, client net.Conn) {
	defer client.Close()
	target := r.target.Load()
	for ; target == nil && t.Context().Err() == nil; target = r.target.Load() {
		time.Sleep(5 * time.Millisecond)
	}
	if target == nil || *target == "" {
		return
	}
	server, err := net.Dial("tcp", *target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// A pebble is a real CA on loopback, for which every name is 127.0.0.1.
type pebble struct {
	// api leads to the CA at apiAddress. port80 and port443 are where it validates.
	api, port80, port443 *relay
	apiAddress           string
	roots                *x509.CertPool
	storage              string

	t       *testing.T
	caFile  string
	logFile string
}

func startPebble(t *testing.T, lifetime time.Duration) *pebble {
	program := testenv.Program(t, "pebble")
	dir, own := t.TempDir(), testenv.NewCertificate(t, "127.0.0.1")
	p := &pebble{
		api: newRelay(t), port80: newRelay(t), port443: newRelay(t), apiAddress: testenv.FreeAddress(t),
		storage: filepath.Join(dir, "storage"), t: t, caFile: own.CertFile, logFile: filepath.Join(dir, "log"),
	}
	management := testenv.FreeAddress(t)
	settings := fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q,
		"httpPort": %d, "tlsPort": %d, "keyAlgorithm": "ecdsa", "profiles": {"default": {"validityPeriod": %d}}}}`,
		p.apiAddress, management, own.CertFile, own.KeyFile, p.port80.address.Port, p.port443.address.Port, lifetime/time.Second)
	log, err := os.Create(p.logFile)
	testenv.Must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), program, "-config", testenv.WriteFile(t, dir, "pebble.json", settings), "-dnsserver", startNameserver(t))
	cmd.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0", "PEBBLE_WFE_NONCEREJECT=0"}
	cmd.Stdout, cmd.Stderr = log, log
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it is killed
		if t.Failed() {
			t.Log(testenv.ReadFile(t, p.logFile))
		}
	})
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.Roots}, DisableKeepAlives: true}}
	p.roots = x509.NewCertPool()
	testenv.Eventually(t, "Pebble is up", func() bool {
		return fetch(client, "https://"+p.apiAddress+"/dir") != nil && p.roots.AppendCertsFromPEM(fetch(client, "https://"+management+"/roots/0"))
	})
	p.api.leadTo(p.apiAddress)
	return p
}

// fetch returns nil on any failure.
func fetch(client *http.Client, url string) []byte {
	response, err := client.Get(url)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return body
}

func startNameserver(t *testing.T) string {
	listener := testenv.Listen(t)
	answer := func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if question := query.Question[0]; question.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(reply)
	}
	go func() { _ = dns.ActivateAndServe(listener, nil, dns.HandlerFunc(answer)) }()
	return listener.Addr().String()
}

// settings is the top-level key of a gateway that uses this CA.
func (p *pebble) settings() string {
	return fmt.Sprintf("acme: {email: ops@example.com, storage: %q, directory: \"https://%s/dir\", ca: %q}\n", p.storage, p.api.address, p.caFile)
}

func (p *pebble) count(text string) int { return strings.Count(testenv.ReadFile(p.t, p.logFile), text) }

func (p *pebble) wantOrders(want int) {
	p.t.Helper()
	if got := p.count("Added order"); got != want {
		p.t.Errorf("the CA got %d orders, want %d", got, want)
	}
}

// served returns the certificate that an address presents for a name, or nil unless it is a valid one from this CA.
func (p *pebble) served(address, name string) *x509.Certificate {
	c, err := tls.Dial("tcp", address, &tls.Config{ServerName: name, RootCAs: p.roots})
	if err != nil {
		return nil
	}
	defer c.Close()
	return c.ConnectionState().PeerCertificates[0]
}

// await waits for a certificate other than former, which may be nil.
func (p *pebble) await(address, name string, former *x509.Certificate) (leaf *x509.Certificate) {
	p.t.Helper()
	testenv.Eventually(p.t, name+" has a new certificate", func() bool {
		leaf = p.served(address, name)
		if leaf == nil || leaf.Equal(former) {
			time.Sleep(50 * time.Millisecond) // handshakes are not cheap
			return false
		}
		return true
	})
	return leaf
}
