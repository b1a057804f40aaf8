package config

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func withRoute(keys string) string { return file("", "", keys) }
func withJWT(keys string) string {
	return withRoute("auth: {jwt: {issuer: i, audience: a, " + keys + "}}")
}
func withAnswer(keys string) string { return "listen: :8080\nroutes: {" + keys + "}" }

func wantOneProblem(t *testing.T, text, want string) {
	t.Helper()
	_, err := parseText(text)
	if err == nil || !strings.Contains(err.Error(), want) || !located.MatchString(err.Error()) ||
		strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hush") {
		t.Errorf("%q\n got: %v\nwant: %s", text, err, want)
	}
}

func TestPolicyProblems(t *testing.T) {
	for text, want := range map[string]string{
		withRoute("auth:"): "auth has no value",
		withRoute("auth: {forward: 'http://a:hush@b/c'}"): "cannot hold a user",
		withAnswer("upstream: a, compress: true, response_headers: {remove: content-encoding}") + "\nupstreams: {a: {servers: 'http://a'}}":    "compress decides",
		withAnswer("upstream: a, compress: true, response_headers: {set: {Content-Encoding: br}}") + "\nupstreams: {a: {servers: 'http://a'}}": "compress decides",
		withRoute("auth: {api_keys: {keys: a, hush}}"):              "write a list in [ ]",
		withRoute("auth: {api_keys: {keys: [*hush]}}"):              "starts with * in quotes",
		withRoute("auth: {api_keys: {keys: !hush }}"):               "starts with ! in quotes",
		withRoute("auth: {}"):                                       "auth is empty",
		withRoute("auth: hush"):                                     "auth takes keys",
		withRoute("auth: {api_key: {keys: hush}}"):                  `did you mean "api_keys"?`,
		withRoute("auth: {api_keys: hush}"):                         "api_keys takes keys",
		withRoute("auth: {api_keys: {header: K}}"):                  "has no keys",
		withRoute(`auth: {api_keys: {keys: [hush, ""]}}`):           "9:36: API key 2 is empty",
		withRoute(`auth: {api_keys: {keys: "hush\n"}}`):             "line break",
		withRoute(`auth: {api_keys: {header: "", keys: hush}}`):     "not the name of a header",
		withRoute("auth: {client_cert: {names: a}}"):                "no listener of this route asks",
		withRoute("auth: {forward: 'a:hush@b/c'}"):                  "url must be a URL",
		withRoute("auth: {jwt: {jwks_url: https://a, issuer: i}}"):  "needs an audience",
		withRoute("auth: {jwt: {jwks_url: http://a, audience: a}}"): "needs an issuer",
		withJWT(""): "exactly one of",
		withJWT("jwks_url: https://a, secret: hush"):               "exactly one of",
		withJWT("jwks_uri: https://a"):                             `did you mean "jwks_url"?`,
		withJWT(`secret: ""`):                                      "secret is empty",
		withJWT("secret: hush"):                                    "at least 32 bytes",
		withJWT("secret: '-----BEGIN PUBLIC KEY-----hushhush'"):    "holds a PEM key",
		withJWT("key_file: '-----BEGIN hush'"):                     "not its text",
		withJWT("key_file: absent.pem"):                            "cannot read key_file",
		withJWT("jwks_url: https://a, algorithms: [RS256, HS256]"): `"HS256" does not suit`,
		withJWT("jwks_url: https://a, algorithms: none"):           `"none" does not suit`,
		withJWT("jwks_url: https://a, claim_headers: {Host: sub}"): "rewrite",
		withRoute("allow: []"):                                     "allow is empty",
		withRoute("max_body: 0"):                                   "more than zero",
		withRoute("rate_limit: 100"):                               "not a rate",
		withRoute("rate_limit: {burst: 5}"):                        "needs a rate",
		withRoute("rate_limit: {rate: 1/s, burst: 0}"):             "at least 1",
		withRoute("rate_limit: {rate: 1/d, burst: 999999999}"):     "ten years",
		withRoute("rate_limit: {rate: 1/s, by: api_key}"):          "needs auth.api_keys",
		file("", "balance: hash\n    hash_by: route", ""):          "is for rate limits",
		withRoute("cors: {origins: '*', credentials: true}"):       "list the origins",
		withRoute("cors: {origins: https://a.test/}"):              "not an origin",
		withRoute("cors: {origins: 'https://*a.test'}"):            "not an origin",
		withRoute(`request_headers: {set: {A: "hush\r\nB: c"}}`):   "control character",
		withRoute("response_headers: {remove: Transfer-Encoding}"): "only the gateway",
		withRoute("rewrite: {prefix: /a/../b}"):                    "no query or dot segment",
		withRoute("compress: {encodings: br}"):                     `unknown encodings "br"`,
		withRoute("compress: gzip"):                                "neither true nor false",
		withRoute("respond: 200"):                                  "only one of",
		withAnswer("respond: {status: 204, body: a}"):              "has no body",
		withAnswer("respond: 101"):                                 "from 200 to 599",
		withAnswer("redirect: {status: 301}"):                      "changes nothing",
		withAnswer("redirect: {host: 'https://a'}"):                "keys of their own",
		withAnswer("redirect: {scheme: https}, compress: true"):    "no effect",
		withListen("{address: ':1', proxy_protocol: true}"):        "not an address",
	} {
		wantOneProblem(t, text, want)
	}
	if c := mustParse(t, withRoute("compress: false")); c.Routes[0].Compress != nil {
		t.Error("compress: false turned it on")
	}
}

func TestKeyFilesAreCheckedOnLoad(t *testing.T) {
	dir, site := t.TempDir(), testenv.NewCertificate(t, "a.test")
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	certificate := testenv.ReadFile(t, site.CertFile)
	for text, want := range map[string]string{
		testenv.ReadFile(t, site.KeyFile):         "this is a private key",
		"hush":                                    "no PEM public key",
		certificate + certificate[:80]:            "cut short",
		`{"keys": [{"kty": "oct", "k": "hush"}]}`: "no public key",
		`{"keys": [`:                              "not a JWK Set",
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&weak.PublicKey)})): "2048 bits",
	} {
		wantOneProblem(t, withJWT(fmt.Sprintf("key_file: %q", testenv.WriteFile(t, dir, "keys", text))), want)
	}
	mustParse(t, withJWT(fmt.Sprintf("key_file: %q", testenv.WriteFile(t, dir, "keys", "\ufeff"+strings.ReplaceAll(certificate, "\n", "\r\n")))))
}

func TestWarningOfAnOpenDoor(t *testing.T) {
	const admin, guard = "{upstream: a, match: {path_prefix: /admin", "}, allow: 10.0.0.0/8}, "
	for routes, want := range map[string]string{
		admin + guard + "{upstream: a}":                                                            "",
		admin + guard + "{upstream: a, match: {path: /admin/health}}":                              "",
		admin + ", host: x.test" + guard + "{upstream: b}":                                         "",
		admin + ", host: x.test" + guard + "{upstream: a}":                                         "/admin",
		admin + ", methods: POST" + guard + "{upstream: a}":                                        "/admin",
		admin + ", headers: {A: b}" + guard + "{upstream: a}":                                      "/admin",
		admin + guard + "{upstream: a, match: {host: '*.x.test'}}":                                 "/admin",
		admin + guard + "{upstream: a, match: {path_prefix: /pub}, strip_prefix: true}":            "/pub/admin",
		admin + guard + "{upstream: a, match: {path_prefix: /pub}, rewrite: {prefix: /admin}}":     "/pub",
		admin + guard + "{upstream: a, match: {path_prefix: /pub}, rewrite: {prefix: /static}}":    "",
		admin + "}, strip_prefix: true, deny: '::/0'}, {split: [{upstream: a, weight: 1}]}":        "/",
		"{upstream: a, match: {grpc_service: a.B" + guard + "{upstream: a, match: {methods: PUT}}": "",
		"{upstream: a, match: {grpc_service: a.B" + guard + "{upstream: a, match: {host: x.test}}": "/a.B",
	} {
		c := mustParse(t, "listen: :8080\nupstreams: {a: {servers: http://a}, b: {servers: http://b}}\nroutes: ["+routes+"]")
		_, got, _ := strings.Cut(strings.Join(c.Warnings(), "\n"), "route 1 is guarded, but route 2 (line 3) is not, and takes ")
		got, _, _ = strings.Cut(got, " ")
		if got != want {
			t.Errorf("%s: want %q in %q", routes, want, c.Warnings())
		}
	}
}

func TestExplainKnowsRewritesAndAnswers(t *testing.T) {
	c := mustParse(t, withRoute("match: {path_prefix: /v1}\n    rewrite: {prefix: /api}")+"  - respond: 404\n")
	for request, want := range map[string]string{"/v1/a?b": "sent as: /api/a?b\n", "/other": "answers by itself"} {
		if got, _, err := Explain(c, request, nil, ""); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, error %v", request, got, err)
		}
	}
}
