package config

import (
	"fmt"
	"iter"
	"slices"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Checks, warnings and the running gateway see no groups, but a flat list of routes. Each holds its groups'
// conditions and what it inherits. A group follows its children, as the route for requests that meet none.
// Guards stay where they were written, and a request passes those of all its route's Layers.

// maxHostRoutes bounds the index, which holds each route once for each of its hosts.
const maxHostRoutes = 1_000_000

// A lineage is what a flattened route knows of its groups. It is zero for a route outside any.
type lineage struct {
	group *Route // the innermost, in the same flat list
	// path and regex are the route's own, as written. Its Match has them merged with those of the groups.
	path, regex string
	// replacedPrefix is what strip_prefix and a new prefix act on: the path_prefix where they were written.
	replacedPrefix string
	isGroup        bool
	notFound       bool // a group with nothing to answer its own requests
}

func samelineage(a, b *lineage) bool {
	ownA, ownB := *a, *b
	ownA.group, ownB.group = nil, nil
	return ownA == ownB && samePointer(a.group, b.group, sameLayer)
}

// sameLayer compares what a group gives its routes besides the keys that they hold themselves.
func sameLayer(a, b *Route) bool {
	sameLimits := a.MaxRequests == b.MaxRequests && slices.Equal(a.RateLimit, b.RateLimit)
	sameParams := a.Match.path() == b.Match.path() && a.Match.PathRegex == b.Match.PathRegex
	return a.Name == b.Name && sameLimits && sameParams && sameSharedGuards(a, b) && samelineage(&a.lineage, &b.lineage)
}

// Layers yields the groups of a flattened route, the outermost first, and then the route. Each has its own
// guards and max_requests, so whoever asks whether a route has one must ask them all.
func Layers(r *Route) iter.Seq[*Route] {
	return func(yield func(*Route) bool) {
		depth := 0
		for group := r.lineage.group; group != nil; group = group.lineage.group {
			depth++
		}
		for ; depth >= 0; depth-- {
			layer := r
			for range depth {
				layer = layer.lineage.group
			}
			if !yield(layer) {
				return
			}
		}
	}
}

func (r *Route) anyLayer(has func(layer *Route) bool) bool {
	for ; r != nil; r = r.lineage.group {
		if has(r) {
			return true
		}
	}
	return false
}

// MaxBody is the least max_body among a route's Layers, or zero if none has one.
func MaxBody(r *Route) (least units.Size) {
	for layer := range Layers(r) {
		if least == 0 || layer.MaxBody > 0 && layer.MaxBody < least {
			least = layer.MaxBody
		}
	}
	return least
}

// NotFound reports whether a flattened route is a group that answers 404 to the requests that meet no child.
func NotFound(r *Route) bool { return r.lineage.notFound }

// Identity tells a route with its defaults filled in from all others that can match, and stays the same over
// reloads that add or remove those. Several groups may have one match, so theirs goes by name.
func Identity(r *Route) string {
	switch {
	case r.lineage.isGroup:
		return fmt.Sprintf("group %q", r.Name)
	case r.lineage.group != nil:
		return fmt.Sprintf("%q in %q", r.Match, r.lineage.group.Name)
	}
	return fmt.Sprintf("%q", r.Match)
}

// ParamNames lists what {{param x}} may name on a flattened route.
func ParamNames(r *Route) []string { return route.ParamNames(r.paramSources()) }

func (r *Route) paramSources() (sources []route.ParamSource) {
	for layer := range Layers(r) {
		path, regex := layer.lineage.path, layer.lineage.regex
		if layer.lineage.group == nil {
			path, regex = layer.Match.path().Text, layer.Match.PathRegex
		}
		if len(route.SegmentNames(path)) > 0 {
			sources = append(sources, route.ParamSource{Path: path})
		}
		if regex == "" {
			continue
		}
		if compiled, err := route.ParseRegex(regex); err == nil {
			sources = append(sources, route.ParamSource{Regex: compiled})
		}
	}
	return sources
}

// replacedPrefix is empty if the route has no path_prefix for strip_prefix or a new prefix to act on.
func (r *Route) replacedPrefix() string {
	if r.lineage.group == nil {
		return r.Match.PathPrefix
	}
	return r.lineage.replacedPrefix
}

// hasPrefixToReplace also holds for a route without a path, which has the prefix /.
func (r *Route) hasPrefixToReplace() bool {
	m := &r.Match
	return r.replacedPrefix() != "" || m.Path == "" && m.PathRegex == "" && m.GRPCService == ""
}

func (c *Config) hasGroups() bool {
	for i := range c.Routes {
		if c.Routes[i].Routes != nil {
			return true
		}
	}
	return false
}

// checkGroups checks how the routes fit their groups, and returns c flattened for the other checks.
func (c *Config) checkGroups(r *report, list yamlfile.Path) *Config {
	if !c.hasGroups() {
		return c
	}
	flat := c.flatten(r, list)
	if c.handedOver {
		c.flattened = flat.Routes
	}
	r.Relocate(flat.writtenPath)
	return flat
}

func (c *Config) checkHostCount(r *report) {
	size := 0
	for i := range c.Routes {
		size += len(c.Routes[i].Match.Hosts)
	}
	if size > maxHostRoutes {
		r.Addf(routesPath, "counted once for each of their hosts, the routes are more than %d; use wildcard hosts", maxHostRoutes)
	}
}

// flatFor returns a valid Config flattened, and has r report at the places that were written.
func (c *Config) flatFor(r *report) *Config {
	if !c.hasGroups() {
		return c
	}
	flat := c.flatten(newReport(nil), yamlfile.Untracked)
	r.Relocate(flat.writtenPath)
	return flat
}

// flatten returns a copy of c with a flat list of routes, which shares its lists and maps.
func (c *Config) flatten(r *report, list yamlfile.Path) *Config {
	flat := *c
	size := countRoutes(c.Routes)
	flat.Routes = make([]Route, size)
	flat.origins = make([]origin, size)
	flat.place(r, c.Routes, list, 0, -1)
	return &flat
}

func countRoutes(routes []Route) int {
	n := len(routes)
	for i := range routes {
		n += countRoutes(routes[i].Routes)
	}
	return n
}

// place puts the routes of a group, or for -1 those of the top level, into the flat list from index next on.
func (c *Config) place(r *report, routes []Route, list yamlfile.Path, next, group int) {
	var offered []routeKey
	if group >= 0 {
		offered = c.Routes[group].inheritable()
	}
	for position := range routes {
		written := &routes[position]
		at := list.Index(position)
		i := next + countRoutes(written.Routes)
		rt := &c.Routes[i]
		*rt = *written
		rt.Routes, rt.Off = nil, nil
		c.origins[i] = origin{written: written, group: group, position: position}
		if group >= 0 {
			checkOff(r, at, written, &c.Routes[group])
			rt.joinGroup(r, at, &c.Routes[group])
			c.origins[i].inherited = rt.inherit(offered, written)
		}
		if written.Routes != nil {
			refuseEmpty(r, at, "routes", len(written.Routes), "remove it, or list the routes of the group")
			rt.lineage.isGroup = len(written.Routes) > 0
			c.place(r, written.Routes, at.Key("routes"), next, i)
		}
		c.origins[i].dropped = rt.dropUnused(c.origins[i].inherited)
		next = i + 1
	}
}

// warnOfGroups finds what a route asks for and its groups overrule.
func (c *Config) warnOfGroups(r *report) {
	for i := range c.Routes {
		rt := &c.Routes[i]
		if least := MaxBody(rt); rt.MaxBody > least {
			r.Addf(routesPath.Index(i).Key("max_body"), "max_body has no effect: guards add up, and a group of this route allows only %v", least)
		}
		if rt.lineage.regex == "" {
			continue
		}
		re, err := route.ParseRegex(rt.lineage.regex)
		if err == nil && re.Excludes(rt.Match.PathPrefix) {
			r.Addf(routesPath.Index(i).Key("match").Key("path_regex"),
				"the route can never match: its path_regex lies outside the prefix of its group, %s; a regex sees the whole path", rt.Match.PathPrefix)
		}
	}
}
