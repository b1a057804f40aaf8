package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numberedName is the form of the names that unnamed routes get.
var numberedName = regexp.MustCompile(`^route-\d+(#\d+)*$`)

func routeNumber(n int) string { return "route-" + strconv.Itoa(n) }

// Successor is WithDefaults for a configuration that replaces former, which has its defaults filled in.
// Counters, metrics and max_requests go by a route's name. So an unnamed route that was there before keeps
// its number wherever it now stands, and a new one gets a number that neither configuration uses.
func Successor(c, former *Config) *Config {
	full := WithDefaults(c)
	if len(former.Routes) == 0 {
		return full
	}
	taken := map[string]bool{}
	for i, r := range c.Routes {
		full.Routes[i].Name = r.Name
		taken[r.Name] = true
	}
	for _, identity := range []func(i int, r *Route) string{byMatch, byPlaceAndUpstream} {
		inheritNames(full.Routes, former.Routes, taken, identity)
	}
	for _, r := range former.Routes {
		taken[r.Name] = true
	}
	number := 0
	for i := range full.Routes {
		if full.Routes[i].Name != "" {
			continue
		}
		number = max(number, i) + 1
		for taken[routeNumber(number)] {
			number++
		}
		full.Routes[i].Name = routeNumber(number)
	}
	return full
}

// inheritNames gives each route without a name that of the first former one with its identity, unless
// that name is taken. An empty identity matches nothing.
func inheritNames(routes, former []Route, taken map[string]bool, identity func(i int, r *Route) string) {
	free := map[string][]string{}
	for i := range former {
		if name := former[i].Name; !taken[name] && numberedName.MatchString(name) {
			id := identity(i, &former[i])
			free[id] = append(free[id], name)
		}
	}
	delete(free, "")
	for i := range routes {
		if routes[i].Name != "" {
			continue
		}
		id := identity(i, &routes[i])
		if names := free[id]; len(names) > 0 {
			routes[i].Name, free[id] = names[0], names[1:]
			taken[names[0]] = true
		}
	}
}

func byMatch(_ int, r *Route) string {
	m := r.Match
	m.Host, m.Methods = strings.ToLower(m.Host), sortedMethods(m)
	return fmt.Sprintf("%q", m)
}

// byPlaceAndUpstream knows a route whose match was edited.
func byPlaceAndUpstream(i int, r *Route) string {
	var upstreams []string
	for _, share := range Shares(*r) {
		upstreams = append(upstreams, share.Upstream)
	}
	if len(upstreams) == 0 {
		return ""
	}
	slices.Sort(upstreams)
	return fmt.Sprintf("%d %q", i, upstreams)
}
