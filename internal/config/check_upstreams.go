package config

import (
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/endpoint"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

const maxMinConnections = 1024

func (u Upstream) check(r *report, name string) {
	at := place("upstreams").key(name)
	if len(u.Servers) == 0 {
		r.addf(at.key("servers"), "upstream %q has no servers", name)
	}
	var endpoints []endpoint.Endpoint
	for i, server := range u.Servers {
		e, err := EndpointOf(server)
		if err != nil {
			r.addf(at.key("servers").index(i).key("url"), "server %d of upstream %q: %v", i+1, name, err)
			continue
		}
		endpoints = append(endpoints, e)
	}
	if len(endpoints) > 0 && len(endpoints) == len(u.Servers) {
		u.checkSchemes(r, at, endpoints)
	}
	hashed := u.HashBy != Key{} || r.written(at.key("hash_by"))
	otherRule := u.Balance == "" && !r.isUnread(at.key("balance")) || u.Balance == LeastRequests || u.Balance == RoundRobin
	if hashed && otherRule {
		r.addf(at.key("hash_by"), "hash_by has no effect without balance: hash")
	}
	u.HashBy.checkSpreads(r, at, "hash_by")
	if u.Connections.Min > maxMinConnections {
		r.addf(at.key("connections").key("min"), "min cannot be more than %d", maxMinConnections)
	}
	u.TLS.check(r, at.key("tls"))
	u.checkResilience(r, at)
}

// checkSchemes refuses the settings that the servers' schemes would silently overrule.
func (u Upstream) checkSchemes(r *report, at place, endpoints []endpoint.Endpoint) {
	var anyTLS, anyPlainHTTP, anyHTTP bool
	for _, e := range endpoints {
		anyTLS = anyTLS || e.TLS
		anyHTTP = anyHTTP || e.Protocol == endpoint.HTTP
		anyPlainHTTP = anyPlainHTTP || e.Protocol == endpoint.HTTP && !e.TLS
	}
	if !anyTLS && u.TLS != (UpstreamTLS{}) {
		r.addf(at.key("tls"), "tls is set, but no server uses it; start their URLs with https://, grpcs:// or frames://")
	}
	switch version := at.key("http_version"); {
	case u.HTTPVersion == HTTP2 && anyPlainHTTP:
		r.addf(version, "http_version 2 needs https:// servers; for HTTP/2 without TLS, write h2c://")
	case u.HTTPVersion == HTTP11 && !anyHTTP && r.written(version):
		r.addf(version, "http_version is 1.1, but %s:// servers always speak HTTP/2", endpoints[0].Scheme())
	}
}

func (u UpstreamTLS) check(r *report, at place) {
	_, err := ClientTLS(u)
	r.addError(at, err)
	if u.InsecureSkipVerify && u.CA != "" {
		r.addf(at.key("insecure_skip_verify"), "insecure_skip_verify would ignore ca; remove one of them")
	}
	if _, notIP := netip.ParseAddr(u.ServerName); notIP != nil && u.ServerName != "" {
		if name, err := endpoint.ParseHost(u.ServerName); err != nil {
			r.addf(at.key("server_name"), "server_name: %v", err)
		} else if !message.EqualFold([]byte(name), u.ServerName) {
			r.addf(at.key("server_name"), "server_name must be spelled as in a certificate: %s", name)
		}
	}
}
