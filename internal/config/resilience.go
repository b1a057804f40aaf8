package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/wire/message"
)

const (
	maxWeight   = 10000
	maxAttempts = 10
)

// Health has each server checked, so that one which is down is known before a request meets it.
type Health struct {
	// Type is by default HTTP if there is a Path, gRPC for gRPC servers, and otherwise TCP.
	Type HealthType `key:"type"`
	Path string     `key:"path,short"`
	// Host is sent in place of the server's own name.
	Host string `key:"host"`
	// Statuses are those that pass; by default 200 to 399.
	Statuses []int `key:"statuses"`
	// Service is the name that a gRPC check asks about; by default the whole server.
	Service  string        `key:"service"`
	Interval time.Duration `key:"interval" default:"5s"`
	Timeout  time.Duration `key:"timeout" default:"2s"`
	// Fall failures in a row make a server unhealthy, and Rise passes healthy again.
	Fall int `key:"fall" default:"2"`
	Rise int `key:"rise" default:"2"`
}

// A HealthType is a way to check a server.
type HealthType string

// The types of check.
const (
	HealthHTTP HealthType = "http"
	HealthGRPC HealthType = "grpc"
	HealthTCP  HealthType = "tcp"
)

func (HealthType) choices() []string {
	return []string{string(HealthHTTP), string(HealthGRPC), string(HealthTCP)}
}

// Ejection leaves out a server whose requests fail, while at least half of the servers remain.
type Ejection struct {
	Off bool `key:"off"`
	// After is the number of failures in a row.
	After int `key:"after" default:"5"`
	// Duration doubles, up to eight times itself, while the server keeps failing.
	Duration time.Duration `key:"duration" default:"5s"`
	// Statuses count as failures, beside broken connections and timeouts; by default 502, 503 and 504.
	Statuses []int `key:"statuses"`
}

// Retry says when a request is sent again. By default that is an idempotent one whose connection broke.
type Retry struct {
	// Attempts is how often a request that may have been processed is sent in all.
	Attempts int `key:"attempts" default:"3"`
	// Statuses are replies after which an idempotent request is sent again.
	Statuses []int `key:"statuses"`
	// OnTimeout does the same when no reply begins in time.
	OnTimeout bool `key:"on_timeout"`
	// GRPCStatuses are names such as UNAVAILABLE, after which any call that got no message is sent again.
	GRPCStatuses []string `key:"grpc_statuses"`
	// BudgetPercent is the most retries for each hundred requests.
	BudgetPercent int `key:"budget_percent" default:"20"`
}

// A Share is one upstream's part of a route's requests.
type Share struct {
	Upstream string `key:"upstream"`
	// Weight counts against the sum of the weights. With 0 the upstream gets nothing.
	Weight int `key:"weight"`
}

// Shares returns where a route's requests go, whether it names one upstream or a split.
func Shares(r Route) []Share {
	if r.Upstream != "" {
		return []Share{{r.Upstream, 1}}
	}
	return r.Split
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

// checkTargets checks where route i sends its requests.
func (c *Config) checkTargets(r *report, i int, upstreams []string) {
	rt, at := c.Routes[i], place("routes").index(i)
	checkKnown := func(at place, name string) {
		switch _, known := c.Upstreams[name]; {
		case name == "":
			r.addf(at, "%s has no upstream", c.routeTitle(i))
		case !known && !r.isUnread("upstreams"):
			r.addf(at, "%s names upstream %q%s", c.routeTitle(i), name, cmp.Or(r.hint(name, upstreams), ", which is not defined"))
		}
	}
	if rt.Handler != nil {
		if len(Shares(rt)) > 0 {
			r.addf(at, "%s has both a handler and an upstream", c.routeTitle(i))
		}
		return
	}
	if len(rt.Split) == 0 {
		if !r.isUnread(at.key("split")) && !rt.answers() && !r.isUnread(at.key("redirect")) && !r.isUnread(at.key("respond")) {
			checkKnown(at.key("upstream"), rt.Upstream)
		}
		if rt.SplitBy != nil {
			r.addf(at.key("split_by"), "split_by has no effect without split")
		}
		return
	}
	if rt.SplitBy != nil {
		rt.SplitBy.checkSpreads(r, at, "split_by")
	}
	if rt.Upstream != "" {
		r.addf(at.key("split"), "a route takes upstream or split, not both")
	}
	total := 0
	for j, share := range rt.Split {
		item := at.key("split").index(j)
		checkKnown(item.key("upstream"), share.Upstream)
		if total += share.Weight; share.Weight > maxWeight {
			r.addf(item.key("weight"), "weight cannot be more than %d", maxWeight)
		} else if r.source != nil && !r.written(item.key("weight")) {
			r.addf(item.key("weight"), "each part of a split needs a weight; 0 sends it nothing")
		}
	}
	if total == 0 {
		r.addf(at.key("split"), "the weights of a split cannot all be 0")
	}
}
