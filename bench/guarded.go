package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// guarded sends the same requests, with one token, through a plain route and through one that checks them.
func guarded(r *rig) error {
	origin, err := r.startHTTPOrigin(true)
	if err != nil {
		return err
	}
	token, keyFile, err := r.issueToken()
	if err != nil {
		return err
	}
	r.headers = append(slices.DeleteFunc(slices.Clone(r.headers), func(h string) bool { return strings.HasPrefix(h, "Authorization:") }), "Authorization: Bearer "+token)
	var contenders []contender
	for _, c := range []struct{ name, yaml string }{
		{"plain", "routes: {upstream: origin}"},
		{"guarded", fmt.Sprintf(`access_log: access.log
routes:
  - upstream: origin
    auth: {jwt: {key_file: %q, issuer: bench, audience: api, claim_headers: {X-User: sub}}}
    rate_limit: {rate: 1000000/s, by: client_ip}`, keyFile)},
	} {
		gateway, err := r.startConfigured(fmt.Sprintf("upstreams: {origin: {servers: 'http://%s'}}\n%s", origin, c.yaml))
		if err != nil {
			return err
		}
		contenders = append(contenders, r.through(c.name, gateway, traffic{requests: 20_000}))
	}
	return r.noteRatio(contenders, 1.4)
}

// noteRatio races two setups of fullbore, and holds the second's cost under a multiple of the first's.
func (r *rig) noteRatio(contenders []contender, bar float64) error {
	all, err := r.race(contenders)
	if err != nil {
		return err
	}
	for _, s := range all {
		r.note("CPU for a request, "+s.name, figure.Number(median(s.costs))+" µs")
	}
	r.noteUnder("the second over the first", median(all[1].over(all[0])), bar, times)
	return nil
}

func (r *rig) issueToken() (token, keyFile string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	claims := jwt.MapClaims{"iss": "bench", "aud": "api", "sub": "user-2048", "exp": time.Now().Add(time.Hour).Unix()}
	token, signErr := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(key)
	public, keyErr := x509.MarshalPKIXPublicKey(&key.PublicKey)
	keyFile, err = r.write("issuer.pem", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}))
	return token, keyFile, errors.Join(signErr, keyErr, err)
}
