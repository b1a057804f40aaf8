package policy

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A Chain holds the policies of one route.
type Chain struct {
	steps         []step
	maxBody       int64
	notInTrailers nameSet
	notInReply    nameSet // of the server's fields
	notFromSteps  nameSet // of those that steps add to a reply
	// The edits of replies below 400, of others, and of the gateway's own refusals and failures.
	onSuccess, onError, onFailure replyEdits
}

// A step judges or changes a request. The next one runs if its Verdict passes.
type step func(p *Passage) Verdict

func (c *Chain) add(s step) { c.steps = append(c.steps, s) }

// A compiler makes the Chains of one Set.
type compiler struct {
	*Set
	matcher     *route.Table
	clientCerts bool                // some listener asks for them
	vouched     map[string]*nameSet // by upstream, the headers that no client may send it
	jwtGuards   map[string]*jwtGuard
	services    services
}

// Compile makes the Set of a valid configuration with its defaults filled in.
func (h *Holder) Compile(cfg *config.Config, matcher *route.Table) (*Set, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := compiler{Set: &Set{holder: h}, matcher: matcher, vouched: vouchedHeaders(cfg), jwtGuards: map[string]*jwtGuard{}}
	c.clientCerts = slices.ContainsFunc(cfg.Listen, func(l config.Listener) bool { return l.ClientCerts != nil })
	for i := range cfg.Routes {
		chain, err := c.chain(i, &cfg.Routes[i])
		if err != nil {
			c.release()
			return nil, fmt.Errorf("route %q: %w", cfg.Routes[i].Name, err)
		}
		c.chains = append(c.chains, chain)
	}
	return c.Set, nil
}

// chain puts a route's steps in order. What even a refusal should carry comes first, then the cheap
// guards before the costly ones, and then the limits that go by what those have proved.
func (c *compiler) chain(index int, r *config.Route) (*Chain, error) {
	chain := &Chain{maxBody: int64(r.MaxBody)}
	c.addScrub(chain, r)
	if r.RequestID {
		chain.addRequestID()
	}
	var sharing *cors
	if r.CORS != nil {
		sharing = chain.addCORS(r.CORS)
	}
	if len(r.Allow) > 0 || len(r.Deny) > 0 {
		chain.add(addressGuard(r.Allow, r.Deny))
	}
	if sharing != nil { // a browser sends no credentials with a preflight request
		chain.add(sharing.preflight)
	}
	c.addLimits(chain, r, func(by config.Key) bool { return by.From == config.FromClientIP })
	if r.MaxBody > 0 {
		chain.add(checkLength)
	}
	if err := c.addAuth(chain, r.Auth); err != nil {
		return nil, err
	}
	c.addLimits(chain, r, func(by config.Key) bool { return by.From != config.FromClientIP })
	chain.addReplyEdits(r.ResponseHeaders, r.Compress != nil)
	chain.notInTrailers.add(editedNames(r.RequestHeaders)...)
	if len(chain.steps) == 0 && len(chain.onSuccess.removed.names) == 0 && len(chain.notInTrailers.names) == 0 {
		return nil, nil
	}
	return chain, nil
}

func (c *compiler) addAuth(chain *Chain, auth *config.Auth) error {
	if c.clientCerts {
		chain.add(tellIdentity)
	}
	if auth == nil {
		return nil
	}
	if auth.ClientCert != nil {
		chain.add(certificateGuard(auth.ClientCert.Names))
	}
	if auth.APIKeys != nil {
		guard := newKeyGuard(auth.APIKeys)
		chain.add(guard.check)
		chain.notInTrailers.add(guard.header)
	}
	if auth.JWT != nil {
		guard, err := c.jwtGuard(auth.JWT)
		if err != nil {
			return err
		}
		chain.add(guard.check)
	}
	if auth.Forward != nil {
		guard, err := c.forwardGuard(auth.Forward)
		if err != nil {
			return err
		}
		chain.add(guard.check)
	}
	chain.notInTrailers.add(authorization)
	chain.notInTrailers.add(identityHeaders(auth)...)
	return nil
}

// identityHeaders lists the headers that a route's guards write.
func identityHeaders(auth *config.Auth) (names []string) {
	if auth != nil && auth.JWT != nil {
		names = sortedNames(auth.JWT.ClaimHeaders)
	}
	if auth != nil && auth.Forward != nil {
		names = append(names, auth.Forward.CopyHeaders...)
	}
	return names
}

// pathHeaders are read in place of the path by servers that expect to stand behind IIS's rewriting.
var pathHeaders = []string{"X-Original-URL", "X-Rewrite-URL"}

func vouchedHeaders(cfg *config.Config) map[string]*nameSet {
	vouched := map[string]*nameSet{}
	// A route that refuses has no upstream, so the path that it hides may be any server's.
	hidesPath := slices.ContainsFunc(cfg.Routes, func(r config.Route) bool {
		return config.Guarded(&r) && len(destinations(&r)) == 0 && r.Match.Path+r.Match.PathPrefix+r.Match.GRPCService != ""
	})
	for _, r := range cfg.Routes {
		for _, share := range destinations(&r) {
			if vouched[share.Upstream] == nil {
				vouched[share.Upstream] = new(nameSet)
			}
			vouched[share.Upstream].add(identityHeaders(r.Auth)...)
			if hidesPath || config.Guarded(&r) {
				vouched[share.Upstream].add(pathHeaders...)
			}
		}
	}
	return vouched
}

// An UpstreamSet holds the names of upstreams.
type UpstreamSet map[string]bool

// CompressedUpstreams are those behind a route that compresses. A tag from such a route may come back on any other.
func CompressedUpstreams(cfg *config.Config) UpstreamSet {
	compressed := UpstreamSet{}
	for i := range cfg.Routes {
		if r := &cfg.Routes[i]; r.Compress != nil {
			for _, share := range destinations(r) {
				compressed[share.Upstream] = true
			}
		}
	}
	return compressed
}

// Serves reports whether a route leads to one of the upstreams.
func (s UpstreamSet) Serves(r *config.Route) bool {
	return len(s) > 0 && slices.ContainsFunc(destinations(r), func(share config.Share) bool { return s[share.Upstream] })
}

// destinations counts all handlers as one upstream without a name, since any may call another.
func destinations(r *config.Route) []config.Share {
	if r.Handler != nil {
		return []config.Share{{}}
	}
	return config.Shares(*r)
}

// addScrub removes what a client says in the headers that its server believes. The server cannot tell
// which route a request took, so that goes for all routes to it, guarded or not. A client's own
// credentials are left for the guards to read, and any guard that writes one replaces it.
func (c *compiler) addScrub(chain *Chain, r *config.Route) {
	names := identityHeaders(r.Auth)
	for _, share := range destinations(r) {
		names = append(names, c.vouched[share.Upstream].names...)
	}
	if c.clientCerts {
		names = append(names, certificateHeaders...)
	}
	credentials := newNameSet(authorization)
	if r.Auth != nil && r.Auth.APIKeys != nil {
		credentials.add(keyHeader(r.Auth.APIKeys))
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return credentials.has([]byte(name)) || message.KindOf([]byte(name)) != message.Other
	})
	if len(names) > 0 {
		chain.addEdits(config.HeaderEdits{Remove: names})
	}
}
