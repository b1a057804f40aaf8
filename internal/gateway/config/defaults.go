package config

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// WithDefaults returns a deep copy of c with every default filled in and its groups flattened. In it each listener and route
// has a name of its own, and each route that names one upstream holds the timeouts that apply to it.
func WithDefaults(c *Config) *Config {
	full := fillAllButRouteNames(c)
	names := make([]string, len(full.Routes))
	for i := range full.Routes {
		names[i] = full.Routes[i].Name
	}
	fillNames(names, func(i int) string { return routeNumber(i + 1) })
	for i, name := range names {
		full.Routes[i].Name = name
	}
	return full
}

// HandOver says that nothing else holds c's list of routes, and that c is of no use after WithDefaults or
// Successor. They then fill the list in place, which spares a large reload a copy of every route. Called before
// Validate, it also spares flattening the groups a second time.
func HandOver(c *Config) { c.handedOver = true }

func fillAllButRouteNames(c *Config) *Config {
	full := *c
	full.Routes = nil // filled below
	full.handedOver = false
	full.flattened = nil
	fillConfig(&full)
	for name, u := range full.Upstreams {
		u.Timeouts.defaultResponse = !BindsGRPC(c.Upstreams[name].Timeouts)
		full.Upstreams[name] = u
	}
	for i, name := range c.listenerNames() {
		full.Listen[i].Name = name
	}
	switch {
	case c.flattened != nil:
		full.Routes = c.flattened
	case c.hasGroups():
		full.Routes = c.flatten(newReport(nil), yamlfile.Untracked).Routes
	case c.handedOver:
		full.Routes = c.Routes
	default:
		full.Routes = slices.Clone(c.Routes)
	}
	for i := range full.Routes {
		r := &full.Routes[i]
		given := r.Timeouts
		fillRoute(r)
		r.Timeouts.defaultResponse = !BindsGRPC(given)
		if r.Upstream != "" || len(r.Split) > 0 {
			r.Timeouts = given.or(full.Upstreams[r.Upstream].Timeouts)
		}
	}
	c.fillRelays(&full)
	return &full
}

// RouteTimeouts are those that apply when a route sends a request to an upstream.
func RouteTimeouts(r Route, u Upstream) Timeouts { return r.Timeouts.or(u.Timeouts) }

// or fills each timeout that t does not set from other.
func (t Timeouts) or(other Timeouts) Timeouts {
	return Timeouts{
		Connect:    cmp.Or(t.Connect, other.Connect),
		Response:   cmp.Or(t.Response, other.Response),
		StreamIdle: cmp.Or(t.StreamIdle, other.StreamIdle),

		defaultResponse: !BindsGRPC(t) && !BindsGRPC(other),
	}
}

// BindsGRPC reports whether t.Response applies to gRPC calls too, as it does where somebody set it.
func BindsGRPC(t Timeouts) bool { return t.Response != 0 && !t.defaultResponse }

// fillNames keeps names distinct, since they become the labels of metrics.
func fillNames(names []string, byDefault func(i int) string) {
	taken := make(map[string]bool, len(names))
	for _, name := range names {
		taken[name] = true
	}
	for i := range names {
		if names[i] != "" {
			continue
		}
		name := byDefault(i)
		for taken[name] {
			name += "#" + strconv.Itoa(i+1)
		}
		names[i] = name
		taken[name] = true
	}
}
