package gateway_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestReloadKeepsAValidCertificate(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	s, dir := gt.New(t), t.TempDir()
	root := testenv.Issue(t, nil, "root", -day, 90*day)
	oldMiddle := testenv.Issue(t, root, "middle", -2*day, -day)
	install := func(site *testenv.Issued, issuers string) string {
		return testenv.WriteFile(t, dir, "site.pem", site.Cert+issuers+site.Key)
	}
	good := testenv.Issue(t, root, "a.test", -day, 30*day)
	text := fmt.Sprintf(`listen: {address: "127.0.0.1:0", tls: {cert: %q, key: %[1]q}}
		routes: {respond: {status: 200}}`, install(good, ""))
	g := s.Start("%s", text)
	reload := func() error { return g.Reload(func() (*config.Config, error) { return s.Config("%s", text), nil }) }
	wantServed := func(want *testenv.Issued) {
		t.Helper()
		c, err := tls.Dial("tcp", g.Address, &tls.Config{ServerName: "a.test", InsecureSkipVerify: true})
		testenv.Must(t, err)
		defer c.Close()
		if got := c.ConnectionState().PeerCertificates[0]; !got.Equal(want.Parsed()) {
			t.Errorf("the certificate that is served lasts until %v", got.NotAfter)
		}
		if got := g.Metric("certificate_expiry_timestamp_seconds"); got != float64(want.Parsed().NotAfter.Unix()) {
			t.Errorf("the metric is %v", got)
		}
	}
	for want, replace := range map[string]func(){
		"the certificate expired": func() { install(testenv.Issue(t, root, "a.test", -2*day, -day), "") },
		"is not valid before":     func() { install(testenv.Issue(t, root, "a.test", day, 2*day), "") },
		"intermediate":            func() { install(testenv.Issue(t, oldMiddle, "a.test", -day, day), oldMiddle.Cert) },
	} {
		replace()
		if err := reload(); !strings.Contains(fmt.Sprint(err), want) || !strings.Contains(fmt.Sprint(err), "site.pem") {
			t.Errorf("got %v, want %s", err, want)
		}
		wantServed(good)
	}
	renewed := testenv.Issue(t, root, "a.test", -day, 60*day)
	install(renewed, "")
	testenv.Must(t, reload())
	wantServed(renewed)
}

func TestCBCSuitesAreOffUnlessAskedFor(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	s.Client = gt.H1TLS
	const text = "listen: {%s, legacy_ciphers: %t}\nroutes: {respond: {status: 200}}"
	g := s.Start(text, s.Listener(), false)
	offering := func(suite uint16) error {
		settings := &tls.Config{RootCAs: s.Certificate.Roots, MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{suite}}
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}}
		reply, err := client.Get(g.URL)
		if err == nil {
			_ = reply.Body.Close()
		}
		return err
	}
	testenv.Must(t, offering(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256))
	for _, legacy := range []bool{false, true, false} {
		testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config(text, s.Listener(), legacy), nil }))
		for _, suite := range []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA} {
			if err := offering(suite); legacy != (err == nil) {
				t.Errorf("with legacy_ciphers: %t, %s gives %v", legacy, tls.CipherSuiteName(suite), err)
			}
		}
	}
}
