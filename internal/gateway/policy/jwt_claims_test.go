package policy_test

import (
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestTokenForAnotherUseIsRefused(t *testing.T) {
	good := newSigner("a")
	g := alone(t).Start("routes: {respond: 204, auth: {jwt: {key_file: %q, %s}}}", good.file(t), claimRules)
	for typ, want := range map[string]int{
		"JWT": 204, "jwt": 204, "JOSE": 204, "at+jwt": 204, "application/AT+JWT": 204, "application/okta-internal-at+jwt": 204,
		"logout+jwt": 401, "application/Logout+JWT": 401, "secevent+jwt": 401, "dpop+jwt": 401, "dc+sd-jwt": 401, "wat+jwt": 401,
	} {
		if got := g.Get("/", good.bearer(nil, "typ", typ)).Status; got != want {
			t.Errorf("typ %s: got %d, want %d", typ, got, want)
		}
	}
	logout := map[string]struct{}{"http://schemas.openid.net/event/backchannel-logout": {}}
	g.Get("/", good.bearer(jwt.MapClaims{"events": logout})).WantStatus(401)
	g.Get("/", good.bearer(jwt.MapClaims{"events": map[string]bool{"read": true}})).WantStatus(204)
}

func TestAudienceClaim(t *testing.T) {
	good := newSigner("a")
	g := alone(t).Start(`routes:
		- {match: {path: /client}, respond: 204, auth: {jwt: {key_file: %q, %s, audience_claim: client_id}}}
		- {respond: 204, auth: {jwt: {key_file: %[1]q, %[2]s}}}`, good.file(t), claimRules)
	access := good.bearer(jwt.MapClaims{"aud": nil, "client_id": "api"})
	g.Get("/client", access).WantStatus(204)
	g.Get("/", access).WantStatus(401)
	g.Get("/client", good.bearer(jwt.MapClaims{"aud": "web", "client_id": []string{"x", "api"}})).WantStatus(204)
	for _, other := range []jwt.MapClaims{{"client_id": nil}, {"client_id": "web"}, {"client_id": ""}, {"client_id": 1}} {
		g.Get("/client", good.bearer(other)).WantStatus(401)
	}
}

func TestDefaultLeewayIsOnlyForNewTokens(t *testing.T) {
	good := newSigner("a")
	g := alone(t).Start("routes: {respond: 204, auth: {jwt: {key_file: %q, %s}}}", good.file(t), claimRules)
	now := time.Now().Unix()
	g.Get("/", good.bearer(jwt.MapClaims{"nbf": now + 2, "iat": now + 2})).WantStatus(204)
	g.Get("/", good.bearer(jwt.MapClaims{"nbf": now + 60})).WantStatus(401)
	g.Get("/", good.bearer(jwt.MapClaims{"exp": now - 1})).WantStatus(401).
		WantHeader("WWW-Authenticate", `Bearer realm="fullbore", error="invalid_token", error_description="the token has expired"`)
}
