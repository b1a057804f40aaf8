package config

// A Balance is the rule that picks a server for a request.
type Balance string

// The balancing rules.
const (
	LeastRequests Balance = "least_requests"
	RoundRobin    Balance = "round_robin"
	Hash          Balance = "hash"
)

// Choices lists the values that a file may give.
func (Balance) Choices() []string {
	return []string{string(LeastRequests), string(RoundRobin), string(Hash)}
}

// An HTTPVersion is the protocol to ask of a server under TLS.
type HTTPVersion string

// The versions of HTTP. HTTPAuto takes HTTP/2 where the server offers it.
const (
	HTTP11   HTTPVersion = "1.1"
	HTTP2    HTTPVersion = "2"
	HTTPAuto HTTPVersion = "auto"
)

// Choices lists the values that a file may give.
func (HTTPVersion) Choices() []string {
	return []string{string(HTTP11), string(HTTP2), string(HTTPAuto)}
}
