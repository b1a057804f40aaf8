package files

import (
	"bytes"
	"net/url"

	"github.com/fullbore-go/fullbore/internal/gateway/backend"
)

// Guards says what would have guarded a request if it had asked for another URL. Guards that the
// request has passed do not count.
type Guards func(r *backend.Request, other backend.URL) Guard

// A Guard is the kind of guarded route that covers a URL.
type Guard uint8

// The kinds of Guard.
const (
	Unguarded Guard = iota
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
	for _, a := range f.aliases {
		if a.kind != linkTarget && !x.site.followsTree {
			continue
		}
		l := x.site.local
		l.scratch = appendClientPath(l.scratch[:0], a.path, pathOf(x.clientURL.Target), x.path)
		guard := x.site.guards(x.request, backend.URL{Authority: x.clientURL.Authority, Target: l.scratch})
		if guard == GuardedFiles || guard == GuardedOther && a.kind != shortName {
			return true
		}
	}
	return false
}

// appendClientPath appends what a client would ask for to get a path, given that asked became rewritten.
// What those two do not share at their ends are the prefixes that the route swaps.
func appendClientPath(dst, path, asked, rewritten []byte) []byte {
	for {
		asked = bytes.TrimRight(asked, "/")
		rewritten = bytes.TrimRight(rewritten, "/")
		last := rewritten[max(bytes.LastIndexByte(rewritten, '/'), 0):]
		if len(last) == 0 || !bytes.HasSuffix(asked, last) {
			break
		}
		asked = asked[:len(asked)-len(last)]
		rewritten = rewritten[:len(rewritten)-len(last)]
	}
	rest, below := bytes.CutPrefix(path, rewritten)
	if !below || !bytes.HasPrefix(rest, []byte{'/'}) {
		return append(dst, path...)
	}
	return append(append(dst, asked...), rest...)
}
