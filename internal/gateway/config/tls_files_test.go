package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const day = 24 * time.Hour

func valid(t *testing.T, issuer *testenv.Issued, name string) *testenv.Issued {
	return testenv.Issue(t, issuer, name, -day, 30*day)
}

func expired(t *testing.T, issuer *testenv.Issued, name string) *testenv.Issued {
	return testenv.Issue(t, issuer, name, -2*day, -day)
}

// save writes a certificate with its issuers, and its key, to new files.
func save(t *testing.T, chain ...*testenv.Issued) KeyPair {
	var text string
	for _, c := range chain {
		text += c.Cert
	}
	return KeyPair{Cert: testenv.TempFile(t, "cert.pem", text), Key: testenv.TempFile(t, "key.pem", chain[0].Key)}
}

func TestFilesJoinedWithCatAreUsedWhole(t *testing.T) {
	other, root := valid(t, nil, "other"), valid(t, nil, "root")
	middle := valid(t, root, "middle")
	site, client := valid(t, middle, "a.test"), valid(t, root, "client")
	for name, join := range map[string]func(a, b string) string{
		"no last newline": func(a, b string) string { return strings.TrimSpace(a) + b },
		"BOM":             func(a, b string) string { return "\ufeff" + a + "\ufeff" + b },
	} {
		all := testenv.TempFile(t, "all.pem", join(join(site.Cert, middle.Cert), site.Key))
		ca, own := testenv.TempFile(t, "ca.pem", join(other.Cert, root.Cert)), testenv.TempFile(t, "own.pem", join(client.Key, client.Cert))
		server, err := ServerTLS(Listener{TLS: []KeyPair{{all, all}}, ClientCerts: &ClientCerts{CA: ca}})
		testenv.Must(t, err)
		settings, err := new(TLSFiles).ClientTLS(UpstreamTLS{CA: ca, Cert: own, Key: own, ServerName: "a.test"})
		testenv.Must(t, err)
		if _, err := handshake(t, server, settings); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := KeysOf(&JWT{KeyFile: ca}); err != nil {
			t.Errorf("%s: as JWT keys: %v", name, err)
		}
	}
}

func TestUnusableCertificateInAFileIsNamed(t *testing.T) {
	good := valid(t, nil, "a.test")
	lines := strings.SplitAfter(good.Cert, "\n")
	for want, second := range map[string]string{
		"cut short":                    good.Cert[:200],
		"cannot read this certificate": lines[0] + strings.Join(lines[2:], ""),
		"convert it with openssl x509": strings.ReplaceAll(good.Cert, "CERTIFICATE", "TRUSTED CERTIFICATE"),
	} {
		file := testenv.TempFile(t, "joined.pem", good.Cert+second)
		_, asCA := new(TLSFiles).ClientTLS(UpstreamTLS{CA: file})
		_, asChain := ServerTLS(Listener{TLS: []KeyPair{{file, save(t, good).Key}}})
		for _, err := range []error{asCA, asChain} {
			if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, fmt.Sprintf("joined.pem: line %d", len(lines))) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestBundleIsReadOnce(t *testing.T) {
	path := save(t, valid(t, nil, "root")).Cert
	var files TLSFiles
	first, err := files.ClientTLS(UpstreamTLS{CA: path})
	testenv.Must(t, err)
	testenv.Must(t, os.Remove(path))
	second, err := files.ClientTLS(UpstreamTLS{CA: path, ServerName: "b.test"})
	if err != nil || second.RootCAs != first.RootCAs {
		t.Errorf("the second upstream does not share the bundle: %v", err)
	}
}

func TestSNIAmongManyCertificates(t *testing.T) {
	renewed := valid(t, nil, "old.test")
	l := Listener{TLS: []KeyPair{
		save(t, valid(t, nil, "first.test")), save(t, expired(t, nil, "old.test")), save(t, renewed),
		save(t, expired(t, nil, "a.b.test")), save(t, valid(t, nil, "*.b.test")), save(t, expired(t, nil, "only.test")),
	}}
	for i := range 50 {
		l.TLS = append(l.TLS, save(t, valid(t, nil, fmt.Sprint("site", i, ".test"))))
	}
	server, err := ServerTLS(l)
	testenv.Must(t, err)
	pick := func(name string) *x509.Certificate {
		c, err := server.GetCertificate(&tls.ClientHelloInfo{ServerName: name, SupportedVersions: []uint16{tls.VersionTLS13}})
		if c == nil { // crypto/tls would then try each certificate
			t.Fatalf("%q got no certificate: %v", name, err)
		}
		return c.Leaf
	}
	for name, want := range map[string]string{
		"SITE49.test": "site49.test", "unknown.test": "first.test", "": "first.test", "x.y.b.test": "first.test",
		"a.b.test": "*.b.test", "only.test": "only.test",
	} {
		if got := pick(name).Subject.CommonName; got != want {
			t.Errorf("%q got %s, want %s", name, got, want)
		}
	}
	if !pick("old.test").Equal(renewed.Parsed()) {
		t.Error("an expired certificate was preferred to its renewal")
	}
}

func TestCertificatesOutOfDateAreWarnedOf(t *testing.T) {
	root, oldRoot := valid(t, nil, "root"), expired(t, nil, "old root")
	middle, oldMiddle := valid(t, root, "middle"), expired(t, root, "middle")
	for name, test := range map[string]struct {
		chain, ca []*testenv.Issued
		want      string
	}{
		"valid":                {chain: []*testenv.Issued{valid(t, middle, "a"), middle, root}, ca: []*testenv.Issued{oldRoot, root}},
		"expired":              {chain: []*testenv.Issued{expired(t, root, "a")}, want: "cert.pem: the certificate expired on"},
		"not yet valid":        {chain: []*testenv.Issued{testenv.Issue(t, root, "a", day, 2*day)}, want: "is not valid before"},
		"expired intermediate": {chain: []*testenv.Issued{valid(t, oldMiddle, "a"), oldMiddle}, want: `intermediate certificate "CN=middle" expired`},
		"renewed intermediate": {chain: []*testenv.Issued{valid(t, middle, "a"), oldMiddle, middle}},
		"expired root":         {chain: []*testenv.Issued{valid(t, oldRoot, "a"), oldRoot}},
		"expired CA":           {chain: []*testenv.Issued{root}, ca: []*testenv.Issued{oldRoot}, want: "its last authority expired"},
	} {
		pair := save(t, test.chain...)
		listener, upstream := Listener{Address: ":443", TLS: []KeyPair{pair}}, UpstreamTLS{Cert: pair.Cert, Key: pair.Key}
		if test.ca != nil {
			upstream.CA = save(t, test.ca...).Cert
			listener.ClientCerts = &ClientCerts{CA: upstream.CA}
		}
		for _, c := range []*Config{
			{Listen: []Listener{listener}},
			{Upstreams: map[string]Upstream{"u": {TLS: upstream, Servers: []Server{{URL: "https://a"}}}}, Routes: []Route{{Upstream: "u"}}},
		} {
			if got := strings.Join(c.Warnings(), "\n"); !strings.Contains(got, test.want) || test.want == "" && got != "" {
				t.Errorf("%s: got %q, want %q", name, got, test.want)
			}
		}
	}
}

func TestOnlyAValidCertificateIsProtectedFromReplacement(t *testing.T) {
	good, other := save(t, valid(t, nil, "a.test")), save(t, valid(t, nil, "b.test"))
	bad, unrelated := save(t, expired(t, nil, "a.test")), save(t, expired(t, nil, "c.test"))
	serving := func(pairs ...KeyPair) *Config { return &Config{Listen: []Listener{{Address: ":443", TLS: pairs}}} }
	using := func(u UpstreamTLS) *Config { return &Config{Upstreams: map[string]Upstream{"u": {TLS: u}}} }
	for name, test := range map[string]struct {
		former, next *Config
		refused      bool
	}{
		"another file for the name":  {serving(other, good), serving(other, bad), true},
		"the only certificate":       {serving(good), serving(unrelated), true},
		"the gateway's own":          {using(UpstreamTLS{Cert: good.Cert}), using(UpstreamTLS{Cert: bad.Cert}), true},
		"a CA":                       {using(UpstreamTLS{CA: good.Cert}), using(UpstreamTLS{CA: bad.Cert}), true},
		"at the start":               {&Config{}, serving(bad), false},
		"it had expired already":     {serving(bad, other), serving(bad), false},
		"a new name":                 {serving(good), serving(good, unrelated), false},
		"the valid one stays listed": {serving(good), serving(good, bad), false},
	} {
		var files TLSFiles
		if err := files.Certificates(test.next).CheckReplaces(files.Certificates(test.former), time.Now()); test.refused != (err != nil) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestExpiredAuthorityOfAnAuthServiceIsWarnedOf(t *testing.T) {
	ca := save(t, expired(t, nil, "root")).Cert
	for _, auth := range []*Auth{{JWT: &JWT{JWKSURL: "https://a", CA: ca}}, {Forward: &ForwardAuth{URL: "https://a", CA: ca}}} {
		c := &Config{Routes: []Route{{Auth: auth}}}
		if got := strings.Join(c.Warnings(), "\n"); !strings.Contains(got, "its last authority expired") {
			t.Errorf("got %q", got)
		}
	}
}
