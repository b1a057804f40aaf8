package config

import (
	"net/netip"
	"net/url"
)

func (c *Config) warnOfWeakGuards(r *report) {
	for i, l := range c.Listen {
		for j, prefix := range l.ProxyProtocol {
			if prefix.Bits() == 0 {
				r.Addf(listenPath.Index(i).Key("proxy_protocol").Index(j), "%s trusts every client, so any can forge its address", prefix)
			}
		}
	}
	for i, rt := range c.Routes {
		if rt.Auth == nil || rt.Auth.JWT == nil {
			continue
		}
		u, err := url.Parse(rt.Auth.JWT.JWKSURL)
		if err == nil && u.Scheme == "http" && u.Hostname() != "localhost" {
			if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() {
				r.Addf(routesPath.Index(i).Key("auth").Key("jwt").Key("jwks_url"),
					"jwks_url has no TLS, so whoever can alter the traffic can forge tokens")
			}
		}
	}
}

// warnOfMixedAuthorities finds each route that takes a name on the word of more than one ca file.
func (c *Config) warnOfMixedAuthorities(r *report) {
	files := map[string]bool{}
	for _, l := range c.Listen {
		if l.ClientCerts != nil && !Relays(l) {
			files[l.ClientCerts.CA] = true
		}
	}
	for i, rt := range c.Routes {
		if len(files) > 1 && rt.Auth != nil && rt.Auth.ClientCert != nil && rt.Match.Listener == "" {
			r.Addf(routesPath.Index(i).Key("auth").Key("client_cert"),
				"listeners trust different authorities, and %s takes a certificate from any of them; give it a match.listener", c.routeTitle(i))
		}
	}
}
