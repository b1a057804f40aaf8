package gateway

import (
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

// A Config describes a gateway. Each field stands for the key of the same name in a config file, and
// its zero value for that key's default. Its method Validate() error makes the checks of [Start] and
// opens no port, and Warnings() []string lists what "fullbore check" warns of.
type Config = config.Config

// The parts of a Config that concern clients and the process.
type (
	// A Listener is a port that clients connect to.
	Listener = config.Listener
	// A KeyPair names the PEM files of a certificate chain and its key.
	KeyPair = config.KeyPair
	// ClientTimeouts bound how long a client may keep a connection waiting.
	ClientTimeouts = config.ClientTimeouts
	// A Protocol is what the clients of a listener speak.
	Protocol = config.Protocol
	// ListenerAuth says who may use a frame listener.
	ListenerAuth = config.ListenerAuth
	// OpenToAll says that a frame listener's clients need no credential.
	OpenToAll = config.OpenToAll
	// A Size is a number of bytes. It reads and prints as 64KiB does, and can be the value of a flag.
	Size = units.Size
	// Admin is the port for metrics, health and the status page.
	Admin = config.Admin
	// AccessLog says where a JSON line for each request goes.
	AccessLog = config.AccessLog
	// Shutdown says how the gateway stops.
	Shutdown = config.Shutdown
)

// The parts of a Config that concern servers.
type (
	// An Upstream is a group of servers that answer the same requests.
	Upstream = config.Upstream
	// A Server is one backend, or all the addresses of a name.
	Server = config.Server
	// UpstreamTLS says how servers are verified, and which certificate they are shown.
	UpstreamTLS = config.UpstreamTLS
	// Timeouts bound the waits for a server or a handler.
	Timeouts = config.Timeouts
	// Connections shapes the pool of connections to each server.
	Connections = config.Connections
	// Health has each server checked.
	Health = config.Health
	// Ejection leaves out a server whose requests fail.
	Ejection = config.Ejection
	// Retry says when a request is sent again.
	Retry = config.Retry
	// A Balance is the rule that picks a server.
	Balance = config.Balance
	// An HTTPVersion is the protocol to ask of a server under TLS.
	HTTPVersion = config.HTTPVersion
	// A HealthType is a way to check a server.
	HealthType = config.HealthType
)

// The parts of a Config that concern requests.
type (
	// A Route sends the requests that it matches to an upstream or a handler.
	Route = config.Route
	// A Match holds the conditions of a route.
	Match = config.Match
	// A Share is one upstream's part of a split.
	Share = config.Share
	// A Key is the part of a request that tells it from others.
	Key = config.Key
	// A KeySource is where in a request a Key is found.
	KeySource = config.KeySource
)

// The parts of a Config that guard and shape requests.
type (
	// Auth holds the ways in which a client proves who it is.
	Auth = config.Auth
	// APIKeys requires one of a list of secrets.
	APIKeys = config.APIKeys
	// JWT requires a signed bearer token.
	JWT = config.JWT
	// ForwardAuth asks an outside service about each request.
	ForwardAuth = config.ForwardAuth
	// ClientCerts makes a TLS listener ask its clients for certificates.
	ClientCerts = config.ClientCerts
	// ClientCert makes a route require one.
	ClientCert = config.ClientCert
	// A RateLimit holds the requests that share a key to a rate.
	RateLimit = config.RateLimit
	// A Rate is a count in a time.
	Rate = config.Rate
	// CORS lets the scripts of other sites read a route's replies.
	CORS = config.CORS
	// HeaderEdits change the headers of a request or a reply.
	HeaderEdits = config.HeaderEdits
	// A Rewrite changes what a server is asked for.
	Rewrite = config.Rewrite
	// A Redirect sends the client to another URL.
	Redirect = config.Redirect
	// A Response is a fixed reply.
	Response = config.Response
	// Compress encodes the replies that servers left plain.
	Compress = config.Compress
	// An Encoding is a content coding.
	Encoding = config.Encoding
)

// The values of an [Encoding].
const (
	Zstd = config.Zstd
	Gzip = config.Gzip
)

// The values of a [Protocol].
const (
	HTTP  = config.HTTP
	Frame = config.Frame
	TCP   = config.TCP
)

// The values of a [Balance].
const (
	LeastRequests = config.LeastRequests
	RoundRobin    = config.RoundRobin
	Hash          = config.Hash
)

// The values of an [HTTPVersion].
const (
	HTTP11   = config.HTTP11
	HTTP2    = config.HTTP2
	HTTPAuto = config.HTTPAuto
)

// The values of a [HealthType].
const (
	HealthHTTP = config.HealthHTTP
	HealthGRPC = config.HealthGRPC
	HealthTCP  = config.HealthTCP
)

// The values of a [KeySource].
const (
	FromClientIP = config.FromClientIP
	FromPath     = config.FromPath
	FromRoute    = config.FromRoute
	FromAPIKey   = config.FromAPIKey
	FromHeader   = config.FromHeader
	FromCookie   = config.FromCookie
	FromQuery    = config.FromQuery
)
