package nginx

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// A socket is what a listen directive names.
type socket struct {
	host string
	port int
}

// These hosts stand for every interface, as the gateway spells them. nginx opens one version of IP for each listen.
const (
	anyIPv4 = "tcp4/"
	anyIPv6 = "tcp6/"
	anyIP   = ""
)

func (s socket) String() string { return net.JoinHostPort(s.host, strconv.Itoa(s.port)) }

// wildcard is the socket for every interface of the same version of IP.
func (s socket) wildcard() socket {
	switch {
	case s.host == anyIP || s.host == anyIPv6:
		return s
	case strings.Contains(s.host, ":"):
		return socket{anyIPv6, s.port}
	}
	return socket{anyIPv4, s.port}
}

func (s socket) covers(other socket) bool {
	return s == other || s == other.wildcard() || s == socket{anyIP, other.port}
}

func (s socket) overlaps(other socket) bool { return s.covers(other) || other.covers(s) }

func (s socket) isLoopback() bool {
	ip, err := netip.ParseAddr(s.host)
	return err == nil && ip.IsLoopback()
}

// A listener is a socket, with the servers that listen on it.
type listener struct {
	socket
	directives    []*conf.Directive
	servers       []*server
	has           map[*server]bool
	byHost        map[string]*server
	defaultServer *server
	hasTLS        bool
	// clientCA is the file, as nginx names it, of the authorities whose client certificates the listener takes.
	clientCA string
	settings listenerSettings
}

func (l *listener) scheme() string {
	if l.hasTLS {
		return "https"
	}
	return "http"
}

func (l *listener) hasProxyProtocol() bool {
	return slices.ContainsFunc(l.directives, func(d *conf.Directive) bool { return slices.Contains(d.Args[1:], proxyProtocol) })
}

// socketsOf reads a listen directive, and reports one that no listener can follow.
func (t *translator) socketsOf(d *conf.Directive) []socket {
	address := d.Args[0]
	if _, isPort := parseCount(address); isPort {
		address = ":" + address
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		host, portText = strings.Trim(address, "[]"), "80"
	}
	port, isPort := parseCount(portText)
	ip, err := netip.ParseAddr(host)
	host = strings.ToLower(host)
	switch {
	case strings.HasPrefix(host, "unix"), slices.Contains(d.Args, "udp"), slices.Contains(d.Args, "quic"):
		t.lose(d, "the gateway listens only on TCP")
		return nil
	case !isPort || port < 1 || port > 65535 || err != nil && host != "" && host != "*" && !isHost(host):
		t.lose(d, "%s is not one address and port", d.Args[0])
		return nil
	case ip == netip.IPv6Unspecified() && option(d, "ipv6only") == "off":
		return []socket{{anyIPv4, port}, {anyIPv6, port}}
	case ip == netip.IPv6Unspecified():
		host = anyIPv6
	case host == "" || host == "*" || ip.Unmap().IsUnspecified():
		host = anyIPv4
	case host == "localhost":
		host = "127.0.0.1"
	case err == nil:
		host = ip.Unmap().String()
	}
	return []socket{{host, port}}
}

func (t *translator) readListeners() {
	bySocket := map[socket]*listener{}
	for _, s := range t.servers {
		listens := s.byName["listen"]
		if listens == nil {
			listens = []*conf.Directive{{Name: "listen", Args: []string{"80"}}}
		}
		for _, d := range listens {
			for _, at := range t.socketsOf(d) {
				if bySocket[at] == nil {
					bySocket[at] = &listener{socket: at, has: map[*server]bool{}, byHost: map[string]*server{}}
					t.listeners = append(t.listeners, bySocket[at])
				}
				bySocket[at].add(s, d)
			}
		}
	}
	for _, l := range t.listeners {
		l.defaultServer = cmp.Or(l.defaultServer, l.servers[0])
	}
	t.dropOverlaps(bySocket)
	t.joinVersions(bySocket)
	for _, l := range t.listeners {
		t.configure(l)
	}
}

func (l *listener) servesLike(other *listener) bool {
	return slices.Equal(l.servers, other.servers) && l.defaultServer == other.defaultServer &&
		l.hasTLS == other.hasTLS && l.hasProxyProtocol() == other.hasProxyProtocol()
}

// dropOverlaps chooses between a port's listener for every address and those for one, which only nginx can have
// side by side. The first must go if it would show its servers on an outside address that nginx kept them from.
func (t *translator) dropOverlaps(bySocket map[socket]*listener) {
	drop := func(l *listener) {
		delete(bySocket, l.socket)
		for _, d := range l.directives {
			t.lose(d, "one port cannot have listeners for one address and for every address, so this one is left out; move it to another port")
		}
	}
	for _, l := range t.listeners {
		if all := bySocket[l.wildcard()]; all != nil && !l.isLoopback() && !l.servesLike(all) {
			drop(all)
		}
	}
	for _, l := range t.listeners {
		switch all := bySocket[l.wildcard()]; {
		case all == nil || all == l:
		case l.servesLike(all):
			delete(bySocket, l.socket)
		default:
			drop(l)
		}
	}
	t.listeners = slices.DeleteFunc(t.listeners, func(l *listener) bool { return bySocket[l.socket] == nil })
}

// joinVersions makes one listener of those for IPv4 and IPv6, where they serve alike.
func (t *translator) joinVersions(bySocket map[socket]*listener) {
	t.listeners = slices.DeleteFunc(t.listeners, func(l *listener) bool {
		twin := bySocket[socket{anyIPv4, l.port}]
		isJoined := l.host == anyIPv6 && twin != nil && l.servesLike(twin)
		if isJoined {
			twin.host = anyIP
		}
		return isJoined
	})
}

func (l *listener) add(s *server, d *conf.Directive) {
	l.directives = append(l.directives, d)
	l.hasTLS = l.hasTLS || slices.Contains(d.Args[1:], "ssl") || s.isOn("ssl", false)
	if l.defaultServer == nil && (slices.Contains(d.Args[1:], "default_server") || slices.Contains(d.Args[1:], "default")) {
		l.defaultServer = s
	}
	if l.has[s] {
		return
	}
	l.has[s] = true
	l.servers = append(l.servers, s)
	for _, host := range s.hosts {
		l.byHost[host] = cmp.Or(l.byHost[host], s)
	}
}

func (t *translator) configure(l *listener) {
	l.settings.Address = l.String()
	if len(t.listeners) > 1 {
		l.settings.Name = t.nameFor(l)
	}
	if l.hasTLS {
		t.configureTLS(l)
	}
	if l.hasProxyProtocol() {
		l.settings.ProxyProtocol = t.clientIP.balancers()
		if l.settings.ProxyProtocol == nil {
			t.lose(l.directives[0], "proxy_protocol needs the addresses of the balancers, whose header then names the client")
		}
	}
	for key, name := range map[string]string{"idle": "keepalive_timeout", "head": "client_header_timeout"} {
		if timeout := t.timeout(l.defaultServer.scope, name); timeout != "" {
			l.settings.Timeouts = with(l.settings.Timeouts, key, timeout)
		}
	}
}

func (t *translator) nameFor(l *listener) string {
	isTwin := func(other *listener) bool {
		return other.port == l.port && other.wildcard() == other.socket && l.wildcard() == l.socket
	}
	others := slices.DeleteFunc(slices.Clone(t.listeners), func(other *listener) bool { return isTwin(other) || other == l || other.hasTLS != l.hasTLS })
	name := l.scheme()
	switch {
	case l.wildcard() != l.socket && slices.ContainsFunc(others, func(other *listener) bool { return other.port == l.port }):
		name += "-" + plainName(l.String())
	case len(others) > 0:
		name += "-" + strconv.Itoa(l.port)
	}
	if l.host == anyIPv6 {
		name += "-ipv6"
	}
	return name
}

// timeout returns the time that a directive sets, or nothing.
func (t *translator) timeout(s *scope, name string) string {
	d := s.find(name)
	if d == nil {
		return ""
	}
	duration, ok := parseTime(d.Args[0])
	if !ok || duration == 0 {
		t.lose(d, "a timeout must be a time above zero")
		return ""
	}
	return formatTime(duration)
}

func (t *translator) configureTLS(l *listener) {
	verifying := 0
	for _, s := range append([]*server{l.defaultServer}, l.servers...) { // the first certificate is for unknown names
		l.settings.TLS = appendNew(l.settings.TLS, t.keyPairs(s.scope)...)
		if verify := s.value("ssl_verify_client", "off"); verify == "on" || verify == "optional" {
			l.clientCA = cmp.Or(l.clientCA, s.value("ssl_client_certificate", ""))
		}
	}
	for _, s := range l.servers {
		if s.value("ssl_verify_client", "off") == "on" {
			verifying++
		}
	}
	if l.settings.TLS == nil {
		t.lose(l.directives[0], "no ssl_certificate names a file; save one as site.pem and site.key, or use acme")
		l.settings.TLS = []keyPair{{"site.pem", "site.key"}}
	}
	if l.clientCA != "" {
		l.settings.ClientCerts = clientCerts{CA: t.filePath(l.clientCA), Optional: verifying < len(l.servers)}
	}
}

func (t *translator) keyPairs(s *scope) (pairs []keyPair) {
	if d := s.find("ssl_protocols"); d != nil && !slices.Contains(d.Args, "TLSv1.2") {
		t.lose(d, "the gateway always takes TLS 1.2 and 1.3")
	}
	keys := s.all("ssl_certificate_key")
	for i, cert := range s.all("ssl_certificate") {
		if i >= len(keys) || !isFixedFile(cert.Args[0]) || !isFixedFile(keys[i].Args[0]) {
			t.lose(cert, "tls takes the fixed paths of a certificate and its key")
			continue
		}
		pairs = append(pairs, keyPair{t.filePath(cert.Args[0]), t.filePath(keys[i].Args[0])})
	}
	return pairs
}

func isFixedFile(path string) bool {
	return path != "" && !strings.Contains(path, "$") && !strings.HasPrefix(path, "data:") && !strings.HasPrefix(path, "engine:")
}
