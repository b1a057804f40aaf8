package gateway_test

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func withListener(l gateway.Listener) *gateway.Config {
	l.Address = "127.0.0.1:0"
	return &gateway.Config{Listen: []gateway.Listener{l}, Routes: []gateway.Route{{Respond: &gateway.Response{}}}}
}

func startQuietly(t *testing.T, cfg *gateway.Config) *gateway.Gateway {
	g, err := gateway.Start(cfg, &gateway.Options{Log: slog.New(slog.DiscardHandler), Loops: 1})
	testenv.Must(t, err)
	t.Cleanup(g.Close)
	return g
}

// servedName is the name in the certificate that a client gets, or empty if its handshake fails.
func servedName(g *gateway.Gateway, asked string) string {
	conn, err := tls.Dial("tcp", g.Addresses()[0].String(), &tls.Config{ServerName: asked, InsecureSkipVerify: true})
	if err != nil {
		return ""
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].DNSNames[0]
}

func certificateUntil(t *testing.T, name string, until time.Duration) tls.Certificate {
	issued := testenv.Issue(t, nil, name, -2*time.Hour, until)
	certificate, err := tls.X509KeyPair([]byte(issued.Cert), []byte(issued.Key))
	testenv.Must(t, err)
	return certificate
}

func TestTheHookComesBeforeFilesAndMemory(t *testing.T) {
	file := testenv.NewCertificate(t, "file.test")
	hooked := certificateUntil(t, "hook.test", time.Hour)
	hook := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		switch hello.ServerName {
		case "hook.test":
			return &hooked, nil
		case "error.test":
			return nil, errors.New("no")
		case "panic.test":
			panic("no")
		}
		return nil, nil
	}
	g := startQuietly(t, withListener(gateway.Listener{
		TLS:            []gateway.KeyPair{{Cert: file.CertFile, Key: file.KeyFile}},
		Certificates:   []tls.Certificate{certificateUntil(t, "memory.test", time.Hour)},
		GetCertificate: hook,
	}))
	want := func(served map[string]string) {
		t.Helper()
		for asked, name := range served {
			if got := servedName(g, asked); got != name {
				t.Errorf("%s got %q, want %q", asked, got, name)
			}
		}
	}
	want(map[string]string{"hook.test": "hook.test", "memory.test": "memory.test", "other.test": "file.test", "error.test": "", "panic.test": ""})
	testenv.Must(t, g.Reload(withListener(gateway.Listener{GetCertificate: hook})))
	want(map[string]string{"hook.test": "hook.test", "memory.test": "", "": ""})
}

func TestAHookThatBlocksHoldsUpOnlyItsClient(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	g := startQuietly(t, withListener(gateway.Listener{
		Certificates: []tls.Certificate{certificateUntil(t, "a.test", time.Hour)},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "slow.test" {
				entered <- struct{}{}
				<-release
			}
			return nil, nil
		},
	}))
	const slowClients = 20
	served := make(chan string, slowClients+1)
	for range slowClients {
		go func() { served <- servedName(g, "slow.test") }()
		<-entered
	}
	served <- servedName(g, "a.test")
	close(release)
	for range slowClients + 1 {
		if got := <-served; got != "a.test" {
			t.Errorf("got %q", got)
		}
	}
}

func TestCertificatesInMemoryAreCheckedLikeFiles(t *testing.T) {
	with := func(c tls.Certificate) *gateway.Config {
		return withListener(gateway.Listener{Certificates: []tls.Certificate{c}})
	}
	good := certificateUntil(t, "a.test", time.Hour)
	expired := certificateUntil(t, "a.test", -time.Hour)
	g := startQuietly(t, with(good))
	for want, bad := range map[string]tls.Certificate{
		"is empty":           {},
		"must be DER":        {Certificate: [][]byte{[]byte("-----BEGIN")}, PrivateKey: good.PrivateKey},
		"needs a PrivateKey": {Certificate: good.Certificate},
		"does not match":     {Certificate: good.Certificate, PrivateKey: expired.PrivateKey},
		"expired on":         expired,
	} {
		err := g.Reload(with(bad))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "listen[0].certificates[0]") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if warnings := with(expired).Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "expired on") {
		t.Errorf("got %q", warnings)
	}
	testenv.Must(t, g.Reload(with(certificateUntil(t, "b.test", time.Hour))))
	if got := servedName(g, "b.test"); got != "b.test" {
		t.Errorf("after a reload, got %q", got)
	}
}
