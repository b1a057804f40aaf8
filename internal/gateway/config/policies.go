package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
)

// Auth holds the ways in which a client proves who it is. A request must pass all that are set.
type Auth struct {
	ClientCert *ClientCert  `key:"client_cert"`
	APIKeys    *APIKeys     `key:"api_keys"`
	Basic      *BasicAuth   `key:"basic"`
	JWT        *JWT         `key:"jwt"`
	Forward    *ForwardAuth `key:"forward"`
}

// ClientCerts makes a TLS listener ask its clients for certificates.
type ClientCerts struct {
	// CA names a PEM file of the authorities that issue them.
	CA string `key:"ca,file,short"`
	// Optional lets in clients without one, and leaves it to routes to require one.
	Optional bool `key:"optional"`
}

// ClientCert requires a certificate that the listener has verified.
type ClientCert struct {
	// Names lists the DNS names, URIs and e-mail addresses of which it must hold one; "*" takes any.
	Names []string `key:"names"`
}

// APIKeys requires one of a list of secrets, in a header or a query parameter.
type APIKeys struct {
	// Header is X-API-Key if neither it nor Query is set.
	Header string   `key:"header"`
	Query  string   `key:"query"`
	Keys   []string `key:"keys"`
}

// JWT requires a bearer token that is signed with a key from one of JWKSURL, KeyFile and Secret.
type JWT struct {
	JWKSURL string `key:"jwks_url"`
	// CA names a PEM file of authorities to trust for JWKSURL in place of the system's.
	CA string `key:"ca,file"`
	// Refresh is the time between fetches of JWKSURL.
	Refresh time.Duration `key:"refresh" default:"5m"`
	// KeyFile names a file of PEM public keys or certificates, or a JWK Set.
	KeyFile string `key:"key_file,file"`
	Secret  string `key:"secret"`

	Issuer string `key:"issuer"`
	// Audience lists the values of which a token must hold one.
	Audience []string `key:"audience"`
	// AudienceClaim is the claim that must hold it, for issuers whose access tokens have no aud.
	AudienceClaim string `key:"audience_claim" default:"aud"`
	// Algorithms are by default all that suit the keys.
	Algorithms []string `key:"algorithms"`
	// Leeway allows for the difference between clocks. For nbf it is at least 5s.
	Leeway time.Duration `key:"leeway"`
	// ClaimHeaders maps the name of a header to the claim whose value the server gets in it.
	ClaimHeaders map[string]string `key:"claim_headers"`
}

// ForwardAuth asks an outside service about each request.
type ForwardAuth struct {
	URL string `key:"url,short"`
	// CA names a PEM file of authorities to trust in place of the system's.
	CA      string        `key:"ca,file"`
	Timeout time.Duration `key:"timeout" default:"2s"`
	// CopyHeaders are taken from the service's approval into the request.
	CopyHeaders []string `key:"copy_headers"`
	// Headers are set on the request to the service. Values may hold variables.
	Headers map[string]string `key:"headers"`
}

// A RateLimit limits the rate of the requests that share a key.
type RateLimit struct {
	Rate Rate `key:"rate,short"`
	// Burst is how many requests may come at once; by default Rate.Count.
	Burst int `key:"burst"`
	By    Key `key:"by" default:"client_ip"`
}

// A Rate is a count in a time. In a file it reads 100/s, 20/m, 1000/h or 5/10s.
type Rate struct {
	Count int
	Per   time.Duration
}

// UnmarshalText reads a rate as a file spells it.
func (r *Rate) UnmarshalText(text []byte) error {
	number, unit, _ := strings.Cut(string(text), "/")
	count, err := strconv.Atoi(strings.TrimSpace(number))
	per, named := map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour, "d": 24 * time.Hour, "day": 24 * time.Hour,
	}[strings.TrimSpace(unit)]
	if err == nil && !named {
		per, err = units.ParseDuration(unit)
	}
	if err != nil || count <= 0 || per <= 0 {
		return fmt.Errorf("%q is not a rate; write a whole number above zero and a time, like 100/s, 20/m or 5/10s", text)
	}
	*r = Rate{count, per}
	return nil
}

// CORS lets the scripts of other sites read a route's responses.
type CORS struct {
	// Origins are written as https://app.example.com, https://*.example.com, or "*" for all.
	Origins []string `key:"origins"`
	// Methods and Headers are what a script may send; by default whatever it asks for.
	Methods []string `key:"methods"`
	Headers []string `key:"headers"`
	// ExposeHeaders are what it may read, besides the few that it always may.
	ExposeHeaders []string `key:"expose_headers"`
	Credentials   bool     `key:"credentials"`
	// MaxAge is how long a browser may remember the answer to a preflight request.
	MaxAge time.Duration `key:"max_age" default:"10m"`
}

// HeaderEdits change the headers of a request or a response.
type HeaderEdits struct {
	// Set replaces all lines of each name with one. Values may hold variables, such as {{client_ip}}.
	Set map[string]string `key:"set"`
	// Add is like Set, but keeps the lines that are there.
	Add    map[string]string `key:"add"`
	Remove []string          `key:"remove"`
}

// A Rewrite changes what a server is asked for.
type Rewrite struct {
	// Prefix replaces Match.PathPrefix.
	Prefix string `key:"prefix"`
	Host   string `key:"host"`
	// Path replaces the whole path, and may have a query, which the request's follows. It and Host may hold
	// variables, such as {{param id}}.
	Path string `key:"path"`
}

// A Redirect sends the client to its own URL with the given parts replaced. They may hold variables.
type Redirect struct {
	Scheme string `key:"scheme"`
	Host   string `key:"host"`
	// Port is by default the request's, or the usual one if Scheme or Host is set.
	Port int `key:"port"`
	// Path replaces the whole path, and Prefix only Match.PathPrefix.
	Path   string `key:"path"`
	Prefix string `key:"prefix"`
	Status int    `key:"status" default:"308"`
}

// A Response is a fixed answer, given in place of an upstream's.
type Response struct {
	Status int    `key:"status,short" default:"200"`
	Body   string `key:"body"`
}

// Compress encodes the responses that servers sent uncompressed.
type Compress struct {
	// Encodings are in the order of preference; by default zstd, then gzip.
	Encodings []Encoding `key:"encodings"`
	// Types are media types such as text/html, text/* or */*+json; by default the usual ones of text.
	Types []string `key:"types"`
	// MinSize is the smallest Content-Length that is compressed.
	MinSize units.Size `key:"min_size" default:"1KiB"`
}

// An Encoding is a content coding.
type Encoding string

// The content codings.
const (
	Zstd Encoding = "zstd"
	Gzip Encoding = "gzip"
)

// Choices lists the values that a file may give.
func (Encoding) Choices() []string { return []string{string(Zstd), string(Gzip)} }

// restrictsClients reports whether the route, or a group of it, serves only some clients.
func (r *Route) restrictsClients() bool {
	return r.anyLayer(func(l *Route) bool { return l.Auth != nil || len(l.Allow) > 0 || len(l.Deny) > 0 })
}

// Guarded reports whether a client would gain by reaching the route's paths through another route.
func Guarded(r *Route) bool {
	return r.restrictsClients() || r.alwaysRefuses() || r.anyLayer(func(l *Route) bool { return len(l.RateLimit) > 0 || l.MaxBody > 0 })
}

// alwaysRefuses reports whether the route answers every request with an error.
func (r *Route) alwaysRefuses() bool { return r.Respond != nil && r.Respond.Status >= 400 }

// respondsItself reports whether the route responds by itself, and so has no upstream.
func (r *Route) respondsItself() bool { return r.Redirect != nil || r.Respond != nil }

// replacesPrefix reports whether the server is sent something else in place of Match.PathPrefix.
func (r *Route) replacesPrefix() bool { return r.StripPrefix || r.Rewrite.Prefix != "" }
