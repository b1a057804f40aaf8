package policy

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A Rewrite is what request_headers and rewrite do to a route's requests. All loops may share it.
type Rewrite struct {
	removed nameSet
	set     []message.Field
	prefix  string
	host    []byte
	rule    *route.Table
}

// NewRewrite returns nil for a route that leaves its requests as they are. rule is the table of that route alone.
func NewRewrite(r *config.Route, rule *route.Table) *Rewrite {
	edited := editedNames(r.RequestHeaders)
	if len(edited) == 0 && r.Rewrite == (config.Rewrite{}) {
		return nil
	}
	return &Rewrite{
		removed: newNameSet(edited...), set: newFields(r.RequestHeaders.Set),
		prefix: r.Rewrite.Prefix, host: []byte(r.Rewrite.Host), rule: rule,
	}
}

// Wrap changes each request before next sees it. paths belongs to next's loop.
func (w *Rewrite) Wrap(paths *route.Scratch, next backend.Backend) backend.Backend {
	return &rewriter{w, paths, next}
}

type rewriter struct {
	*Rewrite
	paths *route.Scratch
	next  backend.Backend
}

func (w *rewriter) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	h := r.Head
	h.Fields = append(w.removed.removeFrom(h.Fields), w.set...)
	if w.prefix != "" && bytes.HasPrefix(h.Target, []byte{'/'}) {
		if w.paths.HasDotDot(h.Target) { // a server could follow it out of the new prefix
			return backend.Refuse(downstream, message.BadRequest)
		}
		start := len(r.Text)
		r.Text = w.rule.AppendReplaced(r.Text, 0, h.Target, w.prefix)
		h.Target = r.Text[start:len(r.Text):len(r.Text)]
	}
	if len(w.host) > 0 {
		h.Authority = w.host
	}
	return w.next.Open(r, downstream)
}
