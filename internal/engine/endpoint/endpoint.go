// Package endpoint reads the URL of a server, whose scheme picks the protocol.
package endpoint

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
)

// A Protocol is what a server speaks.
type Protocol uint8

// The protocols.
const (
	HTTP Protocol = iota // HTTP/1.1, or under TLS HTTP/2 on request
	H2C
	GRPC
	Frame
	TCP // bytes that are passed through
)

// An Endpoint is where and how to reach a server.
type Endpoint struct {
	Protocol Protocol
	TLS      bool
	Host     string // lower-case ASCII; an IPv6 address has no brackets; empty for a Unix socket
	Port     uint16 // the scheme's, if the URL names none
	Unix     string // the path of a Unix socket
	// Target is the path and query as written, with "/" for no path. Only the bytes that cannot stand
	// in a request line are escaped.
	Target string
	// User holds the URL's credentials, or is nil.
	User *url.Userinfo
}

var schemes = []struct {
	name     string
	protocol Protocol
	tls      bool
}{
	{"http", HTTP, false}, {"https", HTTP, true}, {"h2c", H2C, false}, {"grpc", GRPC, false}, {"grpcs", GRPC, true},
	{"frame", Frame, false}, {"frames", Frame, true}, {"tcp", TCP, false},
}

// errNoScheme is the error for a URL that does not start with scheme://.
var errNoScheme = errors.New("the URL has no scheme")

// Parse reads a URL. Its errors never repeat the URL's credentials.
func Parse(text string) (Endpoint, error) {
	text = strings.TrimSpace(text)
	scheme, rest, found := strings.Cut(text, "://")
	if !found || strings.ContainsAny(scheme, "/?#@:") {
		return Endpoint{}, fmt.Errorf("%w; start it with http://, https://, h2c://, grpc://, grpcs://, frame://, frames://, tcp:// or unix://", errNoScheme)
	}
	if strings.EqualFold(scheme, "unix") {
		if len(rest) < 2 || rest[0] != '/' {
			return Endpoint{}, errors.New("a Unix socket needs an absolute path, as in unix:///run/app.sock")
		}
		return Endpoint{Unix: rest, Target: "/"}, nil
	}
	e, err := fromScheme(scheme)
	if err != nil {
		return Endpoint{}, err
	}
	rest, _, _ = strings.Cut(rest, "#")
	end := strings.IndexAny(rest+"/", "/?")
	e.Target = target(rest[end:])
	if err := e.setAuthority(rest[:end]); err != nil {
		if strings.Contains(rest[end:], "@") {
			err = errors.New("the URL's host or port is not valid; percent-encode any / or ? in its credentials")
		}
		return Endpoint{}, err
	}
	return e, nil
}

// ParseLenient is Parse for a URL typed on a command line, where no scheme means http://.
func ParseLenient(text string) (Endpoint, error) {
	e, err := Parse(text)
	if errors.Is(err, errNoScheme) {
		return Parse("http://" + strings.TrimSpace(text))
	}
	return e, err
}

func fromScheme(name string) (Endpoint, error) {
	var names []string
	for _, scheme := range schemes {
		if strings.EqualFold(name, scheme.name) {
			return Endpoint{Protocol: scheme.protocol, TLS: scheme.tls}, nil
		}
		names = append(names, scheme.name)
	}
	names = append(names, "unix")
	hint := suggest.Hint(name, names)
	if hint == "" {
		hint = "; use one of " + strings.Join(names, ", ")
	}
	return Endpoint{}, fmt.Errorf("unknown scheme %q%s", name, hint)
}

func target(written string) string {
	var b strings.Builder
	if !strings.HasPrefix(written, "/") {
		b.WriteByte('/')
	}
	for _, c := range []byte(written) {
		if c <= ' ' || c >= 0x7f {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

func (e *Endpoint) setAuthority(authority string) (err error) {
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		u, err := url.Parse("//" + authority[:at] + "@host")
		if err != nil {
			return errors.New("the URL's credentials hold a character that must be percent-encoded")
		}
		e.User, authority = u.User, authority[at+1:]
	}
	host := authority
	e.Port = e.defaultPort()
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		host = authority[:colon]
		if strings.Contains(host, ":") && host[0] != '[' {
			return fmt.Errorf("%q has too many colons; an IPv6 address goes in brackets, as in [::1]:8080", authority)
		}
		port, err := strconv.ParseUint(authority[colon+1:], 10, 16)
		if err != nil || port == 0 {
			return fmt.Errorf("port %q is not a number from 1 to 65535", authority[colon+1:])
		}
		e.Port = uint16(port)
	}
	if host == "" {
		return errors.New("the URL has no host; write it like http://127.0.0.1:8080")
	}
	if e.Port == 0 {
		return fmt.Errorf("%[1]s:// has no usual port; write it like %[1]s://127.0.0.1:8888", e.Scheme())
	}
	e.Host, err = ParseHost(host)
	return err
}

// hostNames allows underscores, which are common in container and service names.
var hostNames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// ParseHost reads a host as a URL spells it, and returns it as Endpoint.Host holds it.
func ParseHost(host string) (string, error) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		addr, err := netip.ParseAddr(strings.Replace(host[1:len(host)-1], "%25", "%", 1))
		if err != nil || !addr.Is6() {
			return "", fmt.Errorf("%q is not an IPv6 address", host)
		}
		return addr.String(), nil
	}
	const longest = 254 // RFC 1035 §3.1, with the final dot
	if len(host) > 4*longest {
		return "", errors.New("the host name is too long")
	}
	name, err := hostNames.ToASCII(host)
	if err != nil || len(name) > longest || !isHostName(name) {
		return "", fmt.Errorf("%q is not a host name or address", host)
	}
	return name, nil
}

// isHostName reports whether an ASCII name has no empty label, no port and no other stray character.
func isHostName(name string) bool {
	if name == "" || strings.Contains("."+name, "..") {
		return false
	}
	return !strings.ContainsAny(name, ":[") && message.IsAuthority([]byte(name))
}

func (e Endpoint) defaultPort() uint16 {
	if e.Protocol == Frame || e.Protocol == TCP {
		return 0
	}
	if e.TLS {
		return 443
	}
	return 80
}

// Authority is the value of a request's Host field: the host, and the port unless it is the scheme's.
func (e Endpoint) Authority() string {
	if e.Unix != "" {
		return "localhost"
	}
	e.Host, _, _ = strings.Cut(e.Host, "%") // a zone means nothing to the server (RFC 6874 §4)
	return strings.TrimSuffix(e.Address(), ":"+strconv.Itoa(int(e.defaultPort())))
}

// Address is what to dial: host:port, or the path of a Unix socket.
func (e Endpoint) Address() string {
	if e.Unix != "" {
		return e.Unix
	}
	return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
}

// Scheme is the name of the endpoint's scheme.
func (e Endpoint) Scheme() string {
	for _, scheme := range schemes {
		if e.Unix == "" && scheme.protocol == e.Protocol && scheme.tls == e.TLS {
			return scheme.name
		}
	}
	return "unix"
}

// String is the URL without its credentials.
func (e Endpoint) String() string {
	if e.Unix != "" {
		return "unix://" + e.Unix
	}
	return e.Scheme() + "://" + e.Authority() + e.Target
}
