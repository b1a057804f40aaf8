package config

import (
	"cmp"
	"errors"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

// A Protocol is what the clients of a listener speak.
type Protocol string

// The protocols. HTTP covers all its versions and gRPC, and is the only one with routes.
const (
	HTTP  Protocol = "http"
	Frame Protocol = "frame"
	TCP   Protocol = "tcp"
)

// Choices lists the values that a file may give.
func (Protocol) Choices() []string { return []string{string(HTTP), string(Frame), string(TCP)} }

// ListenerAuth says who may use a frame listener. In a file, None is written auth: none.
type ListenerAuth struct {
	// Credentials are the payloads with which a client may log in. With any, every client must.
	Credentials []string `key:"credentials"`
	// None lets any client use the upstream's login.
	None OpenToAll `key:"none,short"`
}

// OpenToAll is set by the word none.
type OpenToAll bool

// UnmarshalText takes nothing else, since a mistaken credential must not let everyone in.
func (o *OpenToAll) UnmarshalText(text []byte) error {
	*o = string(text) == "none" || string(text) == "true"
	if !*o {
		return errors.New(`write none, or {credentials: ["${NAME}"]}`)
	}
	return nil
}

const (
	// The gateway keeps room for the largest reply to each request, so a small limit allows a wide window.
	defaultAckSize   = 4 << 10
	defaultReplySize = 64 << 10
	maxFrameSize     = 1 << 30
)

// Relays reports whether the listener sends everything to its own upstream, and has no routes.
func Relays(l Listener) bool { return l.Protocol == Frame || l.Protocol == TCP }

// ProtocolOf is what the upstream's servers speak, by their scheme. It is empty if no URL
// tells. Once defaults are filled in, it is also known for an upstream without servers.
func ProtocolOf(u Upstream) Protocol {
	if len(u.Servers) == 0 {
		return u.protocol
	}
	for _, server := range u.Servers {
		if protocol := server.protocol(); protocol != "" {
			return protocol
		}
	}
	return ""
}

// upstreamProtocols is ProtocolOf for each upstream. One without servers speaks what its listener does.
func (c *Config) upstreamProtocols() map[string]Protocol {
	ofListener := map[string]Protocol{}
	for _, l := range c.Listen {
		if Relays(l) {
			ofListener[l.Upstream] = cmp.Or(ofListener[l.Upstream], l.Protocol)
		}
	}
	protocols := make(map[string]Protocol, len(c.Upstreams))
	for name, u := range c.Upstreams {
		if len(u.Servers) == 0 {
			protocols[name] = cmp.Or(ofListener[name], HTTP)
		} else {
			protocols[name] = ProtocolOf(u)
		}
	}
	return protocols
}

// protocol is what the server speaks, or empty if its URL does not tell.
func (s Server) protocol() Protocol {
	if strings.HasPrefix(s.URL, "http://") || strings.HasPrefix(s.URL, "https://") {
		return HTTP // most are, and parsing them all again would slow a large reload
	}
	e, err := EndpointOf(s)
	if err != nil {
		return ""
	}
	switch e.Protocol {
	case endpoint.Frame:
		return Frame
	case endpoint.TCP:
		return TCP
	}
	return HTTP
}

// fillRelays gives full the defaults that depend on the protocol, and each upstream its layout.
func (c *Config) fillRelays(full *Config) {
	for i, l := range c.Listen {
		if Relays(l) {
			full.Listen[i].Timeouts.Idle = l.Timeouts.Idle // connections are meant to last
		}
		if l.Protocol == Frame {
			full.Listen[i].MaxFrameSize = cmp.Or(l.MaxFrameSize, frame.DefaultLimit)
		}
	}
	for name, protocol := range c.upstreamProtocols() {
		u := full.Upstreams[name]
		u.protocol = protocol
		if protocol == Frame {
			replySize := units.Size(defaultAckSize)
			u.Layout = c.layoutOf(name)
			if u.Layout != "" {
				replySize = defaultReplySize
			}
			u.MaxReplySize = cmp.Or(u.MaxReplySize, replySize)
		}
		full.Upstreams[name] = u
	}
}

// layoutOf is the file that an upstream names, or else that its first listener with one does.
func (c *Config) layoutOf(upstream string) string {
	path := c.Upstreams[upstream].Layout
	for _, l := range c.Listen {
		if l.Upstream == upstream {
			path = cmp.Or(path, l.Layout)
		}
	}
	return path
}

func (c *Config) servesHTTP() bool {
	for _, l := range c.Listen {
		if !Relays(l) && l.Upstream == "" && (l.Protocol == "" || l.Protocol == HTTP) {
			return true
		}
	}
	return len(c.Listen) == 0
}
