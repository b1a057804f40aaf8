package acme_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const (
	bothListeners = `listen: [{name: plain, address: "127.0.0.1:0"}, {name: secure, address: "127.0.0.1:0", acme: true}]` + "\n"
	oneSite       = "routes: {match: {host: a.test}, respond: {status: 200, body: site}}\n"
)

// A site is a gateway whose first listener is plain, and whose last has ACME.
type site struct {
	*gt.Gateway
	secure string
	setup  *gt.Setup
	ca     *pebble
}

func (p *pebble) start(text string) site {
	setup := gt.New(p.t)
	g := setup.Start("%s", p.settings()+text)
	addresses := g.Addresses()
	return site{g, addresses[len(addresses)-1].String(), setup, p}
}

// startReachable lets the CA reach both listeners.
func (p *pebble) startReachable(text string) site {
	s := p.start(text)
	p.port80.leadTo(s.Address)
	p.port443.leadTo(s.secure)
	return s
}

func (s site) reload(text string) error {
	return s.Reload(func() (*config.Config, error) { return s.setup.Config("%s", s.ca.settings()+text), nil })
}

func (s site) awaitLog(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, "the log says "+text, func() bool { return strings.Contains(s.Log(), text) })
}

func (p *pebble) storedFile(pattern string) (path string) {
	testenv.Eventually(p.t, "the storage has "+pattern, func() bool {
		paths, _ := filepath.Glob(filepath.Join(p.storage, pattern))
		path = strings.Join(paths, "")
		return len(paths) == 1
	})
	return path
}

func TestEachChallengeAloneIssuesAndRenews(t *testing.T) {
	t.Parallel()
	const closedPlainPort = `routes:
		- {match: {listener: plain}, deny: 0.0.0.0/0, redirect: {scheme: https}}
		- {match: {host: a.test}, respond: {status: 200, body: site}}`
	for _, challenge := range []string{"http-01", "tls-alpn-01"} {
		t.Run(challenge, func(t *testing.T) {
			t.Parallel()
			p := startPebble(t, 8*time.Second)
			s := p.start(bothListeners + closedPlainPort)
			if challenge == "http-01" {
				p.port443.block()
				p.port80.leadTo(s.Address)
			} else {
				p.port80.block()
				p.port443.leadTo(s.secure)
			}
			first := p.await(s.secure, "a.test", nil)
			second := p.await(s.secure, "a.test", first)
			if !second.NotAfter.After(first.NotAfter) {
				t.Errorf("the renewal lasts until %v, and the first until %v", second.NotAfter, first.NotAfter)
			}
			const validated = "set VALID by completed challenge"
			for tries := 0; tries < 3 && p.count(validated) < 2; tries++ { // Pebble reuses one authorization in 100 even when told not to
				second = p.await(s.secure, "a.test", second)
			}
			if p.count(validated) < 2 || p.count("is a replacement of") == 0 {
				t.Error("the renewal was not validated, or not marked as one")
			}
			if got := s.Metric("certificate_expiry_timestamp_seconds", "file="+p.storedFile("certificates/*/a.test/a.test.crt")); got < float64(second.NotAfter.Unix()) {
				t.Errorf("the metric is %v, want %v", got, second.NotAfter.Unix())
			}
		})
	}
}

func TestOtherTokensGoToTheRoutes(t *testing.T) {
	t.Parallel()
	p := startPebble(t, ninetyDays)
	s := p.start(bothListeners + oneSite)
	text := testenv.ReadFile(t, p.storedFile("challenges/*/a.test.json")) // it stays open, since port 80 leads nowhere yet
	_, token, _ := strings.Cut(text, `"token":"`)
	token, _, _ = strings.Cut(token, `"`)
	for _, protocol := range []gt.Protocol{gt.H1, gt.H2} {
		var protocols http.Protocols
		protocols.SetHTTP1(protocol == gt.H1)
		protocols.SetUnencryptedHTTP2(protocol == gt.H2)
		s.Client = &http.Client{Transport: &http.Transport{Protocols: &protocols, DisableKeepAlives: true}}
		ask := func(method, host, token string) gt.Reply {
			request := s.Request(method, "/.well-known/acme-challenge/"+token, nil)
			request.Host = host
			return s.Do(request)
		}
		if body := ask("GET", "A.test:80", token).WantStatus(200).Body; !strings.HasPrefix(body, token+".") {
			t.Errorf("our token got %q", body)
		}
		ask("GET", "a.test", "other").Want(200, "site")
		ask("GET", "a.test", "").Want(200, "site")
		ask("POST", "a.test", token).Want(200, "site")
		ask("GET", "b.test", token).WantStatus(404)
	}
}

func TestChallengeNeedsNoClientCertificateAndCarriesNoRequest(t *testing.T) {
	t.Parallel()
	p := startPebble(t, ninetyDays)
	clients := testenv.NewCertificate(t, "client")
	s := p.start(fmt.Sprintf(`listen: {address: "127.0.0.1:0", acme: true, client_certs: %q}`+"\n", clients.CertFile) + oneSite)
	p.storedFile("challenges/*/a.test.json")
	get := func(settings *tls.Config) (response string, err error) {
		settings.ServerName = "a.test"
		c, err := tls.Dial("tcp", s.secure, settings)
		if err != nil {
			return "", err
		}
		defer c.Close()
		_, _ = io.WriteString(c, "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n")
		text, _ := io.ReadAll(c)
		return string(text), nil
	}
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		response, err := get(&tls.Config{NextProtos: []string{"acme-tls/1"}, InsecureSkipVerify: true, MaxVersion: version})
		if err != nil || response != "" {
			t.Errorf("%s: want a handshake and no response; got %q, %v", tls.VersionName(version), response, err)
		}
	}
	p.port443.leadTo(s.secure)
	p.await(s.secure, "a.test", nil)
	if response, err := get(&tls.Config{RootCAs: p.roots, Certificates: []tls.Certificate{clients.Certificate}}); !strings.HasSuffix(response, "site") {
		t.Errorf("a known client got %q, %v", response, err)
	}
	if response, _ := get(&tls.Config{RootCAs: p.roots}); response != "" {
		t.Errorf("a client without a certificate got %q", response)
	}
	if p.port80.accepted.Load() != 0 {
		t.Error("HTTP-01 was tried without a plain listener")
	}
}

func TestStoredCertificatesServeWhileTheCAIsDown(t *testing.T) {
	t.Parallel()
	p := startPebble(t, ninetyDays)
	s := p.startReachable(bothListeners + oneSite)
	first := p.await(s.secure, "a.test", nil)
	s.Close()
	testenv.Must(t, filepath.Walk(p.storage, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))

	p.api.block()
	s = p.startReachable(bothListeners + "routes: [{match: {host: a.test}, respond: 200}, {match: {host: b.test}, respond: 200}]")
	if !first.Equal(p.served(s.secure, "a.test")) {
		t.Error("the first handshake after a restart did not get the stored certificate")
	}
	s.awaitLog(t, "retry_in=2s")
	if page := s.Admin("/").Body; !strings.Contains(page, "b.test has no certificate: ") {
		t.Errorf("the status page does not show the failure:\n%s", page)
	}
	p.api.leadTo(p.apiAddress)
	p.await(s.secure, "b.test", nil)
	p.wantOrders(2)
	if got := p.count("accounts in memory"); got != 1 {
		t.Errorf("%d accounts were made", got)
	}
}

func TestASilentCAHoldsNothingUp(t *testing.T) {
	// Not parallel: the ACME library fetches one directory at a time in a process.
	p := startPebble(t, ninetyDays)
	p.api.hold()
	s := p.start(bothListeners + "routes: [{match: {host: a.test}, respond: 200}, {respond: 204}]")
	testenv.Eventually(t, "the CA is asked", func() bool { return p.api.accepted.Load() > 0 })
	s.Get("/").WantStatus(204)
	testenv.Must(t, s.reload(bothListeners+oneSite))
	s.Close()
	testenv.Eventually(t, "the locks are released", func() bool {
		locks, err := os.ReadDir(filepath.Join(p.storage, "locks"))
		return err == nil && len(locks) == 0
	})
}

func TestReplicasShareOneOrder(t *testing.T) {
	t.Parallel()
	for name, listeners := range map[string]string{"http-01": bothListeners, "tls-alpn-01": `listen: {address: "127.0.0.1:0", acme: true}` + "\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startPebble(t, ninetyDays)
			ordering := p.start(listeners + oneSite)
			p.storedFile("challenges/*/a.test.json")
			answering := p.startReachable(listeners + oneSite)
			if !p.await(ordering.secure, "a.test", nil).Equal(p.await(answering.secure, "a.test", nil)) {
				t.Error("the replicas serve different certificates")
			}
			p.wantOrders(1)
		})
	}
}

func TestOnlyTheListenersExactHostsAreOrdered(t *testing.T) {
	t.Parallel()
	p := startPebble(t, ninetyDays)
	own := testenv.NewCertificate(t, "own.test", "*.own.test")
	s := p.startReachable(fmt.Sprintf(`listen:
		- {name: plain, address: "127.0.0.1:0"}
		- {name: other, address: "127.0.0.1:0", acme: true}
		- {name: secure, address: "127.0.0.1:0", acme: true, tls: {cert: %q, key: %q}}
		routes:
		- {match: {listener: secure, hosts: [own.test, www.own.test, "*.wild.test", 127.0.0.1, "[::1]"]}, respond: 200}
		- {match: {listener: secure, hosts: [A.Test, bücher.test]}, routes: [{match: {path: /x}, respond: 200}]}
		- {match: {listener: plain}, routes: [{match: {host: plain.test}, respond: 200}]}
		- {respond: 200}`, own.CertFile, own.KeyFile))
	for _, name := range []string{"stranger.test", "x.wild.test", "plain.test", "own.test"} {
		c, err := tls.Dial("tcp", s.secure, &tls.Config{ServerName: name, InsecureSkipVerify: true})
		testenv.Must(t, err)
		if got := c.ConnectionState().PeerCertificates[0].DNSNames; got[0] != "own.test" {
			t.Errorf("%s got a certificate for %v", name, got)
		}
		c.Close()
	}
	p.await(s.secure, "A.test", nil)
	p.await(s.secure, "xn--bcher-kva.test", nil)
	if p.served(s.Addresses()[1].String(), "a.test") != nil {
		t.Error("a listener serves the certificate of another's host")
	}
	p.wantOrders(2)
}

func TestReloadAddsAndDropsHosts(t *testing.T) {
	t.Parallel()
	p := startPebble(t, ninetyDays)
	routes := func(hosts string) string { return "routes: {match: {hosts: [" + hosts + "]}, respond: 200}\n" }
	s := p.startReachable(bothListeners + routes("a.test, b.test"))
	a, b := p.await(s.secure, "a.test", nil), p.await(s.secure, "b.test", nil)

	if s.reload(bothListeners+routes("a.test, never.test")+"admin: "+testenv.Listen(t).Addr().String()) == nil {
		t.Fatal("a reload to a port that is taken succeeded")
	}
	if !b.Equal(p.served(s.secure, "b.test")) {
		t.Error("a failed reload dropped a host")
	}
	testenv.Must(t, s.reload(bothListeners+routes("a.test, c.test")))
	if !a.Equal(p.served(s.secure, "a.test")) || p.served(s.secure, "b.test") != nil {
		t.Error("after the reload, a.test must be served as before, and b.test not")
	}
	p.await(s.secure, "c.test", nil)
	if metrics := s.Admin("/metrics").Body; strings.Contains(metrics, "b.test") || !strings.Contains(metrics, "c.test.crt") {
		t.Error("the metric does not follow the reload")
	}
	testenv.Must(t, s.reload(bothListeners+routes("b.test")))
	if !b.Equal(p.served(s.secure, "b.test")) {
		t.Error("a host that returned did not get its stored certificate")
	}
	p.wantOrders(3)
}

func TestARefusalIsLoggedAndAReloadTriesAgain(t *testing.T) {
	t.Parallel()
	p := startPebble(t, ninetyDays)
	p.port80.block()
	p.port443.block()
	s := p.start(bothListeners + oneSite)
	s.awaitLog(t, "retry_in=30s")
	_, line, _ := strings.Cut(s.Log(), "cannot get a certificate")
	if !strings.Contains(line, "by http-01") || !strings.Contains(line, "by tls-alpn-01") {
		t.Errorf("the log lacks one of the challenges: %s", line)
	}
	p.port80.leadTo(s.Address)
	testenv.Must(t, s.reload(bothListeners+oneSite))
	p.await(s.secure, "a.test", nil)
}

func TestAnotherCATakesOverWithoutAGap(t *testing.T) {
	t.Parallel()
	staging, production := startPebble(t, ninetyDays), startPebble(t, ninetyDays)
	production.storage = staging.storage
	s := staging.startReachable(bothListeners + oneSite)
	first := staging.await(s.secure, "a.test", nil)
	s.ca = production
	testenv.Must(t, s.reload(bothListeners+oneSite))
	if !first.Equal(staging.served(s.secure, "a.test")) {
		t.Error("the old certificate was dropped before the new one came")
	}
	production.port80.leadTo(s.Address)
	production.await(s.secure, "a.test", nil)
}

func TestDamagedFilesAreReplaced(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"a.test.crt", "a.test.key", "a.test.json"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			p := startPebble(t, ninetyDays)
			s := p.startReachable(bothListeners + oneSite)
			first := p.await(s.secure, "a.test", nil)
			s.Close()
			testenv.Must(t, os.Truncate(p.storedFile("certificates/*/a.test/"+file), 0))
			s = p.startReachable(bothListeners + oneSite)
			p.await(s.secure, "a.test", first)
			s.awaitLog(t, "discarding a damaged certificate")
		})
	}
}

func TestAProgramsHookIsAskedFirst(t *testing.T) {
	t.Parallel()
	p := startPebble(t, ninetyDays)
	text := bothListeners + "routes: {match: {hosts: [a.test, b.test]}, respond: 200}"
	s := p.startReachable(text)
	a := p.await(s.secure, "a.test", nil)
	p.await(s.secure, "b.test", nil)
	own := testenv.NewCertificate(t, "b.test")
	cfg := s.setup.Config("%s", p.settings()+text)
	cfg.Listen[1].GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == "b.test" {
			return &own.Certificate, nil
		}
		return nil, nil
	}
	testenv.Must(t, s.Reload(func() (*config.Config, error) { return cfg, nil }))
	c, err := tls.Dial("tcp", s.secure, &tls.Config{ServerName: "b.test", RootCAs: own.Roots})
	testenv.Must(t, err)
	c.Close()
	if !a.Equal(p.served(s.secure, "a.test")) {
		t.Error("a name that the hook declined did not get its managed certificate")
	}
}
