package variable

import (
	"bytes"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A Target is the template of a path, with an optional query.
type Target struct {
	path, query []part
	fixedPath   bool
	keepsQuery  bool // the request's query follows any of the template's
}

// NewRedirectTarget compiles a target that keeps the request's query unless it has a question mark. rule is the
// table of its route alone.
func NewRedirectTarget(text string, rule *route.Table) *Target {
	pathText, queryText, hasQuery := strings.Cut(text, "?")
	t := &Target{path: compile(pathText, rule), query: compile(queryText, rule), keepsQuery: !hasQuery}
	t.fixedPath = isFixed(t.path) && pathText != ""
	for i := range t.path {
		p := &t.path[i]
		switch p.kind {
		case literal:
		case path, pathAndQuery:
			p.kind = path
			p.escaping.place = asPath
		case param:
			p.escaping.place = asPath
		default:
			p.escaping.place = inSegment
		}
	}
	for i := range t.query {
		p := &t.query[i]
		startsPair := i == 0 || t.query[i-1].kind == literal && strings.HasSuffix(t.query[i-1].text, "&")
		if p.kind != literal && (p.kind != query || !startsPair) {
			p.escaping = escaping{place: inQueryValue, decodes: p.kind == param || p.kind == path}
		}
	}
	return t
}

// NewRewriteTarget is NewRedirectTarget, but the request's query also follows a query of the template's. It
// does not if the template places it itself, or ends in a bare question mark.
func NewRewriteTarget(text string, rule *route.Table) *Target {
	text, dropsQuery := strings.CutSuffix(text, "?")
	t := NewRedirectTarget(text, rule)
	t.keepsQuery = !dropsQuery && !uses(t.query, query, pathAndQuery)
	return t
}

// Append appends the path and the query. It fails as AppendPath does.
func (t *Target) Append(dst []byte, r Request) (longer []byte, ok bool) {
	dst, ok = t.AppendPath(dst, r)
	pathEnd := len(dst)
	dst = expand(append(dst, '?'), t.query, r)
	asked := queryOf(r.Head)
	hasOwn := len(dst) > pathEnd+1
	switch {
	case t.keepsQuery && len(asked) > 0 && hasOwn:
		dst = append(append(dst, '&'), asked...)
	case t.keepsQuery && len(asked) > 0:
		dst = append(dst, asked...)
	case !hasOwn:
		dst = dst[:pathEnd]
	case len(asked) == 0 && uses(t.query, query): // it has nothing for an & to join
		dst = append(dst[:pathEnd+1], bytes.Trim(dst[pathEnd+1:], "&")...)
	}
	return dst, ok
}

// AppendPath appends a path that starts with one slash, since //name reads as a host. It fails if the
// values make a dot segment.
func (t *Target) AppendPath(dst []byte, r Request) (longer []byte, ok bool) {
	if t.fixedPath {
		return expand(dst, t.path, r), true
	}
	dst = append(dst, '/')
	start := len(dst)
	dst = expand(dst, t.path, r)
	dst = append(dst[:start], bytes.TrimLeft(dst[start:], "/")...)
	return dst, !hasDotSegment(dst[start:])
}

// HasVariables reports whether the path depends on the request.
func (t *Target) HasVariables() bool { return !t.fixedPath }

func hasDotSegment(text []byte) bool {
	for segment := range bytes.SplitSeq(text, []byte{'/'}) {
		var room [len("%2E%2E")]byte
		if len(segment) > len(room) {
			continue
		}
		decoded := room[:copy(room[:], segment)]
		decoded = decoded[:decode(decoded)]
		if string(decoded) == "." || string(decoded) == ".." {
			return true
		}
	}
	return false
}
