package files

import (
	"bytes"
	"errors"
	"io/fs"
)

// A step is the name that a search is asking about.
type step uint8

const (
	// topFolder is the first segment. If that is no folder, one cache entry turns away all of /users/1, /users/2
	// and so on, and an app's requests do not each wait for the disk.
	topFolder step = iota
	ownName
	fallbackName
)

// An outcome is what a search has decided.
type outcome uint8

const (
	searching outcome = iota
	serveFile
	addSlash
	notFound
	forbidden
	wrongMethod
	failed
	passOn
)

// beginSearch calls nobody. It leaves an outcome, or else lookedUp follows.
func (x *exchange) beginSearch() {
	s, r := x.site, x.request
	target := r.Head.Target
	x.clientURL.Authority = r.Head.Authority
	x.clientURL.Target = target
	if s.stripPrefix != nil {
		x.clientURL.Target = keepCopy(r, target)
		target = s.stripPrefix(keepCopy(r, target))
	}
	if s.rewritten {
		x.clientURL = r.ClientURL
	}
	x.path = pathOf(target)

	var kind nameKind
	x.name, kind = appendName(x.name[:0], x.path)
	switch {
	case kind == hiddenName:
		x.giveUp(notFound)
	case kind == noName:
		x.miss()
	case (s.next != nil || len(s.fallback) > 0) && bytes.IndexByte(x.name[1:], '/') >= 0:
		x.ask(topFolder)
	default:
		x.ask(ownName)
	}
}

func (x *exchange) nameOf(s step) []byte {
	switch s {
	case topFolder:
		return x.name[:1+bytes.IndexByte(x.name[1:], '/')]
	case ownName:
		return x.name
	default:
		return x.site.fallback
	}
}

func (x *exchange) ask(s step) {
	x.step = s
	x.outcome = searching
	if found := x.site.local.cache.find(x.nameOf(s), x); found != nil {
		x.judge(found)
	}
}

// lookedUp is the cache's answer to an ask that had to wait.
func (x *exchange) lookedUp(found *finding) {
	x.judge(found)
	x.proceed()
}

func (x *exchange) judge(found *finding) {
	switch {
	case x.step == topFolder && (found.isFolder || found.err != nil):
		x.ask(ownName)
	case x.step == topFolder:
		x.miss()
	case errors.Is(found.err, fs.ErrPermission):
		x.giveUp(forbidden)
	case found.err != nil:
		x.outcome = failed
		x.err = found.err
	case found.file != nil:
		x.judgeFile(found.file)
	case x.step == fallbackName, found.isFolder && x.site.next != nil:
		x.giveUp(notFound)
	default:
		x.miss()
	}
}

func (x *exchange) judgeFile(f *file) {
	switch {
	case x.step == ownName && x.guardedElsewhere(f):
		x.giveUp(notFound)
	case x.step == ownName && f.isIndex && x.lacksSlash():
		x.outcome = addSlash
	default:
		x.outcome = serveFile
		x.file = f
	}
}

// lacksSlash reports whether a slash would bring the relative links of an index into its folder.
func (x *exchange) lacksSlash() bool {
	asked := pathOf(x.clientURL.Target)
	switch {
	case bytes.HasSuffix(asked, slash), x.site.hasOnePath:
		return false
	case len(x.site.fallback) > 0 && len(x.name) == 1: // an app's page is served at every depth, so it has no such links
		return false
	}
	// rewrite.path may have named a folder that the client did not.
	return x.site.swapsPrefix || bytes.Equal(lastSegment(asked), lastSegment(x.path))
}

func (x *exchange) miss() {
	if len(x.site.fallback) > 0 {
		x.ask(fallbackName)
	} else {
		x.giveUp(notFound)
	}
}

// giveUp leaves the request to the next backend if there is one.
func (x *exchange) giveUp(otherwise outcome) {
	x.outcome = otherwise
	if x.site.next != nil {
		x.outcome = passOn
	}
}
