package config

import (
	"cmp"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// An inheritRule says which routes of a group get one of its keys. It is the field's tag "inherit".
type inheritRule string

const (
	// unlessAnswered is for a key without the tag. It goes to routes that do not answer by themselves.
	unlessAnswered inheritRule = ""
	always         inheritRule = "always"
	withUpstream   inheritRule = "upstream"
	never          inheritRule = "never"
	addsUp         inheritRule = "guard" // it stays with the group: see Layers
)

// A routeKey is a field of Route, by its key.
type routeKey struct {
	name  string
	index int
	rule  inheritRule
}

func (k routeKey) in(r *Route) reflect.Value { return reflect.ValueOf(r).Elem().Field(k.index) }

// A keySet has a bit for each field of Route.
type keySet uint64

func (s keySet) has(k routeKey) bool { return s&k.set() != 0 }

func (k routeKey) set() keySet { return 1 << k.index }

var routeKeys = sync.OnceValue(func() (keys []routeKey) {
	t := reflect.TypeFor[Route]()
	for _, f := range yamlfile.FieldsOf(t) {
		keys = append(keys, routeKey{f.Key, f.Index, inheritRule(t.Field(f.Index).Tag.Get("inherit"))})
	}
	handler, _ := t.FieldByName("Handler")
	return append(keys, routeKey{name: "handler", index: handler.Index[0]})
})

func findRouteKey(name string) (routeKey, bool) {
	i := slices.IndexFunc(routeKeys(), func(k routeKey) bool { return k.name == name })
	if i < 0 {
		return routeKey{}, false
	}
	return routeKeys()[i], true
}

// keyClasses holds the sets of keys that inheritance treats apart. A reload asks for them for each route.
type keyClasses struct {
	// targets say what answers a request. A route's own takes the place of all that it could inherit, except
	// that files goes together with those that forward.
	targets           []routeKey
	files, forwarding keySet
	// Each of these has no effect on some routes.
	unlessAnswered, withUpstream, splitBy, stripPrefix, rewrite keySet
}

var classes = sync.OnceValue(func() *keyClasses {
	c := new(keyClasses)
	for _, k := range routeKeys() {
		switch k.name {
		case "files":
			c.files = k.set()
		case "upstream", "split", "handler":
			c.forwarding |= k.set()
		case "rewrite":
			c.rewrite = k.set()
		case "split_by":
			c.splitBy = k.set()
		case "strip_prefix":
			c.stripPrefix = k.set()
		}
		switch {
		case (c.files | c.forwarding).has(k), k.name == "redirect", k.name == "respond":
			c.targets = append(c.targets, k)
		case k.rule == unlessAnswered:
			c.unlessAnswered |= k.set()
		case k.rule == withUpstream:
			c.withUpstream |= k.set()
		}
	}
	return c
})

// targets returns those that the route has, and those that it has not.
func (r *Route) targets() (own, others keySet) {
	for _, k := range classes().targets {
		if k.in(r).IsZero() {
			others |= k.set()
		} else {
			own |= k.set()
		}
	}
	return own, others
}

// inheritable lists the keys that a group has for its routes.
func (r *Route) inheritable() (keys []routeKey) {
	for _, k := range routeKeys() {
		if k.rule != never && k.rule != addsUp && !k.in(r).IsZero() {
			keys = append(keys, k)
		}
	}
	return keys
}

// inherit copies each of the offered keys of r's group that the route, as written, leaves open.
func (r *Route) inherit(offered []routeKey, written *Route) (inherited keySet) {
	group := r.lineage.group
	replaced := written.replacedKeys()
	for _, k := range offered {
		if k.in(r).IsZero() && !slices.Contains(written.Off, k.name) && !replaced.has(k) {
			k.in(r).Set(k.in(group))
			inherited |= k.set()
		}
	}
	if written.StripPrefix && written.Rewrite == (Rewrite{}) {
		r.Rewrite = Rewrite{Host: r.Rewrite.Host}
	}
	// An inherited key goes on meaning the prefix that it was written for.
	r.lineage.replacedPrefix = cmp.Or(written.Match.PathPrefix, group.nearestPrefix())
	switch {
	case !r.usesPrefix() || written.usesPrefix():
	case group.replacedPrefix() != "":
		r.lineage.replacedPrefix = group.replacedPrefix()
	case !r.StripPrefix: // a group without a path has the prefix /, which is only of no use to strip
		r.lineage.replacedPrefix = "/"
	}
	return inherited
}

func (r *Route) usesPrefix() bool {
	return r.replacesPrefix() || r.Redirect != nil && r.Redirect.Prefix != ""
}

// nearestPrefix is the path_prefix of a group, or else of the innermost around it that has one.
func (r *Route) nearestPrefix() string {
	for ; r != nil; r = r.lineage.group {
		if r.Match.PathPrefix != "" {
			return r.Match.PathPrefix
		}
	}
	return ""
}

// replacedKeys returns those whose place the route's other keys take.
func (r *Route) replacedKeys() (replaced keySet) {
	c := classes()
	switch own, others := r.targets(); {
	case own == 0:
	case own == c.files:
		replaced = others &^ c.forwarding
	case own&c.forwarding != 0:
		replaced = others &^ c.files
	default:
		replaced = others
	}
	if r.Rewrite != (Rewrite{Host: r.Rewrite.Host}) {
		replaced |= c.stripPrefix
	}
	return replaced
}

// dropUnused clears the keys that have no effect on the route's own requests, where it inherited them or is a
// group that holds them for its children. Those that a route writes for itself are left to the checks.
func (r *Route) dropUnused(inherited keySet) (dropped keySet) {
	c := classes()
	if r.lineage.isGroup {
		own, _ := r.targets()
		r.lineage.notFound = own == 0
	}
	var unused keySet
	if r.respondsItself() || r.lineage.notFound {
		unused |= c.unlessAnswered
	}
	if r.Upstream == "" && len(r.Split) == 0 {
		unused |= c.withUpstream
	}
	if len(r.Split) == 0 {
		unused |= c.splitBy
	}
	if r.replacedPrefix() == "" {
		unused |= c.stripPrefix
	}
	if !r.lineage.isGroup {
		unused &= inherited
	}
	for ; unused != 0; unused &= unused - 1 {
		if k := (routeKey{index: bits.TrailingZeros64(uint64(unused))}); !k.in(r).IsZero() {
			k.in(r).SetZero()
			dropped |= k.set()
		}
	}
	if r.StripPrefix { // of an inherited rewrite, it has at most the host
		dropped |= inherited & c.rewrite
	}
	return dropped
}

// checkOff checks the keys that a route of a group switches off.
func checkOff(r *report, at yamlfile.Path, rt, group *Route) {
	for i, name := range rt.Off {
		item := at.Key("off").Index(i)
		k, known := findRouteKey(name)
		switch {
		case !known:
			r.Addf(item, "%q is not a key of a route, such as compress", name)
		case k.rule == addsUp && group.anyLayer(func(l *Route) bool { return !k.in(l).IsZero() }):
			r.Addf(item, "%s cannot be switched off: the guards and limits of a group hold for all its routes; move the route out of the group", name)
		case k.rule == never && r.Written(item) && !r.Written(at.Key(name)):
			r.Addf(item, "%s is not inherited, so it cannot be switched off", name)
		case r.Written(at.Key(name)) && k.in(rt).Kind() == reflect.String && k.rule != never:
			r.Addf(item, "%s is empty; to do without the group's, write %[1]s: false", name)
		}
	}
}

// firstKey returns the key at the start of a path such as .compress.types[0].
func firstKey(rest yamlfile.Path) string {
	key := strings.TrimPrefix(string(rest), ".")
	if end := strings.IndexAny(key, ".["); end >= 0 {
		return key[:end]
	}
	return key
}
