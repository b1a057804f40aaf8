package files

import (
	"bytes"
	"net/url"
	"slices"

	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

// Guards says what would have guarded a request if it had asked for another URL. Guards that the
// request has passed do not count.
type Guards func(r *backend.Request, other backend.URL) Guard

// A Guard is the guarded route that covers a URL. The zero value means that there is none.
type Guard struct {
	Kind  GuardKind
	Route int
}

// A GuardKind says what a guarded route serves.
type GuardKind uint8

// The kinds of Guard.
const (
	Unguarded GuardKind = iota
	// GuardedSameFiles serves a path from the file that has this path in the asking route's root.
	GuardedSameFiles
	GuardedFiles
	GuardedOther
)

// An alias is another path of a file than the one that was asked for. The router keeps other spellings of
// a path from passing a guard, but only the disk knows these.
type alias struct {
	path []byte // percent-encoded, from the root
	kind aliasKind
}

type aliasKind uint8

const (
	// linkTarget is where a symlink led.
	linkTarget aliasKind = iota
	// fullName is the name with its index or extension, or that of a twin's original. It does not bind a route
	// for one path, which is how an operator opens / on a site that is otherwise guarded.
	fullName
	// shortName is the name without its index or extension, which means this file only to a route with files.
	shortName
)

func newAlias(name string, kind aliasKind) alias {
	return alias{[]byte((&url.URL{Path: name}).EscapedPath()), kind}
}

// guardedElsewhere reports whether a guarded route covers the file by another of its paths.
func (x *exchange) guardedElsewhere(f *file) bool {
	if len(f.aliases) == 0 && !x.site.rewritten && x.site.stripPrefix == nil {
		return false
	}
	clientPrefix, rootPrefix := swappedPrefixes(pathOf(x.clientURL.Target), x.path)
	for _, a := range f.aliases {
		if a.kind != linkTarget && x.site.hasOnePath {
			continue
		}
		prefix, rest := clientPrefix, bytes.TrimPrefix(a.path, rootPrefix)
		if !bytes.HasPrefix(a.path, rootPrefix) || !bytes.HasPrefix(rest, slash) {
			prefix, rest = nil, a.path
		}
		guard := x.guardOf(prefix, rest).Kind
		if guard == GuardedOther && a.kind != shortName || guard == GuardedFiles || guard == GuardedSameFiles {
			return true
		}
	}
	return !bytes.Equal(clientPrefix, rootPrefix) && x.rewrittenIntoGuarded(f)
}

// rewrittenIntoGuarded reports whether the client has steered a rewrite to a file that is guarded at its own
// path, as with /static/private/a. A route lifts the guard of its own base on purpose, but no other.
func (x *exchange) rewrittenIntoGuarded(f *file) bool {
	isGuarded := func(path []byte) bool {
		guard := x.guardOf(nil, path)
		return guard.Kind == GuardedSameFiles && guard != x.guardOf(x.site.base, slash)
	}
	return isGuarded(x.path) || slices.ContainsFunc(f.aliases, func(a alias) bool { return isGuarded(a.path) })
}

func (x *exchange) guardOf(prefix, rest []byte) Guard {
	l := x.site.local
	l.scratch = append(append(l.scratch[:0], prefix...), rest...)
	return x.site.guards(x.request, backend.URL{Authority: x.clientURL.Authority, Target: l.scratch})
}

// swappedPrefixes returns what is left of a path and its rewritten form without the segments that both end in.
func swappedPrefixes(path, rewritten []byte) (before, after []byte) {
	for {
		path = bytes.TrimRight(path, "/")
		rewritten = bytes.TrimRight(rewritten, "/")
		last := lastSegment(rewritten)
		if len(last) == 0 || !bytes.HasSuffix(path, last) {
			return path, rewritten
		}
		path = path[:len(path)-len(last)]
		rewritten = rewritten[:len(rewritten)-len(last)]
	}
}
