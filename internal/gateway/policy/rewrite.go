package policy

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
)

// A Rewrite is what request_headers and rewrite do to a route's requests. All loops may share it.
type Rewrite struct {
	removed nameSet
	fixed   []message.Field
	varying variableHeaders
	prefix  string
	target  *variable.Target // nil without rewrite.path
	host    *variable.Host   // nil without rewrite.host
	rule    *route.Table
}

// NewRewrite returns nil for a route that leaves its requests as they are. rule is the table of that route alone.
func NewRewrite(r *config.Route, rule *route.Table) *Rewrite {
	if len(editedNames(r.RequestHeaders)) == 0 && r.Rewrite == (config.Rewrite{}) {
		return nil
	}
	w := &Rewrite{removed: newNameSet(replacedNames(r.RequestHeaders)...), prefix: r.Rewrite.Prefix, rule: rule}
	w.fixed, w.varying = splitByVariables(writtenFields(r.RequestHeaders), rule)
	if r.Rewrite.Path != "" {
		w.target = variable.NewRewriteTarget(r.Rewrite.Path, rule)
	}
	if r.Rewrite.Host != "" {
		w.host = variable.NewHost(r.Rewrite.Host, rule)
	}
	return w
}

// Wrap changes each request before next sees it. paths belongs to next's loop.
func (w *Rewrite) Wrap(paths *route.Scratch, next backend.Backend) backend.Backend {
	return &rewriter{Rewrite: w, paths: paths, next: next}
}

type rewriter struct {
	*Rewrite
	paths    *route.Scratch
	next     backend.Backend
	expanded []message.Field // only during Open
}

// Open reads every variable before it changes the head, so none sees the result of another.
func (w *rewriter) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	h := r.Head
	asked := variable.Request{Head: h, Client: r.Client, Paths: w.paths}
	w.expanded, r.Text = w.varying.expand(w.expanded[:0], r.Text, asked)
	authority, hostFits := w.newAuthority(r, asked)
	target, targetFits := w.newTarget(r, asked)
	if !hostFits || !targetFits {
		return backend.Refuse(downstream, message.BadRequest)
	}
	h.Authority, h.Target = authority, target
	h.Fields = append(w.removed.removeFrom(h.Fields), w.fixed...)
	for _, f := range w.expanded {
		h.Fields = appendUnlessEmpty(h.Fields, f)
	}
	return w.next.Open(r, downstream)
}

func (w *rewriter) newAuthority(r *backend.Request, asked variable.Request) (authority []byte, ok bool) {
	if w.host == nil {
		return r.Head.Authority, true
	}
	start := len(r.Text)
	r.Text, ok = w.host.Append(r.Text, asked)
	authority = r.Text[start:len(r.Text):len(r.Text)]
	return authority, ok || len(authority) == 0 && len(r.Head.Authority) == 0 // HTTP/1.0 needs no host
}

// newTarget refuses a path that a server could follow out of where the route puts it. It may overwrite the old one.
func (w *rewriter) newTarget(r *backend.Request, asked variable.Request) (target []byte, ok bool) {
	old, start := r.Head.Target, len(r.Text)
	switch {
	case !bytes.HasPrefix(old, []byte{'/'}):
		return old, true
	case w.target != nil:
		r.Text, ok = w.target.Append(r.Text, asked)
		ok = ok && (!w.target.HasVariables() || !w.paths.HasDotDot(r.Text[start:]))
	case w.prefix != "":
		ok = !w.paths.HasDotDot(old)
		if ok {
			r.Text = w.rule.AppendReplaced(r.Text, 0, old, w.prefix)
		}
	default:
		return old, true
	}
	return r.Text[start:len(r.Text):len(r.Text)], ok
}
