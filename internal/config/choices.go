package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/suggest"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A choice is a string type that takes one of a few values.
type choice interface{ choices() []string }

// A Balance is the rule that picks a server for a request.
type Balance string

// The balancing rules.
const (
	LeastRequests Balance = "least_requests"
	RoundRobin    Balance = "round_robin"
	Hash          Balance = "hash"
)

func (Balance) choices() []string {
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

func (HTTPVersion) choices() []string {
	return []string{string(HTTP11), string(HTTP2), string(HTTPAuto)}
}

// A Key is the part of a request that tells it from others. In a file it reads client_ip, path,
// header:NAME, cookie:NAME or query:NAME, and in a rate limit also route or api_key.
type Key struct {
	From KeySource
	Name string
}

// A KeySource is where in a request a Key is found.
type KeySource uint8

// The sources of a key. Those from FromHeader on need a name.
const (
	FromClientIP KeySource = iota
	FromPath
	FromRoute
	FromAPIKey
	FromHeader
	FromCookie
	FromQuery
)

var keySources = []string{"client_ip", "path", "route", "api_key", "header", "cookie", "query"}

// UnmarshalText reads a key as a file spells it.
func (k *Key) UnmarshalText(text []byte) error {
	source, name, _ := strings.Cut(string(text), ":")
	from := slices.Index(keySources, source)
	if from < 0 {
		return fmt.Errorf("%q is not client_ip, path, header:NAME, cookie:NAME or query:NAME%s",
			text, suggest.Hint(source, keySources))
	}
	*k = Key{From: KeySource(from), Name: strings.TrimSpace(name)}
	return nil
}

func (k Key) check() error {
	if int(k.From) >= len(keySources) {
		return fmt.Errorf("%d is not the source of a key", k.From)
	}
	switch source, named := keySources[k.From], k.From >= FromHeader; {
	case named && k.Name == "":
		return fmt.Errorf("%s needs a name, as in %s:NAME", source, source)
	case !named && k.Name != "":
		return fmt.Errorf("%s takes no name", source)
	case named && k.From != FromQuery && !message.IsToken([]byte(k.Name)):
		return fmt.Errorf("%q is not the name of a %s", k.Name, source)
	}
	return nil
}
