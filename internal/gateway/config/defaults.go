package config

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// WithDefaults returns a deep copy of c with every default filled in. In it each listener and route
// has a name of its own, and each route that names one upstream holds the timeouts that apply to it.
func WithDefaults(c *Config) *Config {
	full := *c
	yamlfile.FillDefaults(&full)
	for name, u := range full.Upstreams {
		u.Timeouts.defaultResponse = !BindsGRPC(c.Upstreams[name].Timeouts)
		full.Upstreams[name] = u
	}

	names := make([]*string, len(full.Listen))
	for i := range full.Listen {
		names[i] = &full.Listen[i].Name
		full.Listen[i].Certificates = slices.Clone(c.Listen[i].Certificates)
	}
	fillNames(names, func(i int) string { return full.Listen[i].Address })

	names = make([]*string, len(full.Routes))
	for i, r := range c.Routes {
		names[i] = &full.Routes[i].Name
		full.Routes[i].Timeouts.defaultResponse = !BindsGRPC(r.Timeouts)
		if r.Upstream != "" || len(r.Split) > 0 {
			full.Routes[i].Timeouts = RouteTimeouts(r, full.Upstreams[r.Upstream])
		}
	}
	fillNames(names, func(i int) string { return "route-" + strconv.Itoa(i+1) })
	c.fillRelays(&full)
	return &full
}

// RouteTimeouts are those that apply when a route sends a request to an upstream.
func RouteTimeouts(r Route, u Upstream) Timeouts {
	t, other := r.Timeouts, u.Timeouts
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
func fillNames(names []*string, byDefault func(i int) string) {
	taken := make(map[string]bool, len(names))
	for _, name := range names {
		taken[*name] = true
	}
	for i, name := range names {
		if *name != "" {
			continue
		}
		for *name = byDefault(i); taken[*name]; {
			*name += "#" + strconv.Itoa(i+1)
		}
		taken[*name] = true
	}
}
