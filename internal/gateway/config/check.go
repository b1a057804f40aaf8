package config

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/fullbore-go/fullbore/internal/input/units"
)

// Validate makes the checks of Load on a Config built in Go, and reads the files that it names.
// The error has a line for each problem, led by the path of its key.
func (c *Config) Validate() error {
	var r report
	c.check(&r)
	return r.err()
}

// ValidatePorts is Validate for the listeners and the admin port alone, for a server that forwards nothing.
func ValidatePorts(c *Config) error {
	var r report
	c.checkListeners(&r)
	return r.err()
}

// minMemory is about three times what an idle gateway takes.
const minMemory units.Size = 64 << 20

func (c *Config) check(r *report) {
	if r.isUnread("") {
		return
	}
	checkValues(r, reflect.ValueOf(c).Elem(), "", "")
	if c.MaxMemory > 0 && c.MaxMemory < minMemory {
		r.addf("max_memory", "%v leaves no room for traffic; give at least %v", c.MaxMemory, minMemory)
	}
	c.checkListeners(r)
	for _, name := range c.upstreamNames() {
		checkName(r, place("upstreams").key(name), name)
		c.Upstreams[name].check(r, name)
		c.checkAdminIsNoServer(r, name)
	}
	c.checkRoutes(r)
	c.checkRelays(r)
	c.checkRelayLoops(r)
}

func (c *Config) upstreamNames() []string { return slices.Sorted(maps.Keys(c.Upstreams)) }

// checkValues makes the checks that follow from a value's type, wherever it stands.
func checkValues(r *report, v reflect.Value, at place, key string) {
	fields := fieldsOf(v.Type())
	switch {
	case v.IsZero() && v.Type() != reflect.TypeFor[netip.Prefix]():
	case v.Kind() == reflect.Pointer:
		checkValues(r, v.Elem(), at, key)
	case len(fields) > 0:
		for _, f := range fields {
			if value := v.Field(f.index); !value.IsZero() {
				checkValues(r, value, at.key(f.key), f.key)
			}
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			checkValues(r, v.Index(i), at.index(i), key)
		}
	case v.Kind() == reflect.Map:
		names := v.MapKeys()
		slices.SortFunc(names, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, name := range names {
			checkValues(r, v.MapIndex(name), at.key(name.String()), key)
		}
	case v.CanInt() && v.Int() < 0:
		r.addf(at, "%s cannot be negative", key)
	default:
		checkValue(r, v, at, key)
	}
}

func checkValue(r *report, v reflect.Value, at place, key string) {
	switch value := v.Interface().(type) {
	case choice:
		if !slices.Contains(value.choices(), v.String()) {
			r.addf(at, "unknown %s %q%s", key, v.String(), r.hint(v.String(), value.choices()))
		}
	case interface{ check() error }:
		if err := value.check(); err != nil {
			r.addf(at, "%s: %v", key, err)
		}
	case netip.Prefix:
		if !value.IsValid() {
			r.addf(at, "%s holds a range that is not valid", key)
		}
	}
}

// checkName guards the names that appear in metrics, logs and headers.
func checkName(r *report, at place, name string) {
	if name == "" || len(name) > maxKeySize || strings.ContainsFunc(name, func(c rune) bool {
		return !unicode.IsPrint(c) || c == unicode.ReplacementChar
	}) {
		r.addf(at, "a name must be 1 to %d bytes of printable text", maxKeySize)
	}
}

// checkNames checks the optional name of each item in a list.
func checkNames[Item any](r *report, list place, what string, items []Item, nameOf func(Item) string) {
	first := map[string]int{}
	for i, item := range items {
		name, at := nameOf(item), list.index(i).key("name")
		if name == "" {
			continue
		}
		checkName(r, at, name)
		if other, taken := first[name]; taken {
			r.addf(at, "%s %d has the name %q, as does %s %d", what, i+1, name, what, other+1)
		} else {
			first[name] = i
		}
	}
}

// routeTitle is what messages call a route.
func (c *Config) routeTitle(i int) string {
	if name := c.Routes[i].Name; name != "" {
		return fmt.Sprintf("route %q", name)
	}
	return fmt.Sprintf("route %d", i+1)
}
