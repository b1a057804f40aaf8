package config

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

const maxMinConnections = 1024

func (u Upstream) check(r *report, at yamlfile.Path, name string) {
	if len(u.Servers) == 0 && r.Source() != nil { // only a program can set them later
		r.Addf(at.Key("servers"), "upstream %q has no servers", name)
	}
	u.checkServers(r, at, name)
	hasHashBy := u.HashBy != Key{} || r.Written(at.Key("hash_by"))
	defaultRule := u.Balance == "" && !r.IsUnread(at.Key("balance"))
	if hasHashBy && (defaultRule || u.Balance == LeastRequests || u.Balance == RoundRobin) {
		r.Addf(at.Key("hash_by"), "hash_by has no effect without balance: hash")
	}
	u.HashBy.checkHashable(r, at, "hash_by")
	if u.Connections.Min > maxMinConnections {
		r.Addf(at.Key("connections").Key("min"), "min cannot be more than %d", maxMinConnections)
	}
	u.TLS.check(r, at.Key("tls"))
	u.checkResilience(r, at)
}

func (u Upstream) checkServers(r *report, at yamlfile.Path, name string) {
	var endpoints []endpoint.Endpoint
	for i, server := range u.Servers {
		if server.Weight > maxWeight {
			r.Addf(at.Key("servers").Index(i).Key("weight"), "weight cannot be more than %d", maxWeight)
		}
		e, err := EndpointOf(server)
		if err != nil {
			r.Addf(serverURLPath(name, i), "server %d of upstream %q: %v", i+1, name, err)
			continue
		}
		endpoints = append(endpoints, e)
	}
	if len(endpoints) > 0 && len(endpoints) == len(u.Servers) {
		u.checkSchemes(r, at, endpoints)
	}
}

func (u Upstream) warnOfRoles(r *report, at yamlfile.Path, name string) {
	if len(u.Servers) > 0 && !slices.ContainsFunc(u.Servers, func(s Server) bool { return !s.Drain }) {
		r.Addf(at.Key("servers"), "every server of upstream %q is drained, so its requests fail", name)
	}
}

// checkSchemes refuses the settings that the servers' schemes would silently overrule.
func (u Upstream) checkSchemes(r *report, at yamlfile.Path, endpoints []endpoint.Endpoint) {
	var anyTLS, anyPlainHTTP, anyHTTP bool
	for _, e := range endpoints {
		anyTLS = anyTLS || e.TLS
		anyHTTP = anyHTTP || e.Protocol == endpoint.HTTP
		anyPlainHTTP = anyPlainHTTP || e.Protocol == endpoint.HTTP && !e.TLS
	}
	if !anyTLS && u.TLS != (UpstreamTLS{}) {
		r.Addf(at.Key("tls"), "tls is set, but no server uses it; start their URLs with https://, grpcs:// or frames://")
	}
	version := at.Key("http_version")
	switch {
	case u.HTTPVersion == HTTP2 && anyPlainHTTP:
		r.Addf(version, "http_version 2 needs https:// servers; for HTTP/2 without TLS, write h2c://")
	case u.HTTPVersion == HTTP11 && !anyHTTP && r.Written(version):
		r.Addf(version, "http_version is 1.1, but %s:// servers always speak HTTP/2", endpoints[0].Scheme())
	}
}

func (u UpstreamTLS) check(r *report, at yamlfile.Path) {
	if u == (UpstreamTLS{}) {
		return
	}
	_, err := r.files.ClientTLS(u)
	r.addError(at, err)
	if u.InsecureSkipVerify && u.CA != "" {
		r.Addf(at.Key("insecure_skip_verify"), "insecure_skip_verify would ignore ca; remove one of them")
	}
	_, notIP := netip.ParseAddr(u.ServerName)
	if notIP != nil && u.ServerName != "" {
		if name, err := endpoint.ParseHost(u.ServerName); err != nil {
			r.Addf(at.Key("server_name"), "server_name: %v", err)
		} else if !message.EqualFold([]byte(name), u.ServerName) {
			r.Addf(at.Key("server_name"), "server_name must be spelled as in a certificate: %s", name)
		}
	}
}

func (u Upstream) checkResilience(r *report, at yamlfile.Path) {
	if u.Health != nil {
		u.Health.check(r, at.Key("health"))
	}
	checkStatuses(r, at.Key("ejection").Key("statuses"), u.Ejection.Statuses, 400)
	retry := at.Key("retry")
	checkStatuses(r, retry.Key("statuses"), u.Retry.Statuses, 400)
	if u.Retry.Attempts > maxAttempts {
		r.Addf(retry.Key("attempts"), "attempts cannot be more than %d", maxAttempts)
	}
	if u.Retry.BudgetPercent > 100*maxAttempts {
		r.Addf(retry.Key("budget_percent"), "budget_percent cannot be more than %d", 100*maxAttempts)
	}
	failures := message.GRPCCodeNames()[1:]
	for i, name := range u.Retry.GRPCStatuses {
		if !slices.Contains(failures, strings.ToUpper(name)) {
			r.Addf(retry.Key("grpc_statuses").Index(i), "%q is not the name of a gRPC failure, such as UNAVAILABLE%s",
				name, r.Hint(strings.ToUpper(name), failures))
		}
	}
}

func checkStatuses(r *report, list yamlfile.Path, statuses []int, lowest int) {
	for i, status := range statuses {
		if status < lowest || status > 599 {
			r.Addf(list.Index(i), "%d is not a status from %d to 599", status, lowest)
		}
	}
}

func (h *Health) check(r *report, at yamlfile.Path) {
	overHTTP := h.Type == HealthHTTP || h.Type == "" && h.Path != ""
	_, badURL := url.ParseRequestURI(h.Path)
	switch {
	case h.Path != "" && (!message.IsTarget([]byte(h.Path)) || badURL != nil):
		r.Addf(at.Key("path"), "path must start with / and hold no spaces; for a check without HTTP, write {type: tcp} or {type: grpc}")
	case !overHTTP && (h.Path != "" || len(h.Statuses) > 0):
		r.Addf(at, "path and statuses apply only to a check of type http")
	case h.Service != "" && (overHTTP || h.Type == HealthTCP):
		r.Addf(at.Key("service"), "service applies only to a check of type grpc")
	}
	if !message.IsAuthority([]byte(h.Host)) {
		r.Addf(at.Key("host"), "host %q is not a host name with an optional port", h.Host)
	}
	checkStatuses(r, at.Key("statuses"), h.Statuses, 200)
}
