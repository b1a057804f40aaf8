package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"testing"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestGroupsAndIncludesFromGo(t *testing.T) {
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	cfg := withListener(gateway.Listener{})
	cfg.Include = []string{testenv.TempFile(t, "more.yaml", "routes: {match: {path: /more}, respond: {body: included}}")}
	cfg.Routes = []gateway.Route{{
		Match: gateway.Match{PathPrefix: "/a"}, Handler: say("group"), RequestID: true,
		Routes: []gateway.Route{
			{Match: gateway.Match{Path: "/a/{id}"}, Handler: say("template")},
			{Match: gateway.Match{PathRegex: `\.png$`}, Off: []string{"request_id"}},
			{Match: gateway.Match{Query: map[string]string{"x": "1"}}, Deny: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}},
		},
	}}
	g := startQuietly(t, cfg)
	testenv.Must(t, g.Reload(cfg))
	for target, want := range map[string]string{
		"/a": "group true", "/a/7": "template true", "/a/b/c.png": "group false", "/more": "included false", "/a?x=1": "403",
	} {
		response, err := http.Get("http://" + g.Addresses()[0].String() + target)
		testenv.Must(t, err)
		body, err := io.ReadAll(response.Body)
		testenv.Must(t, err)
		testenv.Must(t, response.Body.Close())
		got := fmt.Sprint(string(body), " ", response.Header.Get("X-Request-Id") != "")
		if response.StatusCode != http.StatusOK {
			got = fmt.Sprint(response.StatusCode)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}
