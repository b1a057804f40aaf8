// Package config describes a gateway, reads that description from a YAML file, and checks it.
//
// The struct tags are those of package yamlfile. Config and its parts are also the source of the public
// package's types: their comments are what users read, and after a change, go generate must be run.
package config

//go:generate go run ./generate

import (
	"crypto/tls"
	"net/http"
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// A Config describes a gateway. Each field stands for the key of a config file that its tag names.
// Throughout it, a zero value means the default, and a nil pointer a feature that is off.
type Config struct {
	// Listen needs at least one listener.
	Listen    []Listener `key:"listen"`
	ACME      ACME       `key:"acme"`
	Admin     Admin      `key:"admin"`
	AccessLog AccessLog  `key:"access_log"`
	Tracing   Tracing    `key:"tracing"`
	// TrustedProxies are the clients whose forwarding headers are believed.
	TrustedProxies []netip.Prefix `key:"trusted_proxies"`
	Shutdown       Shutdown       `key:"shutdown"`
	// Upstreams are known to routes and listeners by their names here.
	Upstreams map[string]Upstream `key:"upstreams"`
	// Routes are for the listeners that speak HTTP. A request takes the most specific one that it matches.
	Routes []Route `key:"routes"`
	// Include lists files, or patterns such as sites/*.yaml, that each add upstreams and routes. Load adds theirs
	// to the fields above. Those of a Config built in Go are read whenever it is used.
	Include []string `key:"include"`
	// MaxMemory is the budget of the whole process. By default, and at most, it is the limit of the
	// process's cgroup, or else the machine's memory.
	MaxMemory     units.Size    `key:"max_memory"`
	RequestBuffer RequestBuffer `key:"request_buffer"`
	Cache         Cache         `key:"cache"`

	// Source is nil unless the Config was read from a file.
	Source *yamlfile.Source
	// handedOver is set by HandOver.
	handedOver bool
	// flattened is Routes as Validate left them, if they have groups and were handed over before it.
	flattened []Route
	// origins is nil unless Routes was flattened.
	origins []origin
}

// A Listener is a port that clients connect to.
type Listener struct {
	// Address is host:port, or :port for every interface.
	Address string `key:"address,short"`
	// Name is what routes and metrics call the listener; by default its address.
	Name string `key:"name"`
	// TLS holds certificates, chosen by SNI. The first serves clients that no other fits.
	TLS []KeyPair `key:"tls"`
	// ACME turns TLS on, and gets a certificate for each exact host of the listener's routes that
	// TLS and Certificates do not cover.
	ACME bool `key:"acme"`
	// Certificates are further ones from memory, which follow those of TLS. A file cannot set them.
	Certificates []tls.Certificate `json:"-" yaml:"-"`
	// GetCertificate is asked first in each handshake, from any goroutine. It may block. An error fails the
	// handshake, and nil, nil leaves the choice to TLS and Certificates. A file cannot set it.
	GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error) `json:"-" yaml:"-"`

	Timeouts    ClientTimeouts `key:"timeouts"`
	ClientCerts *ClientCerts   `key:"client_certs"`
	// LegacyCiphers also takes the CBC-SHA1 suites of TLS 1.2.
	LegacyCiphers bool `key:"legacy_ciphers"`
	// ProxyProtocol lists the balancers that open each connection with a PROXY header.
	ProxyProtocol []netip.Prefix `key:"proxy_protocol"`

	Protocol Protocol `key:"protocol" default:"http"`
	// Upstream takes all that a listener for Frame or TCP receives.
	Upstream string `key:"upstream"`
	// Layout, Auth and MaxFrameSize are for Frame. The layout file may be named here or on the upstream,
	// and the size is 1 MiB by default.
	Layout       string       `key:"layout,file"`
	Auth         ListenerAuth `key:"auth"`
	MaxFrameSize units.Size   `key:"max_frame_size"`
}

// ACME says where the listeners that ask for it get their certificates. Using a CA accepts its terms of service.
type ACME struct {
	// Email is where the CA may write about the account.
	Email string `key:"email"`
	// Storage is the folder for keys and certificates, which replicas may share. By default it is
	// $STATE_DIRECTORY, or else $XDG_DATA_HOME/fullbore, or else ~/.local/share/fullbore.
	Storage string `key:"storage,file,output"`
	// Directory is the URL of the CA; by default Let's Encrypt.
	Directory string `key:"directory"`
	// CA names a PEM file of authorities to trust for Directory, in place of the system's.
	CA string `key:"ca,file"`
}

// A KeyPair names the PEM files of a certificate chain and its private key.
type KeyPair struct {
	Cert string `key:"cert,file"`
	Key  string `key:"key,file"`
}

// ClientTimeouts bound how long a client may hold a connection without a request in progress.
type ClientTimeouts struct {
	// Head is the time to send a request's line and all its headers.
	Head time.Duration `key:"head" default:"10s"`
	// Idle is the time between requests.
	Idle time.Duration `key:"idle" default:"75s"`
}

// Admin is the port for metrics and health. It is off unless it has an address.
type Admin struct {
	// Address is host:port.
	Address string `key:"address,short"`
	// Pprof serves /debug/pprof/ even if the address is not a loopback one.
	Pprof bool `key:"pprof"`
}

// AccessLog is a JSON line for each request. It is off unless it has a path.
type AccessLog struct {
	// Path is "stdout", "stderr", or a file to append to.
	Path string `key:"path,short,file,output"`
}

// Shutdown says how the gateway stops.
type Shutdown struct {
	// Delay is how long it goes on accepting connections.
	Delay time.Duration `key:"delay"`
	// Timeout is how long it then waits for requests in progress.
	Timeout time.Duration `key:"timeout" default:"20s"`
}

// An Upstream is a group of servers that answer the same requests.
type Upstream struct {
	// Servers may be empty in Go, though not in a file. Requests then get 503.
	Servers []Server `key:"servers"`
	Balance Balance  `key:"balance" default:"least_requests"`
	// HashBy is the part of a request that picks the server under the Hash rule.
	HashBy Key `key:"hash_by" default:"client_ip"`
	// HTTPVersion applies to https:// servers.
	HTTPVersion HTTPVersion `key:"http_version" default:"1.1"`
	TLS         UpstreamTLS `key:"tls"`
	Timeouts    Timeouts    `key:"timeouts"`
	Connections Connections `key:"connections"`
	// ResolveInterval is the time between lookups of the servers' names.
	ResolveInterval time.Duration `key:"resolve_interval" default:"5s"`

	Health   *Health  `key:"health"`
	Ejection Ejection `key:"ejection"`
	Retry    Retry    `key:"retry"`
	// MaxRequests is how many requests may be in flight; more get 503. By default there is no limit.
	// With MaxRequestsAuto it follows the concurrency at which the servers start to queue.
	MaxRequests int `key:"max_requests,auto"`

	// The rest is for frame servers. Layout names the file that describes their header.
	Layout string `key:"layout,file"`
	// Credential, if set, is what each connection logs in with.
	Credential string `key:"credential"`
	// MaxReplySize is by default 4 KiB, or with a layout file 64 KiB.
	MaxReplySize units.Size `key:"max_reply_size"`
	// StallTimeout is the silence after which a server is taken to be holding its replies back; by default never.
	StallTimeout time.Duration `key:"stall_timeout"`

	// protocol is set with the defaults. Without servers, nothing else in the Upstream tells it.
	protocol Protocol
}

// A Server is one backend, or all the addresses of a name.
type Server struct {
	// URL has a scheme, a host and a port, as in http://10.0.0.1:9000. The scheme decides the protocol.
	URL string `key:"url,short"`
	// Weight is the server's share of the requests, against the others' weights.
	Weight int `key:"weight" default:"1" zero:"Drain"`
	// Backup gives the server requests only while none of the others can serve.
	Backup bool `key:"backup"`
	// Drain gives the server no new requests, and lets those in flight finish. A file says weight: 0.
	Drain bool
}

// UpstreamTLS says how servers are verified, and how the gateway identifies itself to them.
type UpstreamTLS struct {
	// CA names a PEM file of authorities to trust in place of the system's.
	CA string `key:"ca,file"`
	// Cert and Key name the PEM files of a client certificate.
	Cert string `key:"cert,file"`
	Key  string `key:"key,file"`
	// ServerName is the name to send and verify; by default the host of each server's URL.
	ServerName         string `key:"server_name"`
	InsecureSkipVerify bool   `key:"insecure_skip_verify"`
	// Legacy also offers RSA key exchange, CBC suites, and TLS 1.0 and 1.1.
	Legacy bool `key:"legacy"`
}

// Timeouts bound the waits for a server. Any bytes that move restart Response and StreamIdle.
type Timeouts struct {
	// Connect is the time to open a connection.
	Connect time.Duration `key:"connect" default:"5s"`
	// Response is the longest silence before the response's headers. The default does not apply to gRPC calls.
	Response time.Duration `key:"response" default:"60s"`
	// StreamIdle is the longest silence after them.
	StreamIdle time.Duration `key:"stream_idle" default:"1h"`

	// defaultResponse says that Response was not set, but filled in.
	defaultResponse bool
}

// Connections configures the pool of connections to each server.
type Connections struct {
	// Min is the number of HTTP/2 connections that requests are spread over.
	Min int `key:"min"`
	// MaxAge is when a connection stops taking new requests; by default never.
	MaxAge time.Duration `key:"max_age"`
	// IdleTimeout is when an unused connection is closed.
	IdleTimeout time.Duration `key:"idle_timeout" default:"60s"`
}

// A Route sends the requests that it matches to an upstream or a handler, or answers them itself.
type Route struct {
	// Name is what metrics call the route; by default route-N, counting from 1.
	Name  string `key:"name" inherit:"never"`
	Match Match  `key:"match" inherit:"never"`
	// Routes makes the route a group. They must meet its Match too, pass its guards as well as their own, and
	// inherit each other field that they leave zero.
	Routes []Route `key:"routes" inherit:"never"`
	// Off lists the keys, such as "compress", that the route does not inherit. A file writes compress: false.
	Off []string `keys:"off"`
	// Upstream is a name in Config.Upstreams.
	Upstream string `key:"upstream"`
	// Handler answers the requests in this process, in place of Upstream. A file cannot set it.
	Handler http.Handler
	// Split shares the requests among several upstreams, in place of Upstream.
	Split []Share `key:"split"`
	// SplitBy sends requests with the same key to the same upstream of Split. By default the choice is random.
	SplitBy *Key `key:"split_by"`
	// MaxRequests is how many of the route's requests may be in flight; more get 503.
	MaxRequests int `key:"max_requests" inherit:"guard"`
	// StripPrefix removes Match.PathPrefix from the path that the server sees.
	StripPrefix bool `key:"strip_prefix"`
	// Timeouts override the upstream's, one by one.
	Timeouts Timeouts `key:"timeouts"`

	// Allow, if set, lists the only clients that are served. Deny wins over it.
	Allow []netip.Prefix `key:"allow" inherit:"guard"`
	Deny  []netip.Prefix `key:"deny" inherit:"guard"`
	// MaxBody is the size of the largest request body; by default any.
	MaxBody units.Size `key:"max_body" inherit:"guard"`
	Auth    *Auth      `key:"auth" inherit:"guard"`
	// RateLimit lists limits that a request must all pass.
	RateLimit []RateLimit `key:"rate_limit" inherit:"guard"`
	CORS      *CORS       `key:"cors" inherit:"always"`

	// RequestID gives each request an X-Request-Id, and returns it in the response.
	RequestID       bool        `key:"request_id" inherit:"always"`
	RequestHeaders  HeaderEdits `key:"request_headers"`
	ResponseHeaders HeaderEdits `key:"response_headers" inherit:"always"`
	Rewrite         Rewrite     `key:"rewrite"`
	Compress        *Compress   `key:"compress,switch"`
	Cache           *RouteCache `key:"cache,switch"`
	// BufferRequest takes the whole body before a server is asked, and sends it on with its length.
	BufferRequest bool `key:"buffer_request"`
	// Mirror names an upstream that gets a copy of each request. Its responses are dropped.
	Mirror string `key:"mirror"`
	// RewriteLocation maps the start of a Location that a server sends to what the client gets in its place.
	RewriteLocation map[string]string `key:"rewrite_location" inherit:"upstream"`
	// Redirect and Respond each stand in place of Upstream.
	Redirect *Redirect `key:"redirect"`
	Respond  *Response `key:"respond"`

	// Files answers from a folder, in place of Upstream or before it.
	Files *Files `key:"files"`
	// ErrorPages names, by status, the file that is the body of the gateway's own responses.
	ErrorPages map[int]string `key:"error_pages,file" inherit:"always"`

	// lineage is set when groups are flattened.
	lineage lineage
}

// A Match holds conditions that must all be met. With none, it matches every request.
type Match struct {
	// Listener is the name of a listener.
	Listener string `key:"listener"`
	// Host is a name, or "*.name" for the names at any depth below it.
	Host string `key:"host"`
	// Hosts lists several in place of Host, of which a request must have one.
	Hosts []string `key:"hosts"`
	// Path matches exactly, but a segment such as {id} matches any one. A Match has at most one of Path,
	// PathPrefix, PathRegex and GRPCService.
	Path string `key:"path"`
	// PathPrefix matches whole segments.
	PathPrefix string `key:"path_prefix"`
	// PathRegex is in RE2's syntax, and matches anywhere in the decoded path unless it is anchored.
	PathRegex string `key:"path_regex"`
	// Methods lists those of which a request must have one.
	Methods []string `key:"methods"`
	// Headers must each be present with exactly that value.
	Headers map[string]string `key:"headers"`
	// Query and Cookies must each be present with exactly that value. The query is decoded first.
	Query   map[string]string `key:"query"`
	Cookies map[string]string `key:"cookies"`
	// GRPCService is a full name, such as helloworld.Greeter. GRPCMethod narrows it to one method.
	GRPCService string `key:"grpc_service"`
	GRPCMethod  string `key:"grpc_method"`
}
