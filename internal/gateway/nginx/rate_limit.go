package nginx

import (
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

func zoneName(d *conf.Directive) string {
	name, _, _ := strings.Cut(option(d, "zone"), ":")
	return name
}

// limitRate carries over limit_req.
func (r *request) limitRate(limited *route) {
	if r.scope.isOn("limit_req_dry_run", false) {
		return
	}
	for _, d := range r.scope.all("limit_req") {
		zone := r.rateZones[zoneName(d)]
		if zone == nil {
			r.lose(d, "no limit_req_zone defines the zone %q; import the whole nginx.conf", zoneName(d))
			continue
		}
		countText, unit, _ := strings.Cut(option(zone, "rate"), "r/")
		count, _ := parseCount(countText)
		burst, _ := parseCount(option(d, "burst"))
		by, isKey := requestKey(zone.Args[0])
		switch {
		case count == 0 || count > 1e9 || burst > 1e6 || unit != "s" && unit != "m":
			r.lose(zone, "the rate must read like 10r/s or 30r/m")
			continue
		case !isKey:
			r.lose(d, "rate_limit cannot count by %s", zone.Args[0])
			continue
		case burst > 0 && !slices.Contains(d.Args, "nodelay"):
			r.lose(d, "a burst is served at once, and not delayed")
		}
		if status := r.scope.value("limit_req_status", "503"); status != "429" {
			r.notes = appendNew(r.notes, "A request over a rate limit gets 429, where nginx gave "+status+".")
		}
		if by == "client_ip" {
			by = ""
		}
		// nginx's burst is on top of the first request.
		limited.Guards.RateLimit = append(limited.Guards.RateLimit, rateLimit{Rate: countText + "/" + unit, Burst: burst + 1, By: by})
		limited.limitedBy = append(limited.limitedBy, d)
	}
}

// requestKey spells one of nginx's variables as a key of rate_limit.by or hash_by.
func requestKey(text string) (key string, ok bool) {
	if reference.FindString(text) != text || text == "" {
		return "route", !strings.Contains(text, "$") && text != ""
	}
	kind, name, _ := strings.Cut(strings.Trim(text, "${}"), "_")
	switch whole := variableName(text); {
	case whole == "binary_remote_addr" || whole == "remote_addr":
		return "client_ip", true
	case whole == "server_name":
		return "route", true
	case whole == "uri":
		return "path", true
	case name == "":
	case kind == "http":
		return "header:" + headerName(name), true
	case kind == "cookie":
		return "cookie:" + name, true
	case kind == "arg":
		return "query:" + name, true
	}
	return "", false
}

// shareRateLimits groups the routes that count in one zone, since each route otherwise has buckets of its own. It
// reports the zones that stay divided.
func (t *translator) shareRateLimits(groups []siteGroup) {
	users := map[string][]*conf.Directive{}
	var count func(routes []route)
	count = func(routes []route) {
		for _, r := range routes {
			for _, d := range r.limitedBy {
				users[zoneName(d)] = append(users[zoneName(d)], d)
			}
			count(r.children)
		}
	}
	for i := range groups {
		groups[i].routes = groupByRateLimit(groups[i].routes)
		for range max(len(groups[i].listeners), 1) {
			count(groups[i].routes)
		}
	}
	for zone, directives := range users {
		for _, d := range directives {
			if len(directives) > 1 {
				t.lose(d, "%d routes share the zone %s, but now each counts by itself", len(directives), zone)
			}
		}
	}
}

// groupByRateLimit moves the routes with the same limits into a group, where that keeps the regexes in order.
func groupByRateLimit(routes []route) []route {
	isRegex := func(r route) bool { return r.Match.PathRegex != "" || r.children != nil }
	for _, model := range slices.Clone(routes) {
		isMember := func(r route) bool {
			sameZone := func(a, b *conf.Directive) bool { return zoneName(a) == zoneName(b) }
			return r.children == nil && slices.Equal(r.Guards.RateLimit, model.Guards.RateLimit) && slices.EqualFunc(r.limitedBy, model.limitedBy, sameZone)
		}
		if model.limitedBy == nil {
			continue
		}
		var before, members, after []route
		inOrder := true
		for _, r := range routes {
			switch {
			case isMember(r):
				inOrder = inOrder && (!isRegex(r) || after == nil)
				r.Guards.RateLimit, r.limitedBy = nil, nil
				members = append(members, r)
			case isRegex(r) && slices.ContainsFunc(members, isRegex):
				after = append(after, r)
			default:
				before = append(before, r)
			}
		}
		if inOrder && len(members) > 1 {
			shared := route{children: members, limitedBy: model.limitedBy, title: "these share limit_req zone=" + zoneName(model.limitedBy[0])}
			shared.Guards.RateLimit = model.Guards.RateLimit
			routes = slices.Concat(before, []route{shared}, after)
		}
	}
	return routes
}
