package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func routeNumber(n int) string { return "route-" + strconv.Itoa(n) }

// isNumbered reports whether a name has the form that unnamed routes get: route-3, or route-3#3.
func isNumbered(name string) bool {
	numbers, found := strings.CutPrefix(name, "route-")
	if !found {
		return false
	}
	for number := range strings.SplitSeq(numbers, "#") {
		if number == "" || strings.ContainsFunc(number, func(r rune) bool { return r < '0' || r > '9' }) {
			return false
		}
	}
	return true
}

// Successor is WithDefaults for a configuration that replaces former, which has its defaults filled in.
// Counters, metrics and max_requests go by a route's name. So an unnamed route that was there before keeps
// its number wherever it now stands, and a new one gets a number that neither configuration uses.
func Successor(c, former *Config) *Config {
	if len(former.Routes) == 0 {
		return WithDefaults(c)
	}
	full := fillAllButRouteNames(c)
	n := newRouteNamer(full.Routes, former.Routes)
	n.inheritInOrder()
	n.inheritBy(matchIdentity)
	n.inheritBy(positionIdentity)
	n.numberTheRest()
	return full
}

// A routeNamer names the routes of a new configuration after those of the former one.
type routeNamer struct {
	routes, former []Route
	// given holds the names of the numbered form that the new configuration spells out.
	given map[string]bool
	// unnamed indexes the routes that still need a name, and free the former ones whose number is still to be had.
	unnamed, free []int
}

func newRouteNamer(routes, former []Route) *routeNamer {
	n := &routeNamer{routes: routes, former: former, given: map[string]bool{}}
	for i := range routes {
		name := routes[i].Name
		if name == "" {
			n.unnamed = append(n.unnamed, i)
		} else if isNumbered(name) {
			n.given[name] = true
		}
	}
	for i := range former {
		name := former[i].Name
		if isNumbered(name) && !n.given[name] {
			n.free = append(n.free, i)
		}
	}
	return n
}

// inheritInOrder pairs the routes before the first change and after the last, which in a usual reload are
// nearly all, without looking them up.
func (n *routeNamer) inheritInOrder() {
	for len(n.unnamed) > 0 && len(n.free) > 0 && n.inheritIfSameMatch(n.unnamed[0], n.free[0]) {
		n.unnamed = n.unnamed[1:]
		n.free = n.free[1:]
	}
	for len(n.unnamed) > 0 && len(n.free) > 0 {
		last, lastFree := len(n.unnamed)-1, len(n.free)-1
		if !n.inheritIfSameMatch(n.unnamed[last], n.free[lastFree]) {
			return
		}
		n.unnamed = n.unnamed[:last]
		n.free = n.free[:lastFree]
	}
}

func (n *routeNamer) inheritIfSameMatch(route, former int) bool {
	if !sameMatch(&n.routes[route].Match, &n.former[former].Match) {
		return false
	}
	n.routes[route].Name = n.former[former].Name
	return true
}

// inheritBy gives each unnamed route the name of the first free one with its identity. An empty identity
// matches nothing.
func (n *routeNamer) inheritBy(identity func(i int, r *Route) string) {
	if len(n.unnamed) == 0 {
		return
	}
	candidates := map[string][]int{}
	for _, i := range n.free {
		if id := identity(i, &n.former[i]); id != "" {
			candidates[id] = append(candidates[id], i)
		}
	}
	inherited := map[int]bool{}
	for _, i := range n.unnamed {
		id := identity(i, &n.routes[i])
		if found := candidates[id]; len(found) > 0 {
			n.routes[i].Name = n.former[found[0]].Name
			inherited[found[0]] = true
			candidates[id] = found[1:]
		}
	}
	n.unnamed = slices.DeleteFunc(n.unnamed, func(i int) bool { return n.routes[i].Name != "" })
	n.free = slices.DeleteFunc(n.free, func(i int) bool { return inherited[i] })
}

// numberTheRest gives out numbers that neither configuration uses.
func (n *routeNamer) numberTheRest() {
	if len(n.unnamed) == 0 {
		return
	}
	// The search starts at most at the number of routes, and each route, new or former, moves it on by one.
	used := make([]bool, 2*len(n.routes)+len(n.former)+1)
	markUsed := func(name string) {
		digits, numbered := strings.CutPrefix(name, "route-")
		if !numbered || strings.HasPrefix(digits, "0") {
			return
		}
		number, err := strconv.ParseUint(digits, 10, 32)
		if err == nil && number < uint64(len(used)) {
			used[number] = true
		}
	}
	for i := range n.former {
		markUsed(n.former[i].Name)
	}
	for name := range n.given {
		markUsed(name)
	}
	number := 0
	for _, i := range n.unnamed {
		number = max(number, i) + 1
		for used[number] {
			number++
		}
		n.routes[i].Name = routeNumber(number)
	}
}

func matchIdentity(_ int, r *Route) string {
	m := r.Match
	m.Host = strings.ToLower(m.Host)
	m.Methods = sortedMethods(m)
	return fmt.Sprintf("%q", m)
}

// positionIdentity knows a route whose match was edited, by its place in the list and its upstreams.
func positionIdentity(i int, r *Route) string {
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
