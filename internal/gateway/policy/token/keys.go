// Package token verifies JSON Web Tokens, with keys from a file or from a JWKS server. Its calls are
// slow and may block, so they belong beside a loop.
package token

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/input/pemfile"
)

// MaxKeysSize bounds a file or a reply that holds keys.
const MaxKeysSize = 1 << 20

// minRSABits is from RFC 7518 §3.3.
const minRSABits = 2048

// Algorithms lists the algorithms that suit a shared secret, or else public keys. They never mix, or
// a public key could pass for a secret (RFC 8725 §2.1).
func Algorithms(secret bool) []string {
	if secret {
		return []string{"HS256", "HS384", "HS512"}
	}
	return []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
}

// Keys is a set of keys that never changes.
type Keys struct{ list []key }

type key struct {
	id, algorithm string // each empty if the key is for any
	value         jwt.VerificationKey
}

// Secret is the set of one shared secret.
func Secret(secret []byte) *Keys { return &Keys{[]key{{value: secret}}} }

// ParseKeys reads PEM public keys and certificates, or a JWK Set, or one JWK.
func ParseKeys(text []byte) (*Keys, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parsePEM(text)
	}
	keys, err := parseSet(text)
	if errors.Is(err, errNotSet) {
		keys, err = parseSet(slices.Concat([]byte(`{"keys":[`), text, []byte("]}")))
	}
	if err == nil && len(keys.list) == 0 {
		err = errNoKeys
	}
	return keys, err
}

var (
	errNoKeys = errors.New("there is no public key for signatures: RSA of 2048 bits or more, ECDSA or Ed25519")
	errNotSet = errors.New(`this is not a JWK Set, which is a JSON object with a list of "keys"`)
)

func parsePEM(text []byte) (*Keys, error) {
	blocks, err := pemfile.Decode(text)
	if err != nil {
		return nil, err
	}
	keys := new(Keys)
	for _, block := range blocks {
		value, err := parseBlock(block.Block)
		if err == nil && !usable(value) {
			err = errNoKeys
		}
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", len(keys.list)+1, err)
		}
		keys.list = append(keys.list, key{value: value})
	}
	if len(keys.list) == 0 {
		return nil, errors.New("there is no PEM public key, certificate or JWK Set")
	}
	return keys, nil
}

func parseBlock(block *pem.Block) (jwt.VerificationKey, error) {
	switch {
	case strings.Contains(block.Type, "PRIVATE"):
		return nil, errors.New("this is a private key; give the gateway only the public one, from openssl pkey -pubout")
	case block.Type == "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case block.Type != "CERTIFICATE":
		return x509.ParsePKIXPublicKey(block.Bytes)
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, tlscompat.Explain(err, tlscompat.NoOption)
	}
	return certificate.PublicKey, nil
}

// parseSet passes over the keys that it cannot use (RFC 7517 §5), which may be all of them.
func parseSet(text []byte) (*Keys, error) {
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(text, &set); err != nil || set.Keys == nil {
		return nil, errNotSet
	}
	keys := new(Keys)
	for _, raw := range set.Keys {
		var m jwkset.JWKMarshal
		if json.Unmarshal(raw, &m) != nil || !verifiesSignatures(m) {
			continue
		}
		m.X5C, m.X5U = nil, "" // only the key itself counts
		jwk, err := jwkset.NewJWKFromMarshal(m, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && usable(jwk.Key()) {
			keys.list = append(keys.list, key{id: m.KID, algorithm: m.ALG.String(), value: jwk.Key()})
		}
	}
	return keys, nil
}

// verifiesSignatures is false for a key that says it has another use.
func verifiesSignatures(m jwkset.JWKMarshal) bool {
	useFits := m.USE == "" || m.USE == jwkset.UseSig
	return useFits && (len(m.KEYOPS) == 0 || slices.Contains(m.KEYOPS, jwkset.KeyOpsVerify))
}

func usable(value jwt.VerificationKey) bool {
	switch value := value.(type) {
	case *rsa.PublicKey:
		return value.N.BitLen() >= minRSABits
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return true
	}
	return false
}

// candidates returns the keys that may have signed a token, and whether its key id is known at all.
func (k *Keys) candidates(id, algorithm string) (set jwt.VerificationKeySet, known bool) {
	for _, key := range k.list {
		if id != "" && key.id != "" && id != key.id {
			continue
		}
		known = true
		if key.algorithm == "" || key.algorithm == algorithm {
			set.Keys = append(set.Keys, key.value)
		}
	}
	return set, known
}

// A Source gives the keys that are in force.
type Source interface {
	// Current is cheap, and returns the same pointer while the keys stay the same. It is nil until there are any.
	Current() *Keys
	// renew looks for newer keys than stale, if it may. The error says that they could not be had.
	renew(stale *Keys) error
}

// Current returns k, which is its own Source.
func (k *Keys) Current() *Keys { return k }

func (*Keys) renew(*Keys) error { return nil }
