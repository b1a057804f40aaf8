package status

import (
	"cmp"
	"fmt"
	"html/template"
	"maps"
	"slices"

	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// maxFindings bounds those of each kind, so that many failing routes do not hide the server that is the cause.
const maxFindings = 4

// A finding says in a sentence what is slow or failing, and links to the page that shows more.
type finding struct {
	Tone    page.Tone
	Subject link
	Problem string
	Detail  string
	weight  float64 // orders those of one tone
}

type findings struct {
	List []finding
	More int
}

func (f findings) HTML() (template.HTML, error) { return render("findings", f) }

func (f *findings) add(kind []finding) {
	slices.SortStableFunc(kind, func(a, b finding) int {
		return cmp.Or(cmp.Compare(rank(a.Tone), rank(b.Tone)), cmp.Compare(b.weight, a.weight))
	})
	shown := min(len(kind), maxFindings)
	for _, next := range kind[:shown] {
		next.Detail = printable.Clip(next.Detail, maxSentence)
		f.List = append(f.List, next)
	}
	f.More += len(kind) - shown
}

func rank(tone page.Tone) int {
	if tone == page.Bad {
		return 0
	}
	return 1
}

// addFindings judges the routes and servers that pass the tests. Servers come first, since they are the likelier cause.
func (v *view) addFindings(p *page.Page, routes func(*routeStatus) bool, servers func(*serverStatus) bool) {
	var ofServers, ofLimits []finding
	upstreams := map[string]bool{}
	for _, s := range v.servers {
		if servers(s) {
			ofServers = append(ofServers, v.judgeServer(s)...)
			upstreams[s.upstream] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.foundLimits)) {
		if upstreams[name] {
			ofLimits = append(ofLimits, finding{
				Tone: page.Caution, Subject: link{Text: "Upstream " + clip(name)}, Problem: "is at its capacity",
				Detail: fmt.Sprintf("Its servers queue, so max_requests: auto admits %s requests at a time, and answers 503 beyond that.", count(v.foundLimits[name])),
			})
		}
	}
	var all findings
	all.add(ofServers)
	all.add(ofLimits)
	all.add(v.judgeRoutes(routes))
	for i, f := range all.List {
		if f.Subject.To == v.focus.link() {
			all.List[i].Subject.To = ""
		}
	}
	if len(all.List) > 0 {
		p.Cards = append(p.Cards, page.Card{Title: "Needs attention", Wide: true, Content: all})
	}
}

// judgeServer returns at most one finding.
func (v *view) judgeServer(s *serverStatus) []finding {
	f := finding{Tone: page.Bad, Subject: linkTo("Server "+s.Name, s.focus())}
	of := "of upstream " + clip(s.upstream) + " "
	lastError, at := s.LastError()
	switch slowness := s.slowness(); {
	case s.isOut():
		_, why := explain(*s.Server)
		f.Problem = of + "is " + string(s.State)
		f.Detail = "Why: " + why + "."
		if !at.IsZero() && lastError != why {
			f.Detail += " Its last error: " + lastError + "."
		}
		f.weight = 1
	case s.isFailing():
		f.weight = float64(s.Recent.Failed) / float64(s.Recent.Requests)
		f.Problem = of + "fails " + figure.Percent(f.weight) + " of its requests"
		f.Detail = "Its last error, " + ago(v.last.at.Sub(at)) + ": " + lastError + "."
		if slowness != "" {
			f.Detail += " " + slowness
		}
	case slowness != "":
		f.Tone = page.Caution
		f.Problem = of + "is slow"
		f.Detail = slowness + " The extra time is in " + describePhase(s.slowPhase()) + "."
		f.weight = float64(s.p50)
	default:
		return nil
	}
	return []finding{f}
}

// slowPhase is where a server loses the most time against its peer, among the phases that it has a say in.
func (s *serverStatus) slowPhase() record.Phase {
	own := []record.Phase{record.PhaseUpstream, record.PhaseResponse, record.PhaseConnect, record.PhaseQueue}
	return slices.MaxFunc(own, func(a, b record.Phase) int {
		return cmp.Compare(s.mean[a]-s.peer.mean[a], s.mean[b]-s.peer.mean[b])
	})
}

func (v *view) judgeRoutes(judged func(*routeStatus) bool) (found []finding) {
	for i := range v.routes {
		r := &v.routes[i]
		if !judged(r) {
			continue
		}
		if r.isFailing() {
			found = append(found, v.failingRoute(r))
		}
		if s := r.slowest; s.Request != nil && s.Latency() > record.SlowAfter && !s.Failed() {
			found = append(found, slowRoute(s))
		}
	}
	return found
}

func (v *view) failingRoute(r *routeStatus) finding {
	f := finding{Tone: page.Caution, Subject: linkTo("Route "+r.name, focus{route: r.name}), Problem: "had failures in the last minute"}
	if r.failures > 0 {
		f.Tone = page.Bad
		f.Problem = "fails " + percentage(r.failures, r.requests, page.Bad).Text + " of its requests"
		f.weight = float64(r.failures)
	}
	if latest := r.lastFailed; latest.Request != nil {
		f.Detail = "The latest, " + ago(v.last.at.Sub(latest.Time)) + ": " + latest.ErrorDetail() + "."
	}
	return f
}

func slowRoute(s recent.Sample) finding {
	f := finding{
		Tone: page.Caution, Subject: linkTo("Route "+s.Route, focus{route: s.Route}), weight: float64(s.Latency()),
		Problem: "took up to " + figure.Duration(s.Latency()) + " in the last minute",
		Detail:  "Most of that was in " + describePhase(s.Timing.Longest()) + ".",
	}
	if s.Server() != "" {
		f.Detail += " The server was " + s.Server() + "."
	}
	return f
}
