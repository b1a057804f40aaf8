package config

import (
	"cmp"
	"reflect"
	"strconv"
)

// WithDefaults returns a deep copy of c with every default filled in. In it each listener and route
// has a name of its own, and each route that names one upstream holds the timeouts that apply to it.
func WithDefaults(c *Config) *Config {
	full := *c
	fillDefaults(reflect.ValueOf(&full).Elem())
	for name, u := range full.Upstreams {
		u.Timeouts.defaultResponse = !BindsGRPC(c.Upstreams[name].Timeouts)
		full.Upstreams[name] = u
	}

	names := make([]*string, len(full.Listen))
	for i := range full.Listen {
		names[i] = &full.Listen[i].Name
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

// fillDefaults replaces each pointer, list and map below v with a copy before it writes there.
func fillDefaults(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		clone := reflect.New(v.Type().Elem())
		clone.Elem().Set(v.Elem())
		fillDefaults(clone.Elem())
		v.Set(clone)
	case v.Kind() == reflect.Slice && !v.IsNil():
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			fillDefaults(v.Index(i))
		}
	case v.Kind() == reflect.Map && !v.IsNil():
		clone := reflect.MakeMapWithSize(v.Type(), v.Len())
		item := reflect.New(v.Type().Elem()).Elem()
		for key, value := range v.Seq2() {
			item.Set(value)
			fillDefaults(item)
			clone.SetMapIndex(key, item)
		}
		v.Set(clone)
	}
	for _, f := range fieldsOf(v.Type()) {
		value := v.Field(f.index)
		if f.byDefault.IsValid() && value.IsZero() {
			value.Set(f.byDefault)
		}
		fillDefaults(value)
	}
}
