package cli

import (
	"net/http"
	"testing"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestDomainsRedirectToHTTPS(t *testing.T) {
	for listen, want := range map[string]string{":443": "https://b.test/x?y=1", ":8443": "https://b.test:8443/x?y=1"} {
		f := serveFlags{listen: listen, files: t.TempDir(), https: httpsFlags{
			domains: []string{"a.test", "b.test"}, plainAddress: "127.0.0.1:0",
			acme: gateway.ACME{Storage: t.TempDir(), Directory: "https://127.0.0.1:1/dir"},
		}}
		cfg, err := f.load()
		testenv.Must(t, err)
		if warnings := cfg.Warnings(); warnings != nil {
			t.Error(warnings)
		}
		cfg.Listen[0].Address = "127.0.0.1:0"
		g, err := gateway.Start(cfg, nil)
		testenv.Must(t, err)
		defer g.Close()
		for host, want := range map[string]string{"b.test": want, "other.test": ""} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+g.Addresses()[1].String()+"/x?y=1", nil)
			testenv.Must(t, err)
			request.Host = host
			response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
			testenv.Must(t, err)
			response.Body.Close()
			if got := response.Header.Get("Location"); got != want {
				t.Errorf("--listen %s: %s is sent to %q, want %q", listen, host, got, want)
			}
		}
	}
}
