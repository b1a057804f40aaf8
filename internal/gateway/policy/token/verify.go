package token

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// MaxSize bounds a token.
const MaxSize = 16 << 10

// minStartLeeway lets a new token pass though its issuer's clock is a little ahead. Expiry gets only
// the leeway that is asked for.
const minStartLeeway = 5 * time.Second

// Why a token does not pass.
var (
	ErrInvalid   = errors.New("the token is not valid")
	ErrExpired   = errors.New("the token has expired")
	ErrUndecided = errors.New("the keys to check the token cannot be had")

	errUnknownKey = errors.New("unknown key")
)

// checking holds a place for each signature check in progress, so that a flood of forged tokens
// leaves the loops their share of the processors.
var checking = make(chan struct{}, (runtime.GOMAXPROCS(0)+1)/2)

// Rules are what a token must meet, besides having an expiry.
type Rules struct {
	Issuer        string
	Audience      []string
	AudienceClaim string // the claim that must hold one of Audience
	Algorithms    []string
	Leeway        time.Duration
}

// A Verifier checks tokens. Any goroutine may use it.
type Verifier struct {
	Source Source
	parser *jwt.Parser
	rules  Rules
}

// NewVerifier makes a Verifier.
func NewVerifier(source Source, rules Rules) *Verifier {
	return &Verifier{Source: source, rules: rules, parser: jwt.NewParser(
		jwt.WithValidMethods(rules.Algorithms), jwt.WithIssuer(rules.Issuer), jwt.WithExpirationRequired(),
		jwt.WithLeeway(max(rules.Leeway, minStartLeeway)), jwt.WithJSONNumber(), jwt.WithStrictDecoding(),
	)}
}

// A Grant is a token that passed. It holds until Expiry, while Keys are current.
type Grant struct {
	Keys   *Keys
	Expiry time.Time
	claims jwt.MapClaims
}

// Verify checks a token. It may wait for keys, up to FetchTimeout. Once ctx has ended it gives up its
// turn, so that the tokens of clients who left hold up no others.
func (v *Verifier) Verify(ctx context.Context, text string) (Grant, error) {
	keys := v.Source.Current()
	grant, err := v.check(ctx, text, keys)
	if errors.Is(err, errUnknownKey) {
		if v.Source.renew(keys) != nil {
			return Grant{}, ErrUndecided
		}
		grant, err = v.check(ctx, text, v.Source.Current())
	}
	switch {
	case err == nil:
		return grant, nil
	case errors.Is(err, ErrUndecided):
		return Grant{}, ErrUndecided
	case errors.Is(err, jwt.ErrTokenExpired):
		return Grant{}, ErrExpired
	}
	return Grant{}, ErrInvalid
}

func (v *Verifier) check(ctx context.Context, text string, keys *Keys) (Grant, error) {
	select {
	case checking <- struct{}{}:
	case <-ctx.Done():
		return Grant{}, ErrUndecided
	}
	defer func() { <-checking }()
	claims, id := jwt.MapClaims{}, ""
	checked := false
	_, err := v.parser.ParseWithClaims(text, claims, func(t *jwt.Token) (any, error) {
		if _, critical := t.Header["crit"]; critical { // no extension is understood (RFC 7515 §4.1.11)
			return nil, ErrInvalid
		}
		if isForOtherUse(t.Header["typ"], claims) {
			return nil, ErrInvalid
		}
		if keys != nil {
			id, _ = t.Header["kid"].(string)
			if set, known := keys.candidates(id, t.Method.Alg()); known {
				checked = true
				return set, nil
			}
		}
		return nil, errUnknownKey
	})
	if checked && id == "" && errors.Is(err, jwt.ErrTokenSignatureInvalid) {
		return Grant{}, errUnknownKey // without an id, that is how a new key shows
	}
	if err != nil {
		return Grant{}, err
	}
	return v.grant(keys, claims)
}

// grant makes the checks that the parser leaves, on claims whose signature is good.
func (v *Verifier) grant(keys *Keys, claims jwt.MapClaims) (Grant, error) {
	audience, err := jwt.MapClaims{"aud": lookUp(claims, v.rules.AudienceClaim)}.GetAudience()
	if err != nil || !slices.ContainsFunc(audience, func(name string) bool { return slices.Contains(v.rules.Audience, name) }) {
		return Grant{}, ErrInvalid
	}
	stated, err := claims.GetExpirationTime()
	if err != nil {
		return Grant{}, err
	}
	expiry := stated.Add(v.rules.Leeway)
	if !time.Now().Before(expiry) {
		return Grant{}, jwt.ErrTokenExpired
	}
	return Grant{Keys: keys, Expiry: expiry, claims: claims}, nil
}

// isForOtherUse finds what an issuer signs with the same keys for another purpose, such as a logout
// token (RFC 8725 §3.11). Those have a type like logout+jwt, or events named by URIs (RFC 8417 §2.2).
func isForOtherUse(declared any, claims jwt.MapClaims) bool {
	events, _ := claims["events"].(map[string]any)
	for name := range events {
		if strings.Contains(name, ":") {
			return true
		}
	}
	mediaType, isText := declared.(string)
	if !isText {
		return declared != nil
	}
	use, _, typed := strings.Cut(strings.TrimPrefix(strings.ToLower(mediaType), "application/"), "+")
	return typed && use != "at" && !strings.HasSuffix(use, "-at") // as in okta-internal-at+jwt
}

// Claim gives a claim as text. A name with dots that is no claim itself leads into objects. A string
// stands as it is, a list of plain words is joined by commas, and anything else is JSON.
func (g Grant) Claim(name string) (text string, found bool) {
	value := lookUp(g.claims, name)
	switch value := value.(type) {
	case nil:
		return "", false
	case string:
		return value, true
	case []any:
		if words, plain := plainWords(value); plain {
			return strings.Join(words, ","), true
		}
	}
	encoded, err := json.Marshal(value)
	return string(encoded), err == nil
}

func lookUp(object map[string]any, name string) any {
	if value, found := object[name]; found {
		return value
	}
	for dot := len(name) - 1; dot > 0; dot-- {
		if inner, ok := object[name[:dot]].(map[string]any); ok && name[dot] == '.' {
			return lookUp(inner, name[dot+1:])
		}
	}
	return nil
}

// plainWords fails on an item that would read as two, or as another, once joined.
func plainWords(list []any) (words []string, plain bool) {
	for _, item := range list {
		word, ok := item.(string)
		if !ok || word == "" || strings.ContainsAny(word, `,"[`) || strings.TrimSpace(word) != word {
			return nil, false
		}
		words = append(words, word)
	}
	return words, true
}
