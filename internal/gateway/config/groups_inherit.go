package config

import (
	"cmp"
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

func (s keySet) has(k routeKey) bool { return s&(1<<k.index) != 0 }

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

// targetKeys say what answers a request. A route's own takes the place of all that it could inherit, except that
// files goes together with an upstream.
var targetKeys = []string{"upstream", "split", "files", "handler", "redirect", "respond"}

func goTogether(target, other string) bool {
	isUpstream := func(key string) bool { return key == "upstream" || key == "split" || key == "handler" }
	return target == "files" && isUpstream(other) || other == "files" && isUpstream(target)
}

var targets = sync.OnceValue(func() []routeKey {
	return slices.DeleteFunc(slices.Clone(routeKeys()), func(k routeKey) bool { return !slices.Contains(targetKeys, k.name) })
})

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
	for _, k := range offered {
		if k.in(r).IsZero() && !slices.Contains(written.Off, k.name) && !written.replaces(k) {
			k.in(r).Set(k.in(group))
			inherited |= 1 << k.index
		}
	}
	if written.StripPrefix && written.Rewrite == (Rewrite{}) {
		r.Rewrite = Rewrite{Host: r.Rewrite.Host}
	}
	// An inherited key goes on meaning the prefix that it was written for.
	r.lineage.replacedPrefix = cmp.Or(written.Match.PathPrefix, group.nearestPrefix())
	if r.usesPrefix() && !written.usesPrefix() && group.replacedPrefix() != "" {
		r.lineage.replacedPrefix = group.replacedPrefix()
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

// replaces reports whether one of the route's other keys takes the place of k.
func (r *Route) replaces(k routeKey) bool {
	if k.name == "strip_prefix" {
		return r.Rewrite != Rewrite{Host: r.Rewrite.Host}
	}
	return slices.Contains(targetKeys, k.name) && slices.ContainsFunc(targets(), func(own routeKey) bool {
		return !goTogether(own.name, k.name) && !own.in(r).IsZero()
	})
}

// dropUnused clears the keys that have no effect on the route's own requests, where it inherited them or is a
// group that holds them for its children. Those that a route writes for itself are left to the checks.
func (r *Route) dropUnused(inherited keySet) {
	if r.lineage.isGroup {
		r.lineage.notFound = !slices.ContainsFunc(targets(), func(k routeKey) bool { return !k.in(r).IsZero() })
	}
	answered := r.respondsItself() || r.lineage.notFound
	forwards := r.Upstream != "" || len(r.Split) > 0
	for _, k := range routeKeys() {
		if !inherited.has(k) && !r.lineage.isGroup {
			continue
		}
		unused := k.rule == withUpstream && !forwards || k.name == "split_by" && len(r.Split) == 0
		if unused || k.rule == unlessAnswered && answered && !slices.Contains(targetKeys, k.name) {
			k.in(r).SetZero()
		}
	}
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
