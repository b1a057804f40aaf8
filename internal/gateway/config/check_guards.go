package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/token"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// minSecretSize is that of SHA-256's output (RFC 7518 §3.2).
const minSecretSize = 32

// checkGuards is told whether any listener of the route asks its clients for certificates.
func (rt *Route) checkGuards(r *report, at yamlfile.Path, hasClientCerts bool) {
	refuseEmpty(r, at, "allow", len(rt.Allow), "remove it to let every client in")
	refuseEmpty(r, at, "rate_limit", len(rt.RateLimit), "give it a rate such as 100/s, or remove it")
	if rt.MaxBody == 0 && r.Written(at.Key("max_body")) {
		r.Addf(at.Key("max_body"), "max_body must be more than zero; leave it out for no limit")
	}
	for i, limit := range rt.RateLimit {
		limit.check(r, at.Key("rate_limit").Index(i), rt.anyLayer(func(l *Route) bool { return l.Auth != nil && l.Auth.APIKeys != nil }))
	}
	if rt.Auth == nil {
		return
	}
	auth := at.Key("auth")
	if *rt.Auth == (Auth{}) && !r.HasUnread(auth) {
		r.Addf(auth, "auth is empty; give it basic, api_keys, jwt, forward or client_cert, or remove it")
	}
	if cert := rt.Auth.ClientCert; cert != nil {
		cert.check(r, auth.Key("client_cert"), hasClientCerts)
	}
	if keys := rt.Auth.APIKeys; keys != nil {
		keys.check(r, auth.Key("api_keys"))
	}
	if basic := rt.Auth.Basic; basic != nil {
		basic.check(r, auth.Key("basic"))
	}
	rt.checkOneAuthorization(r, auth)
	if jwt := rt.Auth.JWT; jwt != nil {
		jwt.check(r, auth.Key("jwt"))
	}
	if forward := rt.Auth.Forward; forward != nil {
		checkService(r, auth.Key("forward"), "url", forward.URL, forward.CA)
		u, err := url.Parse(forward.URL)
		if err == nil && u.User != nil {
			r.Addf(auth.Key("forward").Key("url"), "url cannot hold a user or password, since the service is sent the client's Authorization")
		}
		checkHeaderValues(r, auth.Key("forward").Key("headers"), forward.Headers)
		for i, name := range forward.CopyHeaders {
			checkEditable(r, auth.Key("forward").Key("copy_headers").Index(i), name)
		}
	}
}

// refuseEmpty reports a list that was written with nothing in it, which would turn a guard off.
func refuseEmpty(r *report, at yamlfile.Path, key string, length int, advice string) {
	if length == 0 && r.Written(at.Key(key)) {
		r.Addf(at.Key(key), "%s is empty; %s", key, advice)
	}
}

func (l RateLimit) check(r *report, at yamlfile.Path, hasAPIKeys bool) {
	const longestRefill = 10 * 365 * 24 * time.Hour
	switch {
	case l.Rate.Count <= 0 || l.Rate.Per <= 0:
		r.Addf(at.Key("rate"), "rate_limit needs a rate, such as 100/s")
	case l.Rate.Per < time.Duration(l.Rate.Count):
		r.Addf(at.Key("rate"), "rate cannot be more than 1000000000/s")
	case float64(l.Rate.Per)/float64(l.Rate.Count)*float64(max(l.Burst, l.Rate.Count)) > float64(longestRefill):
		r.Addf(at.Key("burst"), "at this rate, the burst would take more than ten years to come back")
	case l.Burst == 0 && r.Written(at.Key("burst")):
		r.Addf(at.Key("burst"), "burst counts the first request too, so it must be at least 1")
	}
	if l.By.From == FromAPIKey && !hasAPIKeys {
		r.Addf(at.Key("by"), "a limit by api_key needs auth.api_keys on its route")
	}
}

// listenersWithClientCerts holds the name of each listener that asks for certificates. If there is any, it also
// holds the empty name, by which a route takes all listeners.
func (c *Config) listenersWithClientCerts() map[string]bool {
	names := map[string]bool{}
	for i, name := range c.listenerNames() {
		if c.Listen[i].ClientCerts != nil {
			names[name] = true
			names[""] = true
		}
	}
	return names
}

func (cert *ClientCert) check(r *report, at yamlfile.Path, hasClientCerts bool) {
	if len(cert.Names) == 0 || slices.Contains(cert.Names, "") {
		r.Addf(at.Key("names"), `client_cert needs names, none of them empty; write names: "*" to take any certificate`)
	}
	if !hasClientCerts && !r.IsUnread(listenPath) {
		r.Addf(at, "no listener of this route asks for certificates; give one client_certs")
	}
}

func (l Listener) checkGuards(r *report, at yamlfile.Path) {
	refuseEmpty(r, at, "proxy_protocol", len(l.ProxyProtocol), "list the addresses of the balancers, or remove it")
	if Relays(l) && len(l.ProxyProtocol) > 0 {
		r.Addf(at.Key("proxy_protocol"), "proxy_protocol works only on a listener for HTTP")
	}
	if l.ClientCerts == nil {
		return
	}
	if Relays(l) && l.ClientCerts.Optional {
		r.Addf(at.Key("client_certs").Key("optional"), "optional leaves the check to routes, which only a listener for HTTP has")
	}
	if !HasTLS(l) {
		r.Addf(at.Key("client_certs"), "client_certs needs tls on its listener")
	}
	_, err := r.files.clientAuthorities(l.ClientCerts)
	r.addError(at.Key("client_certs"), err)
}

func (k *APIKeys) check(r *report, at yamlfile.Path) {
	if k.Header != "" || r.Written(at.Key("header")) {
		checkEditable(r, at.Key("header"), k.Header)
	}
	refuseEmpty(r, at, "query", len(k.Query), "it takes the name of a parameter")
	if len(k.Keys) == 0 {
		r.Addf(at.Key("keys"), "api_keys has no keys")
	}
	for i, key := range k.Keys {
		item := at.Key("keys").Index(i)
		switch {
		case key == "":
			r.Addf(item, "API key %d is empty", i+1)
		case !isHeaderValue(key):
			r.Addf(item, "API key %d has a control character, or a space or line break at one end", i+1)
		}
	}
}

func isHeaderValue(text string) bool {
	return message.IsValue([]byte(text)) && len(message.TrimSpace([]byte(text))) == len(text)
}

func (j *JWT) check(r *report, at yamlfile.Path) {
	j.checkKeys(r, at)
	if j.Issuer == "" {
		r.Addf(at.Key("issuer"), "jwt needs an issuer, the iss of the tokens to accept")
	}
	if len(j.Audience) == 0 || slices.Contains(j.Audience, "") {
		r.Addf(at.Key("audience"), "jwt needs an audience that is not empty, or tokens for other services would pass")
	}
	refuseEmpty(r, at, "audience_claim", len(j.AudienceClaim), "remove it for aud")
	suitable := token.Algorithms(j.Secret != "")
	refuseEmpty(r, at, "algorithms", len(j.Algorithms), "remove it for all that suit the keys")
	for i, name := range j.Algorithms {
		if !slices.Contains(suitable, name) {
			r.Addf(at.Key("algorithms").Index(i), "algorithm %q does not suit these keys; expected one of %s", name, strings.Join(suitable, ", "))
		}
	}
	checkEditedNames(r, at.Key("claim_headers"), j.ClaimHeaders)
	for _, name := range sortedNames(j.ClaimHeaders) {
		if j.ClaimHeaders[name] == "" {
			r.Addf(at.Key("claim_headers").Key(name), "header %q needs the name of a claim", name)
		}
	}
}

func (j *JWT) checkKeys(r *report, at yamlfile.Path) {
	sources := 0
	for _, source := range []struct{ key, value string }{{"jwks_url", j.JWKSURL}, {"key_file", j.KeyFile}, {"secret", j.Secret}} {
		if source.value != "" || r.Written(at.Key(source.key)) {
			sources++
		}
	}
	secret := at.Key("secret")
	switch {
	case sources != 1:
		if !r.HasUnread(at) {
			r.Addf(at, "jwt takes exactly one of jwks_url, key_file and secret")
		}
	case j.JWKSURL != "" || r.Written(at.Key("jwks_url")):
		checkService(r, at, "jwks_url", j.JWKSURL, j.CA)
	case j.CA != "" || j.Refresh != 0:
		r.Addf(at, "ca and refresh have no effect without jwks_url")
	case j.KeyFile != "" || r.Written(at.Key("key_file")):
		r.addError(at.Key("key_file"), r.checkKeyFile(j.KeyFile))
	case j.Secret == "":
		r.Addf(secret, "secret is empty")
	case strings.Contains(j.Secret, "-----BEGIN"):
		r.Addf(secret, "secret holds a PEM key, with which anyone could sign; name its file in key_file")
	case len(j.Secret) < minSecretSize:
		r.Addf(secret, "secret must have at least %d bytes, or it can be guessed from one token", minSecretSize)
	}
}

// checkKeyFile reads a file once, however many routes name it.
func (r *report) checkKeyFile(path string) error {
	err, known := r.keyFiles[path]
	if !known {
		_, err = KeysOf(&JWT{KeyFile: path})
		r.keyFiles[path] = err
	}
	return err
}

// KeysOf reads the keys of a JWT that has no JWKSURL.
func KeysOf(j *JWT) (*token.Keys, error) {
	if j.Secret != "" {
		return token.Secret([]byte(j.Secret)), nil
	}
	if strings.Contains(j.KeyFile, "-----BEGIN") || strings.Contains(j.KeyFile, `"kty"`) {
		return nil, errors.New("key_file takes the path of a file, not its text")
	}
	text, err := textfile.Read(j.KeyFile, token.MaxKeysSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read key_file: %w", err)
	}
	keys, err := token.ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", j.KeyFile, err)
	}
	return keys, nil
}

// checkService checks a URL that the gateway itself will ask. It may hold a secret, so it is not repeated.
func checkService(r *report, at yamlfile.Path, key, address, ca string) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		r.Addf(at.Key(key), "%s must be a URL that starts with https:// or http://", key)
	case ca != "" && u.Scheme != "https":
		r.Addf(at.Key("ca"), "ca has no effect unless %s starts with https://", key)
	case ca != "":
		_, err = r.files.pem.Authorities(ca)
		r.addError(at, err)
	}
}
