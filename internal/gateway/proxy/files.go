package proxy

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/files"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// compileFiles puts a route's files in front of its other backend, if it has one.
func compileFiles(r routeSource) backendMaker {
	plan, name, root := files.NewPlan(r.Route, r.stripPrefix(), r.errorPages), r.Name, r.Files.Root
	makeNext := func(*Forwarder) backend.Backend { return nil }
	if r.Handler != nil || len(config.Shares(*r.Route)) > 0 {
		rest := *r.Route
		rest.Files = nil
		r.Route = &rest
		makeNext = compileBackend(r)
	}
	return func(f *Forwarder) backend.Backend {
		guards := &fileGuards{forwarder: f, route: name, root: root}
		return f.files.Backend(plan, guards.guardOf, makeNext(f))
	}
}

// fileGuards asks the table in force about the other URLs of a route's files.
type fileGuards struct {
	forwarder *Forwarder
	route     string
	root      string
	head      message.Head
}

func (g *fileGuards) guardOf(r *backend.Request, other backend.URL) files.Guard {
	t := g.forwarder.table
	if !t.matcher.HasGuards() {
		return files.Guard{}
	}
	passed, found := t.indexByName[g.route]
	if !found {
		passed = -1
	}
	g.head = *r.Head
	g.head.Authority = other.Authority
	g.head.Target = other.Target
	guard := t.matcher.GuardOf(r.Record.Listener, &g.head, passed, &g.forwarder.scratch)
	if guard < 0 {
		return files.Guard{}
	}
	return files.Guard{Kind: g.kindOf(&t.config.Routes[guard]), Route: guard}
}

func (g *fileGuards) kindOf(guarded *config.Route) files.GuardKind {
	switch {
	case guarded.Files == nil:
		return files.GuardedOther
	case config.ServesPathsFrom(guarded, g.root):
		return files.GuardedSameFiles
	}
	return files.GuardedFiles
}
