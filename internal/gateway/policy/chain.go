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
	onSuccess, onError, onFailure responseEdits
	locations                     locationRules
	// shared is the state that a Set must keep in the Holder for as long as it uses the Chain.
	shared []refCounted
}

// A step judges or changes a request. The next one runs if its Verdict passes.
type step func(p *RequestContext) Verdict

func (c *Chain) add(s step) { c.steps = append(c.steps, s) }

// A compiler makes the Chains of one Set.
type compiler struct {
	*Set
	rule *route.Table // of the present route alone, if that has variables
}

// Compile makes the Set of a valid configuration with its defaults filled in, and reuses the Chains of
// former that still fit. former is nil or not yet released. unchanged gives, for each route, the index of an
// equal route in former, or -1.
func (h *Holder) Compile(cfg *config.Config, matcher *route.Table, former *Set, unchanged []int) (*Set, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	set := &Set{holder: h, chains: make([]*Chain, len(cfg.Routes)), protected: protectedHeaders(cfg)}
	set.clientCerts = slices.ContainsFunc(cfg.Listen, func(l config.Listener) bool { return l.ClientCerts != nil })
	if former != nil {
		set.shared = slices.Grow(set.shared, len(former.shared))
	}
	c := compiler{Set: set}
	for i := range cfg.Routes {
		r := &cfg.Routes[i]
		if former != nil && unchanged[i] >= 0 && set.compilesAlike(former, r) {
			set.chains[i] = set.reuse(former.chains[unchanged[i]])
			continue
		}
		c.rule = nil
		if config.HasVariables(r) {
			c.rule = matcher.Only(i)
		}
		sharedBefore := len(set.shared)
		chain, err := c.chain(r)
		if err != nil {
			set.release()
			return nil, fmt.Errorf("route %q: %w", r.Name, err)
		}
		if chain != nil {
			chain.shared = slices.Clone(set.shared[sharedBefore:])
		}
		set.chains[i] = chain
	}
	return set, nil
}

// compilesAlike reports whether a route gets the same Chain in both Sets. That depends on the listeners,
// on the other routes to its upstreams, and on the files that it names.
func (s *Set) compilesAlike(former *Set, r *config.Route) bool {
	if s.clientCerts != former.clientCerts {
		return false
	}
	for _, share := range destinations(r) {
		if !slices.Equal(s.protectedFor(share.Upstream), former.protectedFor(share.Upstream)) {
			return false
		}
	}
	for layer := range config.Layers(r) {
		for _, path := range filesOf(layer.Auth) {
			if path != "" && s.services.digest(path) != former.services.digests[path] {
				return false
			}
		}
	}
	return true
}

// filesOf returns the paths of the files that a route's guards read. Those that it does not name are empty.
func filesOf(auth *config.Auth) (paths [4]string) {
	if auth != nil && auth.JWT != nil {
		paths[0] = auth.JWT.KeyFile
		paths[1] = auth.JWT.CA
	}
	if auth != nil && auth.Forward != nil {
		paths[2] = auth.Forward.CA
	}
	if auth != nil && auth.Basic != nil {
		paths[3] = auth.Basic.UsersFile
	}
	return paths
}

// reuse takes over a Chain of another Set. It may be nil.
func (s *Set) reuse(chain *Chain) *Chain {
	if chain != nil {
		for _, state := range chain.shared {
			s.retain(state)
		}
	}
	return chain
}

// sharedJWTGuard gives all routes with the same settings one guard, also across reloads, so that a token
// is verified only once.
func (c *compiler) sharedJWTGuard(settings *config.JWT) (*jwtGuard, error) {
	if settings.JWKSURL != "" { // whoever uses the guard must keep its keys fresh
		if _, err := c.keySource(settings); err != nil {
			return nil, err
		}
	}
	key := jwtGuardKey{
		settings: fmt.Sprintf("%q", *settings), keyFile: c.services.digest(settings.KeyFile), authorities: c.services.digest(settings.CA),
	}
	return c.holder.jwtGuards.lend(c.Set, key, func() (*jwtGuard, error) { return c.jwtGuard(settings) })
}

// chain puts a route's steps in order. Steps whose headers even a refusal must carry come first. Cheap
// guards come before costly ones, and rate limits that use a verified identity come last. Within each of
// these stages, the guards of a group come before those of its routes.
func (c *compiler) chain(r *config.Route) (*Chain, error) {
	chain := &Chain{maxBody: int64(config.MaxBody(r)), locations: newLocationRules(r.RewriteLocation)}
	c.addScrub(chain, r)
	if config.NeedsRequestID(r) {
		chain.addRequestID()
	}
	chain.addResponseVariables(r.ResponseHeaders, c.rule)
	var crossOrigin *cors
	if r.CORS != nil {
		crossOrigin = chain.addCORS(r.CORS)
	}
	for layer := range config.Layers(r) {
		if len(layer.Allow) > 0 || len(layer.Deny) > 0 {
			chain.add(addressGuard(layer.Allow, layer.Deny))
		}
	}
	if crossOrigin != nil { // a browser sends no credentials with a preflight request
		chain.add(crossOrigin.preflight)
	}
	for layer := range config.Layers(r) {
		c.addLimits(chain, layer, func(by config.Key) bool { return by.From == config.FromClientIP })
	}
	if chain.maxBody > 0 {
		chain.add(checkLength)
	}
	if c.clientCerts {
		chain.add(tellIdentity)
	}
	for layer := range config.Layers(r) {
		if err := c.addAuth(chain, layer.Auth); err != nil {
			return nil, err
		}
		// Before the next layer, whose API key would take the place of this one's.
		c.addLimits(chain, layer, func(by config.Key) bool { return by.From != config.FromClientIP })
	}
	if config.Guarded(r) || c.clientCerts { // again, with the headers that the guards wrote
		chain.addResponseVariables(r.ResponseHeaders, c.rule)
	}
	chain.addResponseEdits(r.ResponseHeaders, r.Compress != nil || r.Files != nil)
	chain.notInTrailers.add(editedNames(r.RequestHeaders)...)
	if len(chain.steps) == 0 && chain.onSuccess.isEmpty() && len(chain.notInTrailers.names) == 0 && len(chain.locations) == 0 {
		return nil, nil
	}
	return chain, nil
}

func (c *compiler) addAuth(chain *Chain, auth *config.Auth) error {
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
	if auth.Basic != nil {
		if err := c.addBasic(chain, auth.Basic); err != nil {
			return err
		}
	}
	if auth.JWT != nil {
		guard, err := c.sharedJWTGuard(auth.JWT)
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
	if auth != nil && auth.JWT != nil && len(auth.JWT.ClaimHeaders) > 0 {
		names = sortedNames(auth.JWT.ClaimHeaders)
	}
	if auth != nil && auth.Forward != nil {
		names = append(names, auth.Forward.CopyHeaders...)
	}
	if auth != nil && auth.Basic != nil && auth.Basic.UserHeader != "" {
		names = append(names, auth.Basic.UserHeader)
	}
	return names
}

// allIdentityHeaders is identityHeaders for a route and its groups.
func allIdentityHeaders(r *config.Route) (names []string) {
	for layer := range config.Layers(r) {
		names = append(names, identityHeaders(layer.Auth)...)
	}
	return names
}

// pathHeaders are read in place of the path by servers that expect to stand behind IIS's rewriting.
var pathHeaders = []string{"X-Original-URL", "X-Rewrite-URL"}

// protectedHeaders returns, by upstream, the headers that its servers trust and so no client may send.
func protectedHeaders(cfg *config.Config) map[string]*nameSet {
	// A route that refuses has no upstream, so the path that it hides may be any server's.
	anyHidden := false
	for i := range cfg.Routes {
		anyHidden = anyHidden || hidesPath(&cfg.Routes[i])
	}
	protected := map[string]*nameSet{}
	for i := range cfg.Routes {
		r := &cfg.Routes[i]
		if !anyHidden && !config.Guarded(r) {
			continue
		}
		for _, share := range destinations(r) {
			if protected[share.Upstream] == nil {
				protected[share.Upstream] = new(nameSet)
				protected[share.Upstream].add(pathHeaders...)
			}
			protected[share.Upstream].add(allIdentityHeaders(r)...)
		}
	}
	return protected
}

// hidesPath reports whether a guarded route takes some paths and leads to no server.
func hidesPath(r *config.Route) bool {
	hasPath := r.Match.Path != "" || r.Match.PathPrefix != "" || r.Match.PathRegex != "" || r.Match.GRPCService != ""
	return hasPath && config.Guarded(r) && r.Handler == nil && len(config.Shares(*r)) == 0
}

func (s *Set) protectedFor(upstream string) []string {
	if headers := s.protected[upstream]; headers != nil {
		return headers.names
	}
	return nil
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
		return append(config.SharesAndMirror(r), config.Share{})
	}
	return config.SharesAndMirror(r)
}

// addScrub removes from a request the headers that its server trusts. The server cannot tell
// which route a request took, so that goes for all routes to it, guarded or not. A client's own
// credentials are left for the guards to read, and any guard that writes one replaces it.
func (c *compiler) addScrub(chain *Chain, r *config.Route) {
	names := allIdentityHeaders(r)
	for _, share := range destinations(r) {
		names = append(names, c.protectedFor(share.Upstream)...)
	}
	if c.clientCerts {
		names = append(names, certificateHeaders...)
	}
	credentials := newNameSet(authorization)
	for layer := range config.Layers(r) {
		if layer.Auth != nil && layer.Auth.APIKeys != nil {
			credentials.add(keyHeader(layer.Auth.APIKeys))
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return credentials.has([]byte(name)) || message.KindOf([]byte(name)) != message.Other
	})
	if len(names) > 0 {
		chain.addEdits(config.HeaderEdits{Remove: names})
	}
}
