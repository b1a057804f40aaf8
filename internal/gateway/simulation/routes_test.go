package simulation

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

const (
	secret = "a secret that is long enough for a key and for HS256"
	// The gateway writes these headers, whatever the client says in them.
	userField, routeField = "x-user", "x-route"
)

type backendKind int

const (
	upstreamBackend backendKind = iota
	fixedBackend
	handlerBackend
)

type guardKind int

const (
	noGuard    guardKind = iota
	keyGuard             // decides at once
	tokenGuard           // decides off the loop, while the body arrives
)

type rewriteKind int

const (
	noRewrite rewriteKind = iota
	stripPrefix
	replacePrefixAndHost
)

// A route is what clients and servers know of one of the gateway's routes. No reload changes it.
type route struct {
	name        string
	backend     backendKind
	guard       guardKind
	rewrite     rewriteKind
	buffered    bool
	mirrored    bool
	setsHeaders bool   // routeField, in both directions
	fixedBody   []byte // of a fixedBackend
}

// drawRoutes adds routes with policies to the plain one that each upstream has.
func (s scenario) drawRoutes() {
	for _, scheme := range schemes {
		s.routes = append(s.routes, &route{name: scheme})
	}
	for i := range 4 {
		r := &route{name: fmt.Sprint("route", i)}
		settings := config.Route{Match: config.Match{PathPrefix: "/" + r.name}}
		s.drawBackend(r, &settings)
		s.drawGuard(r, &settings)
		if r.backend != fixedBackend {
			s.drawRewrite(r, &settings)
			settings.Compress = s.drawCompress()
			s.drawBodyWrappers(r, &settings)
		}
		s.note("%s: backend %d %s, guard %d, rewrite %d, compress %v", r.name, r.backend, settings.Upstream, r.guard, r.rewrite, settings.Compress)
		s.routes = append(s.routes, r)
		s.config.Routes = append(s.config.Routes, settings)
	}
}

func (s scenario) drawBackend(r *route, settings *config.Route) {
	r.backend = oneOf(s.world, upstreamBackend, upstreamBackend, upstreamBackend, fixedBackend, handlerBackend, handlerBackend)
	switch r.backend {
	case upstreamBackend:
		settings.Upstream = oneOf(s.world, schemes...)
	case fixedBackend:
		r.fixedBody = bytes.Repeat([]byte(r.name), min(s.drawSize(), 5000)/len(r.name))
		settings.Respond = &config.Response{Status: http.StatusOK, Body: string(r.fixedBody)}
	case handlerBackend:
		settings.Handler = s.newHandler()
		settings.Timeouts = s.drawTimeouts()
		settings.Timeouts.Connect = 0
	}
}

func (s scenario) drawGuard(r *route, settings *config.Route) {
	r.guard = oneOf(s.world, noGuard, keyGuard, tokenGuard, tokenGuard)
	switch r.guard {
	case noGuard:
	case keyGuard:
		settings.Auth = &config.Auth{APIKeys: &config.APIKeys{Header: "x-key", Keys: []string{secret}}}
	case tokenGuard:
		settings.Auth = s.drawTokenAuth()
	}
}

func (s scenario) drawTokenAuth() *config.Auth {
	return &config.Auth{JWT: &config.JWT{
		Secret: secret, Issuer: "simulation", Audience: []string{"gateway"},
		ClaimHeaders: map[string]string{userField: "sub"}, Leeway: s.upTo(time.Minute),
	}}
}

func (s scenario) drawRewrite(r *route, settings *config.Route) {
	r.rewrite = oneOf(s.world, noRewrite, stripPrefix, replacePrefixAndHost)
	settings.StripPrefix = r.rewrite == stripPrefix
	if r.rewrite == replacePrefixAndHost {
		settings.Rewrite = config.Rewrite{Prefix: "/new/" + r.name, Host: r.name + ".test"}
	}
	r.setsHeaders = s.chance(0.5)
	if r.setsHeaders {
		settings.RequestHeaders.Set = map[string]string{routeField: r.name}
		settings.ResponseHeaders.Set = map[string]string{routeField: r.name}
	}
}

func (s scenario) drawBodyWrappers(r *route, settings *config.Route) {
	r.buffered = s.chance(0.4)
	r.mirrored = s.chance(0.4)
	settings.BufferRequest = r.buffered
	if r.mirrored {
		settings.Mirror = mirrorName
	}
	s.note("%s: buffered %v, mirrored %v", r.name, r.buffered, r.mirrored)
}

func (s scenario) drawCompress() *config.Compress {
	return oneOf(s.world, nil, &config.Compress{}, &config.Compress{MinSize: 1})
}

// changePolicies changes a route in ways that no call's outcome depends on.
func (s scenario) changePolicies() {
	i := s.Rand.IntN(len(s.routes))
	r, settings := s.routes[i], &s.config.Routes[i]
	settings.RequestID = !settings.RequestID
	if r.backend != fixedBackend {
		settings.Compress = s.drawCompress()
	}
	if r.guard == tokenGuard {
		settings.Auth = s.drawTokenAuth()
	}
	s.note("reload with %s: compress %v", r.name, settings.Compress)
}

// drawRouting gives a call its route, and the headers that the route's policies read.
func (s scenario) drawRouting(c *call) {
	c.route = oneOf(s.world, s.routes...)
	c.header = map[string]string{
		"accept-encoding": oneOf(s.world, "identity", "gzip", "zstd"),
		userField:         "forged",
		routeField:        "forged",
	}
	if c.route.backend == fixedBackend {
		c.reply.content = c.route.fixedBody
	}
	key := secret
	c.forbidden = c.route.guard != noGuard && s.chance(0.2)
	if c.forbidden {
		key = "not " + secret
	}
	switch c.route.guard {
	case noGuard:
	case keyGuard:
		c.header["x-key"] = key
	case tokenGuard:
		c.header["authorization"] = "Bearer " + signToken(c.id, key)
	}
}

// signToken makes a JWT that is the call's own, so that the gateway cannot have it cached.
func signToken(subject int, key string) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss":"simulation","aud":"gateway","exp":4102444800,"sub":"%d"}`, subject)
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(claims)
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

// checkRequest holds that a request reaches its backend as its route's policies should leave it.
func (w *world) checkRequest(c *call, method, host, target string, header func(name string) string) {
	r := c.route
	wantTarget := c.target()
	switch r.rewrite {
	case noRewrite:
	case stripPrefix:
		wantTarget = strings.TrimPrefix(wantTarget, "/"+r.name)
	case replacePrefixAndHost:
		wantTarget = "/new" + wantTarget
	}
	if method != c.method || target != wantTarget || (host == r.name+".test") != (r.rewrite == replacePrefixAndHost) {
		w.failf("call %d arrived as %s %s for host %s", c.id, method, target, host)
	}
	if r.guard == tokenGuard && header(userField) != strconv.Itoa(c.id) {
		w.failf("call %d arrived as user %q", c.id, header(userField))
	}
	if r.setsHeaders && header(routeField) != r.name {
		w.failf("call %d arrived with the header of route %q", c.id, header(routeField))
	}
}

// checkPolicyHeaders looks at what policies have put in a backend's final response.
func (w *world) checkPolicyHeaders(c *call, header func(name string) string) {
	if c.route.setsHeaders && header(routeField) != c.route.name {
		w.failf("call %d got the header of route %q", c.id, header(routeField))
	}
	c.encoding = header("content-encoding")
	if c.encoding != "" && c.encoding != c.header["accept-encoding"] {
		w.failf("call %d got %s, which it did not accept", c.id, c.encoding)
	}
}

// checkEncoded holds that a compressed body decodes to the call's own, or to its start if it was cut.
func (w *world) checkEncoded(c *call, encoded []byte) {
	content, err := decode(c.encoding, encoded)
	w.note("call %d got %d bytes of %s, which decode to %d", c.id, len(encoded), c.encoding, len(content))
	if err != nil && c.whole {
		w.failf("call %d got a whole body that does not decode: %v", c.id, err)
	}
	w.checkPiece(c, &c.reply, 0, content, c.whole)
}

func decode(encoding string, encoded []byte) ([]byte, error) {
	if encoding == "gzip" {
		r, err := gzip.NewReader(bytes.NewReader(encoded))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	}
	r, err := zstd.NewReader(bytes.NewReader(encoded), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}
