package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/input/layout"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// checkRelays checks the listeners and upstreams for frames and TCP, and keeps them apart from HTTP's.
func (c *Config) checkRelays(r *report, mapping yamlfile.Path, upstreams []string) {
	protocols := c.upstreamProtocols()
	relayUpstreams := map[string]Protocol{}
	layouts := make(map[string]*frame.Layout, len(upstreams))
	for _, name := range upstreams {
		if r.Source() != nil && len(c.Upstreams[name].Servers) == 0 {
			protocols[name] = "" // that is a problem already, and any other would be a guess
		}
		if protocols[name] == Frame || protocols[name] == TCP {
			relayUpstreams[name] = protocols[name]
		}
		layouts[name] = c.checkRelayUpstream(r, mapping.Key(name), name, protocols[name])
	}
	relays := map[string]bool{}
	for i, name := range c.listenerNames() {
		l := c.Listen[i]
		relays[name] = Relays(l)
		c.checkRelayListener(r, i, protocols[l.Upstream], layouts[l.Upstream])
	}
	for i := range c.Routes {
		rt := &c.Routes[i]
		if relays[rt.Match.Listener] {
			r.Addf(routesPath.Index(i).Key("match").Key("listener"), "listener %q speaks no HTTP, so it has no routes", rt.Match.Listener)
		}
		for _, share := range Shares(*rt) {
			if p, found := relayUpstreams[share.Upstream]; found {
				r.Addf(routesPath.Index(i).Key("upstream"), "upstream %q speaks no HTTP; name it on a listener with protocol: %s", share.Upstream, p)
			}
		}
	}
}

// checkRelayUpstream returns the layout of an upstream for frames, if it is valid.
func (c *Config) checkRelayUpstream(r *report, at yamlfile.Path, name string, protocol Protocol) *frame.Layout {
	u := c.Upstreams[name]
	for i, server := range u.Servers {
		spoken := server.protocol()
		if spoken != "" && spoken != protocol {
			r.Addf(serverURLPath(name, i), "server %d speaks %s, and the first %s; an upstream has one protocol", i+1, spoken, protocol)
		}
	}
	if protocol == Frame || protocol == TCP {
		refuseKeys(r, at, &u, "is for HTTP servers", "http_version", "retry")
		if u.HashBy.From != FromClientIP {
			r.Addf(at.Key("hash_by"), "%s upstreams can be hashed only by client_ip", protocol)
		}
		if u.Health != nil && u.Health.sendsRequest() {
			r.Addf(at.Key("health"), "%s servers are checked by connecting; remove path, service and type", protocol)
		}
	}
	if protocol != Frame {
		if protocol != "" {
			refuseKeys(r, at, &u, "needs frame:// servers", "layout", "credential", "max_reply_size", "stall_timeout")
		}
		return nil
	}
	if u.Credential == "" && r.Written(at.Key("credential")) {
		r.Addf(at.Key("credential"), "credential is empty; remove it if the servers need no log-in")
	}
	if u.StallTimeout == 0 && r.Written(at.Key("stall_timeout")) {
		r.Addf(at.Key("stall_timeout"), "stall_timeout must be more than zero; remove it to turn it off")
	}
	return c.checkUpstreamLayout(r, name)
}

func (c *Config) checkUpstreamLayout(r *report, name string) *frame.Layout {
	u := c.Upstreams[name]
	at := upstreamsPath.Key(name)
	path := c.layoutOf(name)
	named := at
	i := slices.IndexFunc(c.Listen, func(l Listener) bool { return l.Upstream == name && l.Layout != "" })
	if i >= 0 && u.Layout == "" {
		named = listenPath.Index(i)
	}
	layout := checkLayout(r, named.Key("layout"), path)
	switch {
	case layout == nil:
		return nil
	case u.Credential != "" && !layout.Login.Exists:
		r.Addf(at.Key("credential"), "the layout has no command to send a credential with; give it requests.login")
	case len(u.Credential) > layout.MaxSize()-layout.RequestHeader:
		r.Addf(at.Key("credential"), "the credential is too long for the layout's length field")
	}
	checkFrameSize(r, at.Key("max_reply_size"), u.MaxReplySize, layout.ReplyHeader)
	return layout
}

func (c *Config) checkRelayListener(r *report, i int, protocol Protocol, layout *frame.Layout) {
	l := c.Listen[i]
	at := listenPath.Index(i)
	u, known := c.Upstreams[l.Upstream]
	switch {
	case r.IsUnread(at.Key("protocol")) || l.Protocol != "" && !slices.Contains(l.Protocol.Choices(), string(l.Protocol)):
		return
	case !Relays(l):
		refuseKeys(r, at, &l, "on a listener needs protocol: frame or tcp; HTTP goes by routes", "upstream")
	case l.Upstream == "":
		r.Addf(at.Key("upstream"), "listener %d speaks %s, so it needs an upstream of its own", i+1, l.Protocol)
	case !known && !r.IsUnread("upstreams"):
		r.Addf(at.Key("upstream"), "listener %d names upstream %q%s", i+1, l.Upstream, cmp.Or(r.Hint(l.Upstream, c.upstreamNames()), ", which is not defined"))
	case protocol != "" && protocol != l.Protocol:
		r.Addf(at.Key("upstream"), "listener %d speaks %s, so the servers of %q must start with %s://", i+1, l.Protocol, l.Upstream, l.Protocol)
	}
	if l.Protocol == TCP && l.Timeouts.Idle != 0 {
		r.Addf(at.Key("timeouts").Key("idle"), "a tcp listener goes by its upstream's timeouts.stream_idle")
	}
	if l.Protocol != Frame {
		refuseKeys(r, at, &l, "needs protocol: frame", "layout", "auth", "max_frame_size")
		return
	}
	path := c.layoutOf(l.Upstream)
	if l.Layout != "" && l.Layout != path {
		r.Addf(at.Key("layout"), "upstream %q already has the layout %s; the gateway does not translate", l.Upstream, path)
	}
	if layout != nil {
		checkFrameSize(r, at.Key("max_frame_size"), l.MaxFrameSize, layout.RequestHeader)
		l.Auth.check(r, at.Key("auth"), layout)
	}
	hasAuth := len(l.Auth.Credentials) > 0 || bool(l.Auth.None) || r.Written(at.Key("auth"))
	if u.Credential != "" && !hasAuth {
		r.Addf(at.Key("auth"), "upstream %q logs in with a credential, which listener %d would lend to anyone; "+
			`give it auth: {credentials: ["${NAME}"]}, or auth: none if that is meant`, l.Upstream, i+1)
	}
}

func (a ListenerAuth) check(r *report, at yamlfile.Path, layout *frame.Layout) {
	hasCredentials := len(a.Credentials) > 0
	switch {
	case hasCredentials && bool(a.None):
		r.Addf(at, "auth has both credentials and none; remove one of them")
	case hasCredentials && !layout.Login.Exists:
		r.Addf(at, "the layout has no command to log in with; give it requests.login")
	case !hasCredentials && !bool(a.None) && r.Written(at) && !r.IsUnread(at.Key("none")):
		r.Addf(at, "auth is empty; give it credentials, or write auth: none")
	}
	for i, credential := range a.Credentials {
		if credential == "" {
			r.Addf(at.Key("credentials").Index(i), "credential %d is empty", i+1)
		}
	}
}

// refuseKeys reports each of the keys of a struct that is set, though it would have no effect.
func refuseKeys[T any](r *report, at yamlfile.Path, settings *T, why string, keys ...string) {
	v := reflect.ValueOf(settings).Elem()
	for _, f := range yamlfile.FieldsOf(v.Type()) {
		value := v.Field(f.Index)
		if !slices.Contains(keys, f.Key) || value.IsZero() {
			continue
		}
		byDefault := reflect.ValueOf(yamlfile.Defaults[T]()).Field(f.Index)
		if !reflect.DeepEqual(value.Interface(), byDefault.Interface()) {
			r.Addf(at.Key(f.Key), "%s %s", f.Key, why)
		}
	}
}

// checkLayout returns nil if the file is bad. Its problems keep their own lines and columns.
func checkLayout(r *report, at yamlfile.Path, path string) *frame.Layout {
	loaded, err := layout.Load(path)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			r.Addf(at, "%s", strings.TrimSpace(line))
		}
	}
	return loaded
}

func checkFrameSize(r *report, at yamlfile.Path, size units.Size, header int) {
	if (size > 0 || r.Written(at)) && (size < units.Size(header) || size > maxFrameSize) {
		r.Addf(at, "the limit counts the whole frame, and must be from the header's %d bytes to 1GiB", header)
	}
}

// warnOfOpenCommands finds the protocols that have sessions, in which some other command may change a
// connection that all clients share. Only the layout's author knows which.
func (c *Config) warnOfOpenCommands(r *report) {
	for i, l := range c.Listen {
		if l.Protocol != Frame {
			continue
		}
		loaded, err := layout.Load(c.layoutOf(l.Upstream))
		if err == nil && loaded.Login.Exists && loaded.Known == nil {
			r.Addf(listenPath.Index(i), "listener %d passes any command on to connections that its clients share, even a second kind of log-in; "+
				"list the harmless ones in the layout's requests.known", i+1)
		}
	}
}
