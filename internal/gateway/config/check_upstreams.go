package config

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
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
	_, err := r.files.ClientTLS(u)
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

func (u Upstream) checkResilience(r *report, at place) {
	for i, server := range u.Servers {
		if server.Weight > maxWeight {
			r.addf(at.key("servers").index(i).key("weight"), "weight cannot be more than %d", maxWeight)
		}
	}
	if u.Health != nil {
		u.Health.checkAt(r, at.key("health"))
	}
	checkStatuses(r, at.key("ejection").key("statuses"), u.Ejection.Statuses, 400)
	retry := at.key("retry")
	checkStatuses(r, retry.key("statuses"), u.Retry.Statuses, 400)
	if u.Retry.Attempts > maxAttempts {
		r.addf(retry.key("attempts"), "attempts cannot be more than %d", maxAttempts)
	}
	if u.Retry.BudgetPercent > 100*maxAttempts {
		r.addf(retry.key("budget_percent"), "budget_percent cannot be more than %d", 100*maxAttempts)
	}
	failures := message.GRPCCodeNames()[1:]
	for i, name := range u.Retry.GRPCStatuses {
		if !slices.Contains(failures, strings.ToUpper(name)) {
			r.addf(retry.key("grpc_statuses").index(i), "%q is not the name of a gRPC failure, such as UNAVAILABLE%s",
				name, r.hint(strings.ToUpper(name), failures))
		}
	}
}

func checkStatuses(r *report, list place, statuses []int, lowest int) {
	for i, status := range statuses {
		if status < lowest || status > 599 {
			r.addf(list.index(i), "%d is not a status from %d to 599", status, lowest)
		}
	}
}

func (h *Health) checkAt(r *report, at place) {
	overHTTP := h.Type == HealthHTTP || h.Type == "" && h.Path != ""
	_, badURL := url.ParseRequestURI(h.Path)
	switch {
	case h.Path != "" && (!message.IsTarget([]byte(h.Path)) || badURL != nil):
		r.addf(at.key("path"), "path %q must start with / and hold no spaces; for a check without HTTP, write {type: tcp} or {type: grpc}", h.Path)
	case !overHTTP && (h.Path != "" || len(h.Statuses) > 0):
		r.addf(at, "path and statuses apply only to a check of type http")
	case h.Service != "" && (overHTTP || h.Type == HealthTCP):
		r.addf(at.key("service"), "service applies only to a check of type grpc")
	}
	if !message.IsAuthority([]byte(h.Host)) {
		r.addf(at.key("host"), "host %q is not a host name with an optional port", h.Host)
	}
	checkStatuses(r, at.key("statuses"), h.Statuses, 200)
}
