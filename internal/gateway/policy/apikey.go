package policy

import (
	"crypto/sha256"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

var keyChallenge = message.NewField("WWW-Authenticate", `ApiKey realm="fullbore"`)

type keyDigest = [sha256.Size]byte

// A keyGuard looks up the digest of a key, never the key. So the time that it takes does not depend
// on how much of a guess is right, or on the number of keys.
type keyGuard struct {
	header, query string
	digests       map[keyDigest]bool
}

func keyHeader(c *config.APIKeys) string {
	if c.Header == "" && c.Query == "" {
		return "X-API-Key"
	}
	return c.Header
}

func newKeyGuard(c *config.APIKeys) *keyGuard {
	g := &keyGuard{header: keyHeader(c), query: c.Query, digests: map[keyDigest]bool{}}
	for _, key := range c.Keys {
		g.digests[sha256.Sum256([]byte(key))] = true
	}
	return g
}

func (g *keyGuard) check(p *RequestContext) Verdict {
	var reason error = errNoKey
	if key := g.presented(p); len(key) > 0 {
		reason = errUnknownKey
		p.apiKey = sha256.Sum256(key)
		if g.digests[p.apiKey] {
			return Verdict{}
		}
	}
	p.addResponseHeader(keyChallenge)
	return Verdict{Cause: message.Unauthenticated, Err: reason}
}

// presented returns the request's key, if it has just one.
func (g *keyGuard) presented(p *RequestContext) (key []byte) {
	count := 0
	if g.query != "" {
		key, count = p.parameter(g.query)
	}
	switch f, present := onlyField(p.head.Fields, g.header); {
	case f != nil && count == 0:
		f.Sensitive = true // the connection to the server is shared with other clients
		return f.Value
	case present || count > 1:
		return nil
	}
	return key
}
