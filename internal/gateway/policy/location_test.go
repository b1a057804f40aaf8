package policy_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestLocationIsRewritten(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
		g := s.Start(`upstreams: {app: {%s}}
			routes: [{upstream: app, rewrite_location: {"http://app/": /, "http://app/v1/": "https://api.test/"}}]`,
			s.Backend(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Location", r.URL.Query().Get("to"))
				w.WriteHeader(http.StatusFound)
			}))
		for sent, want := range map[string]string{
			"http://app/login?a=1":   "/login?a=1",
			"http://app/v1/users":    "https://api.test/users",
			"http://apple.test/":     "http://apple.test/",
			"http://app//other.test": "/other.test",
			`http://app/\other.test`: "/other.test",
		} {
			for range 2 { // a loop remembers the last head that it read
				response, err := g.Client.Get(g.URL + "/?to=" + url.QueryEscape(sent))
				testenv.Must(t, err)
				_ = response.Body.Close()
				if got := response.Header.Get("Location"); got != want {
					t.Errorf("%s became %s, want %s", sent, got, want)
				}
			}
		}
	})
}
