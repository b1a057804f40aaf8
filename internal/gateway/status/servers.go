package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const (
	// staleAfter is the age at which a server's latest figures no longer say how it is doing.
	staleAfter = time.Minute
	// A server is slow if its p50 is twice that of its quicker peers and slowerMedian more, or its p90 is three
	// times theirs and slowerTail more. Each needs enough requests to mean something.
	slowerMedian, requestsForMedian = 5 * time.Millisecond, 3
	slowerTail, requestsForTail     = 50 * time.Millisecond, 30
)

// A serverStatus is a server's latest figures, beside those of its upstream's other servers.
type serverStatus struct {
	*metrics.Server
	upstream string
	p50, p90 time.Duration
	mean     phases
	peer     *serverStatus // one of the quicker servers, or nil
}

func (v *view) readServers() (all []*serverStatus) {
	for name, u := range v.now.Upstreams() {
		var servers, measured []*serverStatus
		for i := range u.Servers {
			recent := &u.Servers[i].Recent
			s := &serverStatus{
				Server: &u.Servers[i], upstream: name, mean: meanOf(recent.Phases, recent.Requests),
				p50: recent.Latencies.Quantile(0.5), p90: recent.Latencies.Quantile(0.9),
			}
			servers = append(servers, s)
			if s.isFresh() && recent.Requests >= requestsForMedian && 2*recent.Failed < recent.Requests { // failing fast is not being quick
				measured = append(measured, s)
			}
		}
		slices.SortFunc(measured, func(a, b *serverStatus) int { return cmp.Compare(a.p50, b.p50) })
		for _, s := range servers {
			if len(measured) > 0 {
				s.peer = measured[(len(measured)-1)/4]
			}
		}
		all = append(all, servers...)
	}
	slices.SortFunc(all, func(a, b *serverStatus) int {
		return cmp.Or(strings.Compare(a.upstream, b.upstream), strings.Compare(a.Name, b.Name))
	})
	return all
}

func (s *serverStatus) focus() focus  { return focus{upstream: s.upstream, server: s.Name} }
func (s *serverStatus) isFresh() bool { return s.Recent.Requests > 0 && s.RecentAge < staleAfter }
func (s *serverStatus) isOut() bool   { return isOut(s.State) }

// isOut is false for a server that was drained on purpose.
func isOut(state upstream.State) bool { return state != upstream.Up && state != upstream.Draining }

func (s *serverStatus) isFailing() bool {
	return s.isFresh() && 100*s.Recent.Failed >= s.Recent.Requests
}

// slowness compares the server with its peers. It is empty unless the server is slow.
func (s *serverStatus) slowness() string {
	const format = "Its %s is %s, against %s on %s."
	switch {
	case s.peer == nil || !s.isFresh():
	case s.Recent.Requests >= requestsForMedian && s.p50 > 2*s.peer.p50+slowerMedian:
		return fmt.Sprintf(format, "p50", figure.Duration(s.p50), figure.Duration(s.peer.p50), s.peer.Name)
	case s.Recent.Requests >= requestsForTail && s.p90 > 3*s.peer.p90+slowerTail:
		return fmt.Sprintf(format, "p90", figure.Duration(s.p90), figure.Duration(s.peer.p90), s.peer.Name)
	}
	return ""
}

// serverTable has a row for each server that passes the test.
func (v *view) serverTable(shown func(*serverStatus) bool) table {
	t := table{title: "Servers", note: "each one's latest 10 to 20 s of traffic", order: "the failing and the slow first", hasBars: true, columns: []page.Column{
		words("Server"), words("State"), number("Weight"), number("In flight"), number("Requests"), number("Failed"), number("p50"), number("p99"),
		words("Where the time goes"),
	}}
	var longestMean float64 // all bars are drawn to one scale
	for _, s := range v.servers {
		if !shown(s) {
			continue
		}
		longestMean = max(longestMean, s.mean.total())
		r := row{name: s.upstream + " " + s.Name, load: s.Recent.Requests, cells: func() []cell { return v.serverCells(s, longestMean) }}
		if s.isOut() || s.isFailing() {
			r.urgency = failing
		} else if s.slowness() != "" {
			r.urgency = slow
		}
		t.rows = append(t.rows, r)
	}
	return t
}

func (v *view) serverCells(s *serverStatus, longestMean float64) []cell {
	state, why := explain(*s.Server)
	if why == "" && s.RecentAge >= staleAfter {
		why = "its last request ended " + ago(s.RecentAge)
	}
	recent := &s.Recent
	return []cell{
		linked(s.Name, s.focus(), s.upstream+v.describeLimit(s.upstream)), {Text: state, Below: clip(why)},
		plain(count(s.Weight)), plain(count(s.Requests)), plain(figure.Count(recent.Requests)),
		{Text: percentage(recent.Failed, recent.Requests, page.Bad)}, {Text: s.latency(0.5)}, {Text: s.latency(0.99)}, s.mean.cell(longestMean),
	}
}

func (s *serverStatus) latency(q float64) page.Text {
	latency := s.Recent.Latencies.Quantile(q)
	switch {
	case latency == 0:
		return page.Muted.Of(noValue)
	case !s.isFresh():
		return page.Muted.Of(figure.Duration(latency))
	case s.slowness() != "":
		return page.Caution.Of(figure.Duration(latency))
	}
	return page.Plain.Of(figure.Duration(latency))
}

// describeLimit follows an upstream's name.
func (v *view) describeLimit(upstream string) string {
	switch configured := v.now.Config.Upstreams[upstream].MaxRequests; {
	case configured > 0:
		return ", max_requests " + count(configured)
	case configured != config.MaxRequestsAuto:
		return ""
	case v.foundLimits[upstream] > 0:
		return ", max_requests auto: " + count(v.foundLimits[upstream])
	}
	return ", max_requests auto: no queue"
}

// explain calls a server up only on evidence: a health check, or a request in the window.
func explain(s metrics.Server) (state page.Text, why string) {
	name := string(s.State)
	switch {
	case s.State == upstream.Unhealthy:
		return page.Bad.Of(name), "health check: " + s.UnhealthyReason
	case s.State == upstream.Unreachable:
		return page.Bad.Of(name), "the last attempt to connect failed"
	case s.State == upstream.Ejected:
		return page.Caution.Of(name), "requests failed in a row; it will be tried again"
	case s.State == upstream.Draining:
		return page.Caution.Of(name), "its weight is 0, so it gets no new requests"
	case s.Backup && s.Checked:
		return page.Good.Of(name), "a backup"
	case s.Backup:
		return page.Muted.Of("backup"), "it gets requests only while no other server can serve"
	case s.Checked, s.Answered && s.Idle <= window:
		return page.Good.Of(name), ""
	case s.Answered:
		return page.Muted.Of("unknown"), "no health check has run, and the last success was " + figure.Duration(s.Idle.Round(time.Second)) + " ago"
	}
	return page.Muted.Of("unknown"), "no health check has run, and no request has succeeded yet"
}

// showServer fills the page of one server.
func (v *view) showServer(p *page.Page) {
	i := slices.IndexFunc(v.servers, func(s *serverStatus) bool {
		return s.Name == v.focus.server && (s.upstream == v.focus.upstream || v.focus.upstream == "")
	})
	p.Title = "Server " + clip(v.focus.server)
	if i < 0 {
		p.Warnings = append(p.Warnings, "The gateway has no such server now.")
		v.addSamples(p, focusedSamples)
		return
	}
	s := v.servers[i]
	state, why := explain(*s.Server)
	p.Facts = []string{"upstream " + clip(s.upstream) + v.describeLimit(s.upstream), "figures for its latest 10 to 20 s of traffic", v.clock()}
	p.Tiles = []page.Tile{
		{Name: "State", Value: state, Note: clip(why)},
		{Name: "Requests", Value: page.Plain.Of(figure.Count(s.Recent.Requests)), Note: figure.Count(s.Attempts) + " since start"},
		{Name: "Failed", Value: percentage(s.Recent.Failed, s.Recent.Requests, page.Bad), Note: figure.Count(s.Failed) + " since start"},
		{Name: "Latency p50", Value: s.latency(0.5), Note: "p99 " + s.latency(0.99).Text},
		{Name: "In flight", Value: page.Plain.Of(count(s.Requests)), Note: "weight " + count(s.Weight)},
	}
	if detail, at := s.LastError(); !at.IsZero() && !s.isFailing() && !s.isOut() {
		p.Warnings = append(p.Warnings, "Its last error was "+ago(v.last.at.Sub(at))+": "+printable.Clip(detail, maxSentence))
	}
	v.addFindings(p, func(*routeStatus) bool { return false }, func(other *serverStatus) bool { return other == s })
	p.Cards = append(p.Cards, page.Card{Title: "Where the time goes", Note: "the mean request", Wide: true, Content: s.mean.breakdown()})
	v.addSamples(p, focusedSamples)
	v.addTables(p,
		v.serverTable(func(other *serverStatus) bool { return other.upstream == s.upstream }),
		v.routeTable(func(r *routeStatus) bool { return r.settings != nil && v.isUsed(r) && leadsTo(r.settings, s.upstream) }))
}
