package config

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func pairOf(c testenv.Certificate) KeyPair { return KeyPair{Cert: c.CertFile, Key: c.KeyFile} }

// handshake returns the names in the certificate that the client accepted.
func handshake(t *testing.T, server, client *tls.Config) (string, error) {
	t.Helper()
	listener := tls.NewListener(testenv.Listen(t), server)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write([]byte{0})
			_ = conn.Close()
		}
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	_, err = conn.Read(make([]byte, 1))
	return strings.Join(conn.ConnectionState().PeerCertificates[0].DNSNames, " "), err
}

func TestCertificateBySNI(t *testing.T) {
	var l Listener
	for _, name := range []string{"first.test", "*.b.test", "a.b.test"} {
		l.TLS = append(l.TLS, pairOf(testenv.NewCertificate(t, name)))
	}
	server, err := ServerTLS(l)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"A.b.test": "a.b.test", "c.b.test": "*.b.test", "other.test": "first.test", "": "first.test"} {
		client, _ := new(TLSFiles).ClientTLS(UpstreamTLS{ServerName: name, InsecureSkipVerify: true})
		if got, err := handshake(t, server, client); got != want {
			t.Errorf("%q got the certificate of %q, want %q: %v", name, got, want, err)
		}
	}
}

func TestUpstreamTLS(t *testing.T) {
	site, gateway := testenv.NewCertificate(t, "a.test"), testenv.NewCertificate(t, "gateway")
	server := &tls.Config{Certificates: []tls.Certificate{site.Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: gateway.Roots}
	for u, works := range map[UpstreamTLS]bool{
		{CA: site.CertFile, Cert: gateway.CertFile, Key: gateway.KeyFile, ServerName: "a.test"}: true,
		{CA: site.CertFile, Cert: gateway.CertFile, Key: gateway.KeyFile, ServerName: "b.test"}: false,
		{Cert: gateway.CertFile, Key: gateway.KeyFile, ServerName: "a.test"}:                    false,
		{CA: site.CertFile, ServerName: "a.test"}:                                               false,
	} {
		client, err := new(TLSFiles).ClientTLS(u)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := handshake(t, server, client); works != (err == nil) {
			t.Errorf("%+v: %v", u, err)
		}
	}
}

func TestTLSFilesAreCheckedOnLoad(t *testing.T) {
	dir, a, b := t.TempDir(), testenv.NewCertificate(t, "a"), testenv.NewCertificate(t, "b")
	testenv.WriteFile(t, dir, "a.pem", "\ufeff"+strings.ReplaceAll(testenv.ReadFile(t, a.CertFile), "\n", "\r\n"))
	testenv.WriteFile(t, dir, "a.key", testenv.ReadFile(t, a.KeyFile))
	testenv.WriteFile(t, dir, "b.key", testenv.ReadFile(t, b.KeyFile))
	for _, test := range []struct{ cert, key, want string }{
		{"a.pem", "a.key", "<nil>"},
		{"none.pem", "a.key", "f.yaml:4:11: cannot read cert"},
		{"a.pem", "b.key", "f.yaml:5:10: cannot use"},
		{"a.pem", "a.pem", "holds no PEM private key"},
		{"a.pem", "", "key is missing"},
		{"a.pem", "-----BEGIN PRIVATE KEY-----", "not its text"},
	} {
		text := withListen(fmt.Sprintf("\n  address: :443\n  tls:\n    cert: %s\n    key: %s", test.cert, test.key))
		if _, err := Load(testenv.WriteFile(t, dir, "f.yaml", text)); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}
