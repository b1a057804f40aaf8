package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

// checkRelays checks the listeners and upstreams for frames and TCP, and keeps them apart from HTTP's.
func (c *Config) checkRelays(r *report) {
	layouts := map[string]*frame.Layout{}
	for _, name := range c.upstreamNames() {
		layouts[name] = c.checkRelayUpstream(r, name)
	}
	relays := map[string]bool{}
	for i, name := range c.listenerNames() {
		l := c.Listen[i]
		relays[name] = Relays(l)
		c.checkRelayListener(r, i, layouts[l.Upstream])
	}
	for i, rt := range c.Routes {
		at := place("routes").index(i)
		if relays[rt.Match.Listener] {
			r.addf(at.key("match").key("listener"), "listener %q speaks no HTTP, so it has no routes", rt.Match.Listener)
		}
		for _, share := range Shares(rt) {
			if p := ProtocolOf(c.Upstreams[share.Upstream]); p == Frame || p == TCP {
				r.addf(at.key("upstream"), "upstream %q speaks no HTTP; name it on a listener with protocol: %s", share.Upstream, p)
			}
		}
	}
}

func (c *Config) checkRelayUpstream(r *report, name string) *frame.Layout {
	u, at := c.Upstreams[name], place("upstreams").key(name)
	protocol, v := ProtocolOf(u), reflect.ValueOf(u)
	for i, server := range u.Servers {
		if e, err := EndpointOf(server); err == nil && protocolOf(e) != protocol {
			r.addf(at.key("servers").index(i).key("url"), "server %d speaks %s, and the first %s; an upstream has one protocol", i+1, protocolOf(e), protocol)
		}
	}
	if protocol == Frame || protocol == TCP {
		const why = "is for HTTP servers"
		refuseKeys(r, at, v, why, "http_version", "retry")
		if u.HashBy.From != FromClientIP {
			r.addf(at.key("hash_by"), "%s upstreams can be hashed only by client_ip", protocol)
		}
		if h := u.Health; h != nil && (h.Path != "" || h.Service != "" || h.Type == HealthHTTP || h.Type == HealthGRPC) {
			r.addf(at.key("health"), "%s servers are checked by connecting; remove path, service and type", protocol)
		}
	}
	if protocol != Frame {
		if protocol != "" {
			refuseKeys(r, at, v, "needs frame:// servers", "layout", "credential", "max_reply_size", "stall_timeout")
		}
		return nil
	}
	if u.Credential == "" && r.written(at.key("credential")) {
		r.addf(at.key("credential"), "credential is empty; remove it if the servers need no log-in")
	}
	if u.StallTimeout == 0 && r.written(at.key("stall_timeout")) {
		r.addf(at.key("stall_timeout"), "stall_timeout must be more than zero; remove it to turn it off")
	}
	return c.checkDialect(r, name)
}

func (c *Config) checkDialect(r *report, name string) *frame.Layout {
	u, at := c.Upstreams[name], place("upstreams").key(name)
	path, named := c.layoutOf(name), at
	if i := slices.IndexFunc(c.Listen, func(l Listener) bool { return l.Upstream == name && l.Layout != "" }); i >= 0 && u.Layout == "" {
		named = place("listen").index(i)
	}
	layout := checkLayout(r, named.key("layout"), path)
	switch {
	case layout == nil:
		return nil
	case u.Credential != "" && !layout.Login.Exists:
		r.addf(at.key("credential"), "the layout has no command to send a credential with; give it requests.login")
	case len(u.Credential) > layout.MaxSize()-layout.RequestHeader:
		r.addf(at.key("credential"), "the credential is too long for the layout's length field")
	}
	checkFrameSize(r, at.key("max_reply_size"), u.MaxReplySize, layout.ReplyHeader)
	return layout
}

func (c *Config) checkRelayListener(r *report, i int, layout *frame.Layout) {
	l, at := c.Listen[i], place("listen").index(i)
	v := reflect.ValueOf(l)
	u, known := c.Upstreams[l.Upstream]
	switch protocol := ProtocolOf(u); {
	case r.isUnread(at.key("protocol")) || l.Protocol != "" && !slices.Contains(l.Protocol.choices(), string(l.Protocol)):
		return
	case !Relays(l):
		refuseKeys(r, at, v, "on a listener needs protocol: frame or tcp; HTTP goes by routes", "upstream")
	case l.Upstream == "":
		r.addf(at.key("upstream"), "listener %d speaks %s, so it needs an upstream of its own", i+1, l.Protocol)
	case !known && !r.isUnread("upstreams"):
		r.addf(at.key("upstream"), "listener %d names upstream %q%s", i+1, l.Upstream, cmp.Or(r.hint(l.Upstream, c.upstreamNames()), ", which is not defined"))
	case protocol != "" && protocol != l.Protocol:
		r.addf(at.key("upstream"), "listener %d speaks %s, so the servers of %q must start with %s://", i+1, l.Protocol, l.Upstream, l.Protocol)
	}
	if l.Protocol == TCP && l.Timeouts.Idle != 0 {
		r.addf(at.key("timeouts").key("idle"), "a tcp listener goes by its upstream's timeouts.stream_idle")
	}
	if l.Protocol != Frame {
		refuseKeys(r, at, v, "needs protocol: frame", "layout", "auth", "max_frame_size")
		return
	}
	if path := c.layoutOf(l.Upstream); l.Layout != "" && l.Layout != path {
		r.addf(at.key("layout"), "upstream %q already has the layout %s; the gateway does not translate", l.Upstream, path)
	}
	if layout != nil {
		checkFrameSize(r, at.key("max_frame_size"), l.MaxFrameSize, layout.RequestHeader)
		l.Auth.check(r, at.key("auth"), layout)
	}
	if u.Credential != "" && len(l.Auth.Credentials) == 0 && !bool(l.Auth.None) && !r.written(at.key("auth")) {
		r.addf(at.key("auth"), "upstream %q logs in with a credential, which listener %d would lend to anyone; "+
			`give it auth: {credentials: ["${NAME}"]}, or auth: none if that is meant`, l.Upstream, i+1)
	}
}

func (a ListenerAuth) check(r *report, at place, layout *frame.Layout) {
	switch some := len(a.Credentials) > 0; {
	case some && bool(a.None):
		r.addf(at, "auth has both credentials and none; remove one of them")
	case some && !layout.Login.Exists:
		r.addf(at, "the layout has no command to log in with; give it requests.login")
	case !some && !bool(a.None) && r.written(at) && !r.isUnread(at.key("none")):
		r.addf(at, "auth is empty; give it credentials, or write auth: none")
	}
	for i, credential := range a.Credentials {
		if credential == "" {
			r.addf(at.key("credentials").index(i), "credential %d is empty", i+1)
		}
	}
}

// refuseKeys reports each of the keys of a struct that is set, though it would have no effect.
func refuseKeys(r *report, at place, v reflect.Value, why string, keys ...string) {
	full := reflect.New(v.Type()).Elem()
	fillDefaults(full)
	for _, f := range fieldsOf(v.Type()) {
		value := v.Field(f.index)
		if slices.Contains(keys, f.key) && !value.IsZero() && !reflect.DeepEqual(value.Interface(), full.Field(f.index).Interface()) {
			r.addf(at.key(f.key), "%s %s", f.key, why)
		}
	}
}

// checkLayout returns nil if the file is bad. Its problems keep their own lines and columns.
func checkLayout(r *report, at place, path string) *frame.Layout {
	layout, err := LoadLayout(path)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			r.addf(at, "%s", strings.TrimSpace(line))
		}
	}
	return layout
}

func checkFrameSize(r *report, at place, size units.Size, header int) {
	if (size > 0 || r.written(at)) && (size < units.Size(header) || size > maxFrameSize) {
		r.addf(at, "the limit counts the whole frame, and must be from the header's %d bytes to 1GiB", header)
	}
}

// warnOfOpenCommands finds the protocols that have sessions, in which some other command may change a
// connection that all clients share. Only the layout's author knows which.
func (c *Config) warnOfOpenCommands(r *report) {
	for i, l := range c.Listen {
		if l.Protocol != Frame {
			continue
		}
		layout, err := LoadLayout(c.layoutOf(l.Upstream))
		if err == nil && layout.Login.Exists && layout.Known == nil {
			r.addf(place("listen").index(i), "listener %d passes any command on to connections that its clients share, even a second kind of log-in; "+
				"list the harmless ones in the layout's requests.known", i+1)
		}
	}
}
