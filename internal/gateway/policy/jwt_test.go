package policy_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const claimRules = "issuer: https://id.test, audience: api"

type signer struct {
	id     string
	method jwt.SigningMethod
	key    any
}

func newSigner(id string) signer {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return signer{id, jwt.SigningMethodES256, key}
}

var rsaKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	return key
})

// bearer is a header with a good token, but for the changes. A nil change removes a claim.
func (s signer) bearer(changes jwt.MapClaims, header ...string) string {
	claims := jwt.MapClaims{"iss": "https://id.test", "aud": "api", "sub": "ada", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(s.method, claims)
	token.Header["kid"] = s.id
	for i := 0; i < len(header); i += 2 {
		token.Header[header[i]] = header[i+1]
	}
	text, err := token.SignedString(s.key)
	if err != nil {
		panic(err)
	}
	return "Authorization: Bearer " + text
}

func (s signer) pem() []byte {
	der, _ := x509.MarshalPKIXPublicKey(s.key.(crypto.Signer).Public())
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

func (s signer) file(t testing.TB) string { return testenv.TempFile(t, "keys", string(s.pem())) }

// An issuer is a JWKS server. It fails until it is given keys.
type issuer struct {
	*httptest.Server
	text    atomic.Pointer[[]byte]
	fetches atomic.Int64
}

func newIssuer(t *testing.T, signers ...signer) *issuer {
	i := new(issuer)
	i.publish(signers...)
	i.Server = httptest.NewServer(counting(&i.fetches, func(w http.ResponseWriter, _ *http.Request) {
		if text := i.text.Load(); text != nil {
			_, _ = w.Write(*text)
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) publish(signers ...signer) {
	if len(signers) == 0 {
		i.text.Store(nil)
		return
	}
	set := jwkset.JWKSMarshal{Keys: []jwkset.JWKMarshal{{KTY: "future", KID: "x"}, {KTY: "oct", KID: "oct", K: "c2VjcmV0"}}}
	for _, s := range signers {
		metadata := jwkset.JWKMetadataOptions{KID: s.id, ALG: jwkset.ALG(s.method.Alg())}
		key, _ := jwkset.NewJWKFromKey(s.key.(crypto.Signer).Public(), jwkset.JWKOptions{Metadata: metadata})
		set.Keys = append(set.Keys, key.Marshal())
	}
	text, _ := json.Marshal(set)
	i.text.Store(&text)
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(gatewaytest.Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

func TestBadTokensNeverReachTheServer(t *testing.T) {
	good, viaRSA := newSigner("a"), signer{"r", jwt.SigningMethodRS256, rsaKey()}
	valid, other := strings.Split(good.bearer(nil), "."), strings.Split(good.bearer(jwt.MapClaims{"sub": "root"}), ".")
	bad := map[string][]string{
		"none":                   nil,
		"another scheme":         {"Authorization: Basic YTpi"},
		"no token":               {"Authorization: Bearer"},
		"garbage":                {"Authorization: Bearer a.b.c"},
		"huge":                   {good.bearer(jwt.MapClaims{"pad": strings.Repeat("x", 13<<10)})},
		"forged":                 {newSigner("a").bearer(nil)},
		"claims swapped":         {valid[0] + "." + other[1] + "." + valid[2]},
		"signature cut":          {valid[0] + "." + valid[1] + "."},
		"unsigned":               {signer{"a", jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType}.bearer(nil)},
		"public key as a secret": {signer{"r", jwt.SigningMethodHS256, viaRSA.pem()}.bearer(nil)},
		"secret from the set":    {signer{"oct", jwt.SigningMethodHS256, []byte("secret")}.bearer(nil)},
		"not the key's alg":      {signer{"r", jwt.SigningMethodPS256, rsaKey()}.bearer(nil)},
		"expired":                {good.bearer(jwt.MapClaims{"exp": time.Now().Unix() - 1})},
		"no expiry":              {good.bearer(jwt.MapClaims{"exp": nil})},
		"expiry zero":            {good.bearer(jwt.MapClaims{"exp": 0})},
		"expiry as text":         {good.bearer(jwt.MapClaims{"exp": "99999999999"})},
		"not yet valid":          {good.bearer(jwt.MapClaims{"nbf": time.Now().Unix() + 600})},
		"wrong issuer":           {good.bearer(jwt.MapClaims{"iss": "https://id.test.evil"})},
		"no issuer":              {good.bearer(jwt.MapClaims{"iss": nil})},
		"wrong audience":         {good.bearer(jwt.MapClaims{"aud": []string{"web", "apis"}})},
		"no audience":            {good.bearer(jwt.MapClaims{"aud": nil})},
		"critical extension":     {good.bearer(nil, "crit", "b64")},
		"line break in a claim":  {good.bearer(jwt.MapClaims{"sub": "ada\r\nX-Admin: 1"})},
		"space around a claim":   {good.bearer(jwt.MapClaims{"sub": "root "})},
		"two tokens":             {good.bearer(nil), newSigner("a").bearer(nil)},
	}
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		var calls atomic.Int64
		g := start(s, counting(&calls, gatewaytest.Echo), "auth: {jwt: {jwks_url: %q, %s, claim_headers: {X-User: sub}}}", newIssuer(t, good, viaRSA).URL, claimRules)
		for range 2 { // the second time, the cache is warm
			g.Get("/", strings.Join(valid, ".")).WantStatus(200).WantHeader("Got-X-User", "ada")
			g.Get("/", viaRSA.bearer(jwt.MapClaims{"aud": []string{"web", "api"}})).WantStatus(200)
			for name, fields := range bad {
				if r := g.Get("/", fields...); r.Status != 401 || !strings.HasPrefix(r.Header.Get("WWW-Authenticate"), "Bearer ") {
					t.Errorf("%s: got %d %v, error %v", name, r.Status, r.Header, r.Err)
				}
			}
		}
		if calls.Load() != 4 {
			t.Errorf("the server had %d requests, want 4", calls.Load())
		}
	})
}

func TestKeyFilesSecretsAndAlgorithms(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	ec, ed, viaRSA := newSigner("a"), signer{"", jwt.SigningMethodEdDSA, private}, signer{"r", jwt.SigningMethodPS384, rsaKey()}
	const secret = "0123456789abcdef0123456789abcdef"
	hmac := signer{"", jwt.SigningMethodHS256, []byte(secret)}
	s := alone(t)
	g := s.Start(`routes:
		- {match: {path: /pem}, respond: 204, auth: {jwt: {key_file: %q, %[2]s}}}
		- {match: {path: /only}, respond: 204, auth: {jwt: {key_file: %[1]q, %[2]s, algorithms: EdDSA}}}
		- {match: {path: /set}, respond: 204, auth: {jwt: {key_file: %[3]q, %[2]s, leeway: 1m}}}
		- {match: {path: /secret}, respond: 204, auth: {jwt: {secret: %[4]s, %[2]s}}}`,
		testenv.TempFile(t, "keys", fmt.Sprintf("%s%s%s", ec.pem(), ed.pem(), viaRSA.pem())), claimRules,
		testenv.TempFile(t, "set", string(*newIssuer(t, ec).text.Load())), secret)
	for signer, passes := range map[*signer]string{&ec: "/pem /set", &ed: "/pem /only", &viaRSA: "/pem", &hmac: "/secret"} {
		token := signer.bearer(nil) // the same at each route, whose cache must not vouch for another's
		for _, path := range []string{"/pem", "/only", "/set", "/secret"} {
			if got := g.Get(path, token).Status; (got == 204) != strings.Contains(passes, path) {
				t.Errorf("%s at %s: got %d", signer.method.Alg(), path, got)
			}
		}
	}
	late := ec.bearer(jwt.MapClaims{"exp": time.Now().Unix() - 5})
	g.Get("/set", late).WantStatus(204)
	g.Get("/pem", late).WantStatus(401)
}

func TestClaimsCannotBeForged(t *testing.T) {
	good := newSigner("a")
	const file = `upstreams: {app: {%s}}
		routes:
		- {match: {path: /in}, upstream: app, auth: {jwt: {key_file: %q, %s,
		    claim_headers: {X-User: sub, X-Roles: realm.roles, X-Odd: odd, X-Id: n, X-Team: team, X-Url: "https://a.test/b"}}}}
		- {upstream: app}`
	token := good.bearer(jwt.MapClaims{
		"realm": map[string]any{"roles": []string{"dev", "ops"}}, "odd": []string{"a,admin"}, "n": 9007199254740993, "https://a.test/b": true,
	})
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := s.Start(file, s.Backend(report), good.file(t), claimRules)
		for _, path := range []string{"/in", "/in", "/open"} {
			request := g.Request("POST", path, unsized("body"), token, "X-User: forged", "X_USER: forged", "x.user: forged", "X-Team: forged")
			request.Trailer = http.Header{"X-User": {"forged"}, "X_team": {"forged"}, "X-Sum": {"kept"}}
			got := g.Do(request).WantStatus(200).Body
			want := []string{"X-Sum: kept", "body"}
			if path == "/in" {
				want = append(want, "X-User: ada\r", "X-Roles: dev,ops\r", `X-Odd: ["a,admin"]`, "X-Id: 9007199254740993\r", "X-Url: true\r")
			}
			for _, line := range want {
				if !strings.Contains(got, line) || strings.Contains(got, "forged") {
					t.Errorf("%s: want %q and nothing forged in:\n%s", path, line, got)
				}
			}
		}
		if !s.Client.IsH2() {
			got := g.Dial().Send("GET /in HTTP/1.1\r\nHost: a\r\nConnection: X-User, X-Roles\r\n" + token + "\r\n\r\n").Reply()
			if !strings.Contains(got.Body, "X-User: ada\r") {
				t.Errorf("Connection took a claim away:\n%s", got.Body)
			}
		}
	})
}

func TestRememberedTokenExpires(t *testing.T) {
	good := newSigner("a")
	g := start(alone(t), gatewaytest.Echo, "auth: {jwt: {key_file: %q, %s}}", good.file(t), claimRules)
	expiry := time.Now().Add(3 * time.Second).Truncate(time.Second)
	token := good.bearer(jwt.MapClaims{"exp": expiry.Unix()})
	if got := g.Get("/", token).Status; got != 200 && time.Now().Before(expiry) {
		t.Errorf("got %d before the expiry", got)
	}
	time.Sleep(time.Until(expiry) + time.Millisecond)
	if r := g.Get("/", token).WantStatus(401); !strings.Contains(r.Header.Get("WWW-Authenticate"), "expired") {
		t.Errorf("got %v", r.Header)
	}
}

func TestKeysRotate(t *testing.T) {
	first, second := newSigner("1"), newSigner("2")
	keys, old := newIssuer(t, first), first.bearer(nil)
	g := start(alone(t), gatewaytest.Echo, "auth: {jwt: {jwks_url: %q, %s}}", keys.URL, claimRules)
	g.Get("/", old).WantStatus(200)
	keys.publish(second)
	g.Get("/", second.bearer(nil)).WantStatus(200)
	g.Get("/", old).WantStatus(401)

	before, began := keys.fetches.Load(), time.Now()
	for i := range 200 {
		g.Get("/", signer{fmt.Sprint("unknown", i), first.method, first.key}.bearer(nil)).WantStatus(401)
	}
	if fetches := keys.fetches.Load() - before; fetches > 1+int64(time.Since(began)/(5*time.Second)) {
		t.Errorf("unknown key ids caused %d fetches", fetches)
	}
}

func TestKeysWithoutIDsRotate(t *testing.T) {
	first, second := newSigner(""), newSigner("")
	keys := newIssuer(t, first)
	g := start(alone(t), gatewaytest.Echo, "auth: {jwt: {jwks_url: %q, %s}}", keys.URL, claimRules)
	g.Get("/", first.bearer(nil)).WantStatus(200)
	keys.publish(second)
	g.Get("/", second.bearer(nil)).WantStatus(200)
	g.Get("/", first.bearer(nil)).WantStatus(401)
}

func TestKeysOutlastTheirServer(t *testing.T) {
	first, keys := newSigner("1"), newIssuer(t)
	g := start(alone(t), gatewaytest.Echo, `auth: {jwt: {jwks_url: "%s/?key=hush", refresh: 30ms, %s}}`, keys.URL, claimRules)
	token := first.bearer(nil)
	g.Get("/", token).WantStatus(503)
	keys.publish(first)
	await(t, "the keys are fetched", func() bool { return g.Get("/", token).Status == 200 })
	keys.publish()
	fetches := keys.fetches.Load()
	await(t, "fetches have failed", func() bool { return keys.fetches.Load() > fetches+2 })
	g.Get("/", first.bearer(nil)).WantStatus(200)
	keys.publish(newSigner("1"))
	await(t, "the withdrawn key is forgotten", func() bool { return g.Get("/", token).Status == 401 })
	keys.Close()
	await(t, "the failure is logged", func() bool { return strings.Contains(g.Log(), "dial tcp") })
	if strings.Contains(g.Log(), "hush") {
		t.Errorf("the log holds the URL:\n%s", g.Log())
	}
}

func TestKeysOverTLS(t *testing.T) {
	s, good := alone(t), newSigner("1")
	s.Server = gatewaytest.H1TLS
	keys := s.Backend(gatewaytest.Say(string(*newIssuer(t, good).text.Load())))
	g := s.Start(`routes:
		- {match: {path: /right}, respond: 204, auth: {jwt: {jwks_url: %q, %s, ca: %q}}}
		- {match: {path: /wrong}, respond: 204, auth: {jwt: {jwks_url: %[1]q, %[2]s, ca: %[4]q}}}`,
		keys.URL, claimRules, s.Certificate.CertFile, testenv.NewCertificate(t, "other").CertFile)
	g.Get("/right", good.bearer(nil)).WantStatus(204)
	g.Get("/wrong", good.bearer(nil)).WantStatus(503)
}

func TestReloadKeepsKeysAndBuckets(t *testing.T) {
	s, good := alone(t), newSigner("1")
	kept, dropped := newIssuer(t, good), newIssuer(t, good)
	const route = "\n- {match: {path: %s}, respond: 204, rate_limit: %s, auth: {jwt: {jwks_url: %q, refresh: %s, " + claimRules + "}}}"
	same := fmt.Sprintf(route, "/same", "1/h", kept.URL, "1h")
	g := s.Start("routes:"+same+route, "/changed", "1/h", dropped.URL, "10ms")
	g.Get("/same", good.bearer(nil)).WantStatus(204)
	g.Get("/changed", good.bearer(nil)).WantStatus(204)
	testenv.Must(t, g.Reload(func() (*config.Config, error) {
		return s.Config("routes:"+route+same, "/changed", "2/h", kept.URL, "1h"), nil
	}))
	g.Get("/same", good.bearer(nil)).WantStatus(429)
	g.Get("/changed", good.bearer(nil)).WantStatus(204)
	if n := kept.fetches.Load(); n != 1 {
		t.Errorf("the kept keys were fetched %d times", n)
	}
	await(t, "the dropped keys are left alone", func() bool {
		before := dropped.fetches.Load()
		time.Sleep(300 * time.Millisecond)
		return dropped.fetches.Load() == before
	})
}

func TestTokensOverGRPC(t *testing.T) {
	good := newSigner("a")
	call := startGRPC(t, "auth: {jwt: {key_file: %q, %s}}", good.file(t), claimRules)
	value := func(field string) string { return strings.TrimPrefix(field, "Authorization: ") }
	call(codes.OK, "authorization", value(good.bearer(nil)))
	call(codes.Unauthenticated, "authorization", value(newSigner("a").bearer(nil)))
	if got := call(codes.Unauthenticated); len(got["www-authenticate"]) != 1 {
		t.Errorf("got %v", got)
	}
}
