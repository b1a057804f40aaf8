// Package files is the backend that answers from a folder, and can leave the rest to the next backend.
//
// Only goroutines beside the loop touch the disk (disk.go). They find the file for a name (lookup.go), and
// the loop remembers that for a moment (cache.go), with the bytes of a small file. A request goes through
// search.go, response.go and body.go, and exchange.go holds its state.
package files

import (
	"strings"
	"unique"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/errorpage"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// A Plan says how one route serves its folder. All loops share it.
type Plan struct {
	folder     unique.Handle[folder]
	fallback   []byte
	errorPages errorpage.Pages
	// stripPrefix is nil unless the exchange strips the target, which it does only after Open.
	stripPrefix func(target []byte) []byte
	// rewritten says that KeepURL has the client's URL, since the head may not.
	rewritten bool
	// hasOnePath says that the route matches no path below its own.
	hasOnePath  bool
	swapsPrefix bool
	// base is the start of a rewritten path that the client has no say in, without a final slash.
	base []byte
}

// NewPlan compiles a route that has files.
func NewPlan(r *config.Route, stripPrefix func(target []byte) []byte, errorPages errorpage.Pages) *Plan {
	return &Plan{
		folder: unique.Make(folder{
			root:       r.Files.Root,
			index:      strings.Join(config.IndexNames(r.Files), "/"),
			extensions: strings.Join(r.Files.Extensions, "/"),
		}),
		fallback:    []byte(r.Files.Fallback),
		errorPages:  errorPages,
		stripPrefix: stripPrefix,
		rewritten:   NeedsURLKept(r),
		hasOnePath:  r.Match.Path != "",
		swapsPrefix: r.StripPrefix || r.Rewrite.Prefix != "",
		base:        []byte(baseOf(r.Rewrite)),
	}
}

func baseOf(rewrite config.Rewrite) string {
	path, _, _ := strings.Cut(rewrite.Prefix+rewrite.Path, "?")
	if fixed, _, varies := strings.Cut(path, "{{"); varies {
		path = fixed[:strings.LastIndexByte(fixed, '/')+1]
	}
	return strings.TrimRight(path, "/")
}

// NeedsURLKept reports whether a route needs KeepURL in front of its rewrites.
func NeedsURLKept(r *config.Route) bool { return r.Files != nil && r.Rewrite != (config.Rewrite{}) }

// KeepURL notes each request's URL before next rewrites it.
func KeepURL(next backend.Backend) backend.Backend { return urlKeeper{next} }

type urlKeeper struct{ next backend.Backend }

func (k urlKeeper) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	r.ClientURL = backend.URL{Authority: r.Head.Authority, Target: keepCopy(r, r.Head.Target)}
	return k.next.Open(r, downstream)
}

func keepCopy(r *backend.Request, text []byte) []byte {
	start := len(r.Text)
	r.Text = append(r.Text, text...)
	return r.Text[start:len(r.Text):len(r.Text)]
}

// A Local is what the files routes of one loop share.
type Local struct {
	conns    *conn.Local
	disk     disk
	cache    cache
	spare    []*exchange
	response message.Head
	scratch  []byte
}

// NewLocal makes the Local of a loop.
func NewLocal(conns *conn.Local) *Local {
	l := &Local{conns: conns, disk: disk{loop: conns.Loop, queues: map[string]*queue{}}}
	l.cache.init(conns.Loop, &l.disk)
	return l
}

// Backend binds a plan to the loop. next gets the requests that no file answers, and may be nil.
func (l *Local) Backend(p *Plan, guards Guards, next backend.Backend) backend.Backend {
	return &site{Plan: p, local: l, guards: guards, next: next}
}

// A site is a Plan on one loop.
type site struct {
	*Plan
	local  *Local
	guards Guards
	next   backend.Backend
}

func (s *site) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	h := r.Head
	reads := string(h.Method) == "GET" || h.IsHEAD()
	switch {
	case s.next != nil && (!reads || len(h.Upgrade) > 0): // a WebSocket at / is not a request for index.html
		return s.next.Open(r, downstream)
	case r.Record.GRPC:
		return backend.Refuse(downstream, message.NotImplemented)
	}
	x := s.newExchange(r, downstream)
	if reads {
		x.beginSearch()
	} else {
		x.outcome = wrongMethod
	}
	if x.outcome == passOn {
		x.finish()
		return s.next.Open(r, downstream)
	}
	return x
}
