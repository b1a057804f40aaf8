package policy

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/token"
)

const (
	authorization = "Authorization"
	// maxTokenChecks bounds the tokens that wait for their turn at one guard.
	maxTokenChecks = 4096
	// maxTokenAge bounds the harm if the wall clock is set, since loops keep monotonic time.
	maxTokenAge = 5 * time.Minute
)

// RFC 6750 §3
var (
	tokenMissing = message.NewField("WWW-Authenticate", `Bearer realm="fullbore"`)
	tokenInvalid = message.NewField("WWW-Authenticate", `Bearer realm="fullbore", error="invalid_token"`)
	tokenExpired = message.NewField("WWW-Authenticate", `Bearer realm="fullbore", error="invalid_token", error_description="the token has expired"`)
)

// A jwtGuard has each token verified beside the loop, and then remembers it on that loop.
type jwtGuard struct {
	verifier *token.Verifier
	claims   []message.Field // with the name of the claim for a value
	written  nameSet
	backlog  backlog
}

type tokenKey struct {
	guard *jwtGuard
	token string
}

// A verifiedToken is what a loop remembers of a good token.
type verifiedToken struct {
	keys   *token.Keys
	until  loop.Time
	claims []message.Field
	bytes  int
}

func (p *verifiedToken) size() int { return p.bytes }

// jwtGuard makes a new guard. Routes get theirs from sharedJWTGuard.
func (c *compiler) jwtGuard(settings *config.JWT) (*jwtGuard, error) {
	source, err := c.keySource(settings)
	if err != nil {
		return nil, err
	}
	rules := token.Rules{
		Issuer: settings.Issuer, Audience: settings.Audience, AudienceClaim: settings.AudienceClaim,
		Algorithms: settings.Algorithms, Leeway: settings.Leeway,
	}
	if len(rules.Algorithms) == 0 {
		rules.Algorithms = token.Algorithms(settings.Secret != "")
	}
	return &jwtGuard{
		verifier: token.NewVerifier(source, rules), claims: newFields(settings.ClaimHeaders),
		written: newNameSet(sortedNames(settings.ClaimHeaders)...),
		backlog: backlog{maxJobs: maxTokenChecks, timeout: token.FetchTimeout + time.Second},
	}, nil
}

func (c *compiler) keySource(settings *config.JWT) (token.Source, error) {
	if settings.JWKSURL == "" {
		return config.KeysOf(settings)
	}
	h := c.holder
	return h.keys.lend(c.Set, c.services.key(settings.JWKSURL, settings.CA, settings.Refresh), func() (*token.Remote, error) {
		transport, err := c.services.transport(settings.CA)
		if err != nil {
			return nil, err
		}
		transport.Proxy = http.ProxyFromEnvironment
		return token.Follow(h.ctx, settings.JWKSURL, &http.Client{Transport: transport, CheckRedirect: stayOnHost}, settings.Refresh, h.log)
	})
}

// stayOnHost keeps a redirect from taking the keys out of TLS, or the gateway to a host that nobody named.
func stayOnHost(next *http.Request, before []*http.Request) error {
	if first := before[0].URL; len(before) > 3 || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

func (g *jwtGuard) check(p *RequestContext) Verdict {
	const scheme = "Bearer "
	f, _ := onlyField(p.head.Fields, authorization)
	if f == nil || len(f.Value) <= len(scheme) || !message.EqualFold(f.Value[:len(scheme)], scheme) {
		return p.challenge(tokenMissing, errNoToken)
	}
	text, tokens := message.TrimSpace(f.Value[len(scheme):]), &p.local.tokens
	if len(text) > token.MaxSize {
		return p.challenge(tokenInvalid, errInvalidToken)
	}
	if known := tokens.young[tokenKey{g, string(text)}]; g.stillValid(known, p) {
		return g.admit(p, known)
	}
	key := tokenKey{g, string(text)}
	if known, _ := tokens.revive(key); g.stillValid(known, p) {
		return g.admit(p, known)
	}
	return g.verify(p, key)
}

func (g *jwtGuard) stillValid(known *verifiedToken, p *RequestContext) bool {
	return known != nil && p.local.conns.Loop.Now() < known.until && known.keys == g.verifier.Source.Current()
}

func (g *jwtGuard) admit(p *RequestContext, known *verifiedToken) Verdict {
	if len(g.claims) > 0 {
		p.head.Fields = append(g.written.removeFrom(p.head.Fields), known.claims...)
	}
	return Verdict{}
}

func (p *RequestContext) challenge(f message.Field, reason error) Verdict {
	p.addResponseHeader(f)
	return Verdict{Cause: message.Unauthenticated, Err: reason}
}

func (g *jwtGuard) verify(p *RequestContext, key tokenKey) Verdict {
	var fresh *verifiedToken
	var expiry time.Time
	err := token.ErrUndecided
	return p.await(&g.backlog, func(ctx context.Context) {
		fresh, expiry, err = g.verifyClaims(ctx, key.token)
	}, func() Verdict {
		switch {
		case errors.Is(err, token.ErrUndecided):
			return Verdict{Cause: message.Undecided, Err: errNoTokenKeys}
		case errors.Is(err, token.ErrExpired):
			return p.challenge(tokenExpired, errExpiredToken)
		case err != nil:
			return p.challenge(tokenInvalid, errInvalidToken)
		}
		fresh.until = p.local.conns.Loop.Now().Add(max(min(time.Until(expiry), maxTokenAge), 0))
		p.local.tokens.put(key, fresh)
		return g.admit(p, fresh)
	})
}

// verifyClaims refuses a token with a claim that no header can carry as it is: the server would be told
// of somebody else, or of nobody.
func (g *jwtGuard) verifyClaims(ctx context.Context, text string) (fresh *verifiedToken, expiry time.Time, err error) {
	grant, err := g.verifier.Verify(ctx, text)
	if err != nil {
		return nil, expiry, err
	}
	fresh = &verifiedToken{keys: grant.Keys, bytes: len(text)}
	for _, f := range g.claims {
		value, found := grant.Claim(string(f.Value))
		if !message.IsValue([]byte(value)) || strings.Trim(value, " \t") != value {
			return nil, expiry, token.ErrInvalid
		}
		if found {
			fresh.claims, fresh.bytes = append(fresh.claims, f.With([]byte(value))), fresh.bytes+len(value)
		}
	}
	return fresh, grant.Expiry, nil
}
