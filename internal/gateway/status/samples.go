package status

import (
	"encoding/hex"
	"html/template"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// How many samples each list has, on the page of the whole gateway and on that of a route or a server.
const overviewSamples, focusedSamples = 5, 10

type sampleList struct {
	Samples []sample
	None    string // what stands in place of an empty list
}

type sample struct {
	Request  string // the client's text
	Status   page.Text
	Duration string
	Bar      bar
	Links    []link
	Facts    []string
	Error    string
}

func (l sampleList) HTML() (template.HTML, error) { return render("samples", l) }

func (v *view) addSamples(p *page.Page, limit int) {
	filter := v.focus.filter()
	p.Cards = append(p.Cards,
		page.Card{Title: "Slowest requests", Note: "of the last minute", Content: v.list(v.now.Samples.Slowest(filter, limit), "No request has been kept.")},
		page.Card{Title: "Failed requests", Note: "of the last minute", Content: v.list(v.now.Samples.Failed(filter, limit), "No request has failed.")})
}

// list draws all bars to one scale.
func (v *view) list(samples []recent.Sample, none string) sampleList {
	var longest float64
	for _, s := range samples {
		longest = max(longest, float64(s.Duration()))
	}
	l := sampleList{None: none}
	for _, s := range samples {
		l.Samples = append(l.Samples, sample{
			Request: clip(describeRequest(s.Request)), Status: statusOf(s.Request),
			Duration: figure.Duration(s.Duration()), Bar: phasesOf(&s.Timing).bar(longest),
			Links: v.linksOf(s), Facts: factsOf(s), Error: printable.Clip(s.ErrorDetail(), maxSentence),
		})
	}
	return l
}

func describeRequest(r *record.Request) string {
	switch {
	case r.Relay == record.RelayFrame:
		return "Frame " + string(r.Method()) + " on " + r.Listener
	case r.Relay == record.RelayTCP:
		return "TCP connection on " + r.Listener
	case len(r.Method()) == 0:
		return "Unreadable request on " + r.Listener
	}
	return string(r.Method()) + " " + string(r.Host()) + string(r.Path())
}

func statusOf(r *record.Request) page.Text {
	status := strconv.Itoa(r.Status)
	if r.GRPC {
		status = r.GRPCCode.String()
	} else if r.Relay != 0 {
		status = r.Cause.String()
	}
	switch {
	case r.Failed():
		return page.Bad.Of(status)
	case r.Status >= 400:
		return page.Caution.Of(status)
	}
	return page.Muted.Of(status)
}

// linksOf leaves out the page's own subject.
func (v *view) linksOf(s recent.Sample) (links []link) {
	if v.focus.route == "" && s.Route != "" {
		links = append(links, linkTo(s.Route, focus{route: s.Route}))
	}
	if server := s.Server(); server != "" && server != v.focus.server {
		links = append(links, linkTo(server, focus{upstream: s.Upstream, server: server}))
	}
	return links
}

func factsOf(s recent.Sample) (facts []string) {
	if s.Duration() > 0 {
		facts = append(facts, phasesOf(&s.Timing).summary())
	}
	if len(s.Attempts) > 1 {
		facts = append(facts, figure.Plural(len(s.Attempts), "attempt"))
	}
	if s.Cache != record.CacheOff {
		facts = append(facts, "cache "+s.Cache.String())
	}
	facts = append(facts, s.Time.UTC().Format(clockLayout))
	if len(s.ID()) > 0 {
		facts = append(facts, "request "+clip(string(s.ID())))
	}
	if s.TraceID != (record.TraceID{}) {
		facts = append(facts, "trace "+hex.EncodeToString(s.TraceID[:]))
	}
	return facts
}
