package nginx

import (
	"cmp"
	"path"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/pattern"
)

// A locationKind is how a location matches.
type locationKind int

const (
	byPrefix locationKind = iota
	byWholePath
	byRegex
	byName
)

// A location is a location block, or the server itself, which takes the requests that match none.
type location struct {
	*scope
	outer *location
	kind  locationKind
	path  string
	// stopsRegexes is ^~: the regexes beside this location are not tried.
	stopsRegexes bool
	regex        *pattern.Pattern
	// inexact says why regex matches more than nginx's did.
	inexact error
	inner   []*location
	// byPath holds the inner locations that match by prefix or by the whole path.
	byPath map[pathKey]*location
	// regexes holds the others, in file order.
	regexes []*location
}

type pathKey struct {
	kind locationKind
	path string
}

// readInner builds the locations in l. Named ones go into named.
func (l *location) readInner(named map[string]*location) {
	l.byPath = map[pathKey]*location{}
	for _, d := range l.byName["location"] {
		inner := newLocation(l, d)
		inner.readInner(named)
		key := pathKey{inner.kind, inner.path}
		switch {
		case inner.kind == byName:
			named[inner.path] = inner
			continue
		case inner.kind == byRegex:
			l.regexes = append(l.regexes, inner)
		case l.byPath[key] == nil:
			l.byPath[key] = inner
		}
		l.inner = append(l.inner, inner)
	}
}

func newLocation(outer *location, d *conf.Directive) *location {
	modifier, path := splitModifier(d.Args)
	l := &location{scope: outer.enter(d), outer: outer, path: path, stopsRegexes: modifier == "^~"}
	switch {
	case modifier == "=":
		l.kind = byWholePath
	case modifier == "~" || modifier == "~*":
		l.kind = byRegex
		l.regex, l.inexact = compileOrWiden(path, modifier == "~*")
	case modifier == "" && strings.HasPrefix(path, "@"):
		l.kind = byName
	}
	return l
}

// splitModifier also reads a modifier with no space after it, as in "=/a".
func splitModifier(args []string) (modifier, path string) {
	if len(args) == 2 {
		return args[0], args[1]
	}
	for _, modifier := range []string{"=", "~*", "~", "^~"} {
		if path, found := strings.CutPrefix(args[0], modifier); found {
			return modifier, path
		}
	}
	return "", args[0]
}

// compileOrWiden always returns a pattern. With an error, it matches more than the PCRE does.
func compileOrWiden(pcre string, ignoreCase bool) (*pattern.Pattern, error) {
	p, err := pattern.Compile(pcre, ignoreCase)
	if err != nil {
		return pattern.Widen(pcre, ignoreCase), err
	}
	return p, nil
}

// check refuses what nginx would.
func (l *location) check() error {
	for _, inner := range l.inner {
		d := inner.opener
		modifier, _ := splitModifier(d.Args)
		switch {
		case inner.kind == byRegex:
		case modifier != "" && modifier != "=" && modifier != "^~":
			return d.Errorf("%q is not a modifier of location; expected =, ^~, ~ or ~*", modifier)
		case l.byPath[pathKey{inner.kind, inner.path}] != inner:
			return d.Errorf("location %s is already defined", inner.path)
		case l.kind != byPrefix || !strings.HasPrefix(inner.path, l.path):
			return d.Errorf("location %s is outside the location that holds it", inner.path)
		}
		err := inner.check()
		if err != nil {
			return err
		}
	}
	return nil
}

// A choice is where nginx sends a path.
type choice struct {
	*location
	// addsSlash says that the path lacks only the location's final slash, and is redirected.
	addsSlash bool
	// isFinal says that no regex further out is tried.
	isFinal bool
}

// choose follows ngx_http_core_find_location.
func (l *location) choose(path string) choice {
	if exact := l.byPath[pathKey{byWholePath, path}]; exact != nil {
		return choice{location: exact, isFinal: true}
	}
	if folder := l.slashRedirect(path); folder != nil {
		return choice{location: folder, addsSlash: true, isFinal: true}
	}
	best := choice{location: l}
	prefix := l.longestPrefix(path)
	if prefix != nil {
		best = prefix.choose(path)
	}
	if best.isFinal || prefix != nil && prefix.stopsRegexes {
		return best
	}
	for _, inner := range l.regexes {
		if inner.regex.MatchString(path) {
			return choice{location: inner.choose(path).location, isFinal: true}
		}
	}
	return best
}

// slashRedirect returns the location for path + "/", if nginx redirects to it: it does so for one that proxies.
func (l *location) slashRedirect(path string) *location {
	if l.byPath[pathKey{byPrefix, path}] != nil {
		return nil
	}
	exact, prefix := l.byPath[pathKey{byWholePath, path + "/"}], l.byPath[pathKey{byPrefix, path + "/"}]
	if exact != nil && exact.proxies() || prefix != nil && prefix.proxies() {
		return cmp.Or(exact, prefix)
	}
	return nil
}

func (l *location) proxies() bool {
	return l.own("proxy_pass") != nil || l.own("grpc_pass") != nil || l.lostHandler != nil && strings.HasSuffix(l.lostHandler.Name, "_pass")
}

// aliasesFolder reports whether the location is like "location /a { alias /b; }", and so is meant for /a/.
func (l *location) aliasesFolder() bool {
	return l.kind == byPrefix && l.own("alias") != nil && !strings.HasSuffix(l.path, "/") && path.Ext(l.path) == ""
}

func (l *location) longestPrefix(path string) *location {
	for end := len(path); end >= 0; end-- {
		if prefix := l.byPath[pathKey{byPrefix, path[:end]}]; prefix != nil {
			return prefix
		}
	}
	return nil
}

// chooseByPrefix returns the location that takes the paths under prefix when no regex or longer prefix does, and the
// regexes that are tried for them, in order.
func (l *location) chooseByPrefix(prefix string) (chosen *location, regexes []*location) {
	chosen = l
	inner := l.longestPrefix(prefix)
	if inner != nil {
		chosen, regexes = inner.chooseByPrefix(prefix)
	}
	if inner != nil && inner.stopsRegexes {
		return chosen, regexes
	}
	for _, candidate := range l.regexes {
		if candidate.regex.MayMatchUnder(prefix) {
			regexes = append(regexes, candidate)
		}
	}
	return chosen, regexes
}

// descendants lists the locations in l at any depth, in file order.
func (l *location) descendants() (all []*location) {
	for _, inner := range l.inner {
		all = append(append(all, inner), inner.descendants()...)
	}
	return all
}

// title is the location as its file opens it.
func (l *location) title() string {
	if l.outer == nil {
		return "no location"
	}
	return "location " + strings.Join(l.opener.Args, " ")
}
