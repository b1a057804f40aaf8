package config

import (
	"fmt"
	"sort"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// An origin says where a flattened route was written.
type origin struct {
	written  *Route
	group    int // its index in the flat list, or -1
	position int // among the routes of that group
	// inherited holds the keys that came from its group, and dropped those that were then cleared, if only in part.
	inherited, dropped keySet
}

// groupOf returns the index of the innermost group around route i, or -1.
func (c *Config) groupOf(i int) int {
	if c.origins == nil || i < 0 {
		return -1
	}
	return c.origins[i].group
}

// isWithin reports whether route i lies in a group, at any depth.
func (c *Config) isWithin(i, group int) bool {
	for i = c.groupOf(i); i >= 0; i = c.groupOf(i) {
		if i == group {
			return true
		}
	}
	return false
}

// writtenMatch is the Match of route i without the conditions of its groups.
func (c *Config) writtenMatch(i int) *Match {
	if c.origins == nil {
		return &c.Routes[i].Match
	}
	return &c.origins[i].written.Match
}

// writerOf returns the group from which route i has one of some keys, or else i.
func (c *Config) writerOf(i int, keys ...string) int {
	for _, name := range keys {
		k, known := findRouteKey(name)
		for known && c.origins != nil && c.origins[i].inherited.has(k) {
			i = c.origins[i].group
		}
	}
	return i
}

// writtenPath turns a path into the flat list into that of the value as it was written.
func (c *Config) writtenPath(at yamlfile.Path) yamlfile.Path {
	i, rest, ok := at.CutIndex(routesPath)
	if !ok {
		return at
	}
	key := firstKey(rest)
	if k, known := findRouteKey(key); known && c.origins[i].dropped.has(k) {
		return c.pathOfRoute(i).Key("inherited") + rest // no file has this, so nothing seems written and empty
	}
	return c.pathOfRoute(c.writerOf(i, key)) + rest
}

func (c *Config) pathOfRoute(i int) yamlfile.Path {
	switch {
	case c.origins == nil:
		return routesPath.Index(i)
	case c.groupOf(i) < 0:
		return routesPath.Index(c.origins[i].position)
	}
	return c.pathOfRoute(c.groupOf(i)).Key("routes").Index(c.origins[i].position)
}

func (c *Config) placeOfRoute(i int) yamlfile.Place {
	if c.Source == nil {
		return yamlfile.Place{}
	}
	return c.Source.Locate(c.pathOfRoute(i))
}

// routeNumber counts from 1 in the route's own file: 2.1 is the first route of the second.
func (c *Config) routeNumber(i int) string {
	position := i
	if c.origins != nil {
		position = c.origins[i].position
	}
	if group := c.groupOf(i); group >= 0 {
		return c.routeNumber(group) + "." + strconv.Itoa(position+1)
	}
	if file := c.placeOfRoute(i).File; c.Source != nil && file != c.Source.File {
		before := sort.Search(position, func(j int) bool { return c.Source.Locate(routesPath.Index(j)).File == file })
		position -= before
	}
	return strconv.Itoa(position + 1)
}

// routeTitle is what messages call a route.
func (c *Config) routeTitle(i int) string {
	if name := c.Routes[i].Name; name != "" {
		return fmt.Sprintf("route %q", name)
	}
	return "route " + c.routeNumber(i)
}

// routeAndLine also names the file, where there are several.
func (c *Config) routeAndLine(i int) string {
	place := c.placeOfRoute(i)
	switch {
	case place.Line == 0:
		return c.routeTitle(i)
	case len(c.Source.Includes) == 0:
		return fmt.Sprintf("%s (line %d)", c.routeTitle(i), place.Line)
	}
	return fmt.Sprintf("%s (%s:%d)", c.routeTitle(i), place.File, place.Line)
}

// otherFile says where route i is, if that is not in the file of route here.
func (c *Config) otherFile(i, here int) string {
	if place := c.placeOfRoute(i); place.File != c.placeOfRoute(here).File {
		return " " + describePlace(place)
	}
	return ""
}

func describePlace(place yamlfile.Place) string {
	if place.Line == 0 {
		return "in the program's Config"
	}
	return fmt.Sprintf("at %s:%d", place.File, place.Line)
}
