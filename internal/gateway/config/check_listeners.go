package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
)

func (c *Config) checkListeners(r *report) {
	if len(c.Listen) == 0 {
		r.Addf(listenPath, `there is nothing to listen on; add listen: [{address: ":8080"}]`)
	}
	checkNames(r, listenPath, "listener", len(c.Listen), func(i int) string { return c.Listen[i].Name })
	bound := sockets{}
	for i, l := range c.Listen {
		at := listenPath.Index(i)
		r.addError(at.Key("address"), bound.claim(l.Address, fmt.Sprintf("listener %d", i+1)))
		if len(l.TLS) == 0 && r.Written(at.Key("tls")) {
			r.Addf(at.Key("tls"), "tls is empty; give it a cert and a key, or remove it to serve plain text")
		}
		if !HasTLS(l) && l.LegacyCiphers {
			r.Addf(at.Key("legacy_ciphers"), "legacy_ciphers needs tls on its listener")
		}
		l.checkGuards(r, at)
		for j, pair := range l.TLS {
			_, err := r.files.pem.KeyPair(pair.Cert, pair.Key)
			r.addError(at.Key("tls").Index(j), err)
		}
		for j, certificate := range l.Certificates {
			_, err := chainInMemory(certificate)
			r.addError(at.Key("certificates").Index(j), err)
		}
	}
	c.checkACME(r)
	if strings.HasPrefix(c.Admin.Address, "tcp4/") || strings.HasPrefix(c.Admin.Address, "tcp6/") {
		r.Addf("admin.address", "only a listener takes tcp4/ or tcp6/; write an address such as 127.0.0.1:9901")
	} else if c.Admin.Address != "" || c.Admin.Pprof {
		r.addError("admin.address", bound.claim(c.Admin.Address, "admin"))
	}
}

// A socket is an address to listen on. An empty host stands for every interface.
type socket struct {
	host string
	port uint16
	// version is 4 or 6, or 0 for a socket that may take both versions of IP.
	version int
}

func (s socket) overlaps(other socket) bool {
	shareVersion := s.version == other.version || s.version == 0 || other.version == 0
	return shareVersion && (s.host == other.host || s.host == "" || other.host == "")
}

// sockets holds the claims on each port.
type sockets map[uint16][]claim

type claim struct {
	socket
	address, owner string
}

func (s sockets) claim(address, owner string) error {
	if address == "" {
		return fmt.Errorf("%s has no address", owner)
	}
	want, err := parseSocket(address)
	if err != nil {
		return fmt.Errorf("%s cannot listen on %q: %w", owner, address, err)
	}
	if want.port == 0 { // the system picks a free one
		return nil
	}
	for _, other := range s[want.port] {
		if want.overlaps(other.socket) {
			return fmt.Errorf("%s cannot listen on %q: it overlaps %q of %s", owner, address, other.address, other.owner)
		}
	}
	s[want.port] = append(s[want.port], claim{want, address, owner})
	return nil
}

func parseSocket(address string) (socket, error) {
	version := 0
	if strings.HasPrefix(address, "tcp4/:") || strings.HasPrefix(address, "tcp6/:") {
		version, address = int(address[len("tcp")]-'0'), address[len("tcp4/"):]
	}
	host, portText, err := net.SplitHostPort(address)
	switch {
	case strings.Contains(address, "/"):
		return socket{}, errors.New("write host:port, with no scheme or path")
	case strings.Trim(address, "0123456789") == "":
		return socket{}, fmt.Errorf("write :%s for every interface, or 127.0.0.1:%s", address, address)
	case err != nil:
		return socket{}, errors.New(`write it like :8080, 127.0.0.1:8080 or "[::1]:8080"`)
	case host == "*":
		return socket{}, fmt.Errorf("write :%s for every interface", portText)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return socket{}, errors.New("the port must be a number from 0 to 65535")
	}
	if addr, notIP := netip.ParseAddr(host); notIP == nil {
		host = addr.Unmap().String()
		if addr.Unmap().IsUnspecified() {
			host = ""
		}
	} else if host != "" {
		host, err = endpoint.ParseHost(host)
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if addr, notIP := netip.ParseAddr(host); notIP == nil {
		version = 6
		if addr.Is4() {
			version = 4
		}
	}
	return socket{host, uint16(port), version}, err
}
