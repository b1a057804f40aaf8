package route

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// An Explanation says where a request goes, and why.
type Explanation struct {
	// Winner is the rule that Match picks, with the conditions met. Its Rule is -1 if there is none.
	Winner Verdict
	// Cause is why there is no winner.
	Cause message.Cause
	// Guard is, for BadRequest, the rule that another variant picks. It is -1 if there were too many to try, or
	// several overrides of the method.
	Guard int
	// Target is what the server is sent.
	Target string
	// Params holds the parameters of the winner, each as name=value.
	Params []string
	// Outranked holds the other rules that the request meets, the best first, with why each lost.
	Outranked []Verdict
	// NearMisses holds the rules with one condition unmet, those with the most met first.
	NearMisses []Verdict
}

// A Verdict is what became of one rule.
type Verdict struct {
	Rule   int
	Reason string
}

// Explain routes a request as Match does, and gives the reasons. It leaves h unchanged.
func (t *Table) Explain(listener string, h *message.Head) Explanation {
	var head message.Head
	var s Scratch
	head.CopyFrom(h, nil)
	index, cause := t.Match(listener, &head, &s)
	e := Explanation{Winner: Verdict{Rule: index}, Cause: cause, Guard: -1}
	if cause == message.BadRequest {
		e.Guard = s.variants.guard
		return e
	}
	requested := host{name: string(appendHost(nil, head.Authority))}
	metCount := make([]int, len(t.rules))
	for i := range t.rules {
		met, unmet := t.describeConditions(&t.rules[i], listener, &head)
		metCount[i] = len(met)
		switch {
		case i == index:
			e.Winner.Reason = cmp.Or(strings.Join(met, ", "), "it has no conditions")
		case len(unmet) == 0:
			e.Outranked = append(e.Outranked, Verdict{i, t.whyLost(i, index, requested)})
		case len(unmet) == 1:
			e.NearMisses = append(e.NearMisses, Verdict{i, "needs " + unmet[0]})
		}
	}
	slices.SortFunc(e.Outranked, func(a, b Verdict) int {
		order, _ := t.compare(b.Rule, a.Rule, requested)
		return order
	})
	slices.SortStableFunc(e.NearMisses, func(a, b Verdict) int { return metCount[b.Rule] - metCount[a.Rule] })
	if index >= 0 {
		e.Params = t.describeParams(index, head.Target)
	}
	if index >= 0 && t.rules[index].StripPrefix {
		head.Target = t.AppendReplaced(nil, index, head.Target, cmp.Or(t.rules[index].NewPrefix, "/"))
	}
	e.Target = string(head.Target)
	return e
}

// whyLost says why a rule that a request meets is not the winner.
func (t *Table) whyLost(loser, winner int, h host) string {
	order, reason := t.compare(winner, loser, h)
	switch {
	case order > 0:
		return reason
	case t.rules[loser].PlainOnly:
		return "it ranks below another route, in whose place the redirect to HTTPS answers"
	}
	return "a redirect of plain traffic to HTTPS comes first"
}

func (t *Table) describeParams(index int, target []byte) (params []string) {
	var s Scratch
	for _, name := range ParamNames(t.rules[index].ParamSources) {
		if name != "0" {
			p, _ := t.Param(index, name)
			params = append(params, name+"="+string(s.ParamValue(p, target)))
		}
	}
	return params
}

// bestHost returns the most specific of the rule's hosts that a request's host meets.
func (r *rule) bestHost(requested host) (best host, met bool) {
	for _, h := range r.hosts {
		if h.holds(requested) && best.holds(h) {
			best, met = h, true
		}
	}
	return best, met
}

// compare is positive if rule i is more specific than rule j on a host, and names the step that decides.
func (t *Table) compare(i, j int, requested host) (order int, reason string) {
	a, b := &t.rules[i], &t.rules[j]
	hostA, _ := a.bestHost(requested)
	hostB, _ := b.bestHost(requested)
	shared := min(len(a.regexes), len(b.regexes))
	regexOrder, templateOrder, literalOrder := 0, 0, 0
	if !slices.Equal(a.regexes[:shared], b.regexes[:shared]) {
		regexOrder = j - i
	}
	if a.kind == templatePath {
		templateOrder = compareTemplates(a.path, b.path)
	}
	if a.kind == prefixPath {
		literalOrder = compareTemplates(a.path, b.path)
	}
	const literalFirst = "a literal segment comes before a {name} in its place"
	for _, step := range []struct {
		a, b   int
		reason string
	}{
		{count(hostA.name != "" && !hostA.wildcard), count(hostB.name != "" && !hostB.wildcard), "an exact host comes first"},
		{count(hostA.name != ""), count(hostB.name != ""), "a wildcard host comes before any host"},
		{len(hostA.name), len(hostB.name), "a longer wildcard host comes first"},
		{count(a.kind == exactPath), count(b.kind == exactPath), "an exact path comes first"},
		{count(a.kind == templatePath), count(b.kind == templatePath), "a path with {name} segments comes first"},
		{templateOrder, 0, literalFirst},
		{regexOrder, 0, "an earlier regex comes first"},
		{len(a.regexes), len(b.regexes), "a regex comes first"},
		{a.depth(), b.depth(), "a longer path prefix comes first"},
		{literalOrder, 0, literalFirst},
		{count(len(a.Methods) > 0), count(len(b.Methods) > 0), "a route that names methods comes first"},
		{len(a.headers), len(b.headers), "a route with more headers comes first"},
		{len(a.query), len(b.query), "a route with more query parameters comes first"},
		{len(a.cookies), len(b.cookies), "a route with more cookies comes first"},
	} {
		if step.a != step.b {
			return step.a - step.b, step.reason
		}
	}
	return j - i, "it is as specific, but later in the file"
}

// describeConditions puts each of a rule's conditions in words, and sorts them by whether a request meets them.
func (t *Table) describeConditions(r *rule, listener string, h *message.Head) (met, unmet []string) {
	condition := func(applies, holds bool, words string) {
		if applies && holds {
			met = append(met, words)
		} else if applies {
			unmet = append(unmet, words)
		}
	}
	v := &t.attributeIndex
	var s Scratch
	v.observe(listener, h, &s)
	pairs := func(kind, separator string, wanted []pair, numbers *index[index[attribute]]) {
		for _, p := range wanted {
			condition(true, slices.Contains(s.attributes, *numbers.at(p.name).at(p.value)), kind+" "+p.name+separator+p.value)
		}
	}
	_, hostMet := r.bestHost(host{name: string(appendHost(nil, h.Authority))})
	path := appendDecoded(nil, h.Target[:pathLen(h.Target)])
	isPath := bytes.HasPrefix(path, []byte{'/'})
	pathMet := isPath && meetsTemplate(r.path, r.whole, path)

	condition(r.Listener != "", r.Listener == listener, "listener "+r.Listener)
	condition(r.hosts[0].name != "", hostMet, "host "+r.Host+strings.Join(r.Hosts, " or "))
	condition(r.Path != "", pathMet, "path "+r.Path)
	condition(r.PathPrefix != "", pathMet, "path prefix "+r.PathPrefix)
	condition(r.GRPCService != "", pathMet, "gRPC call to "+strings.TrimPrefix(r.path, "/"))
	for _, re := range r.regexes {
		condition(true, isPath && re.asWritten.matches(s.subject(path)), "path regex "+re.text)
	}
	condition(r.GRPCService != "", h.IsGRPC(), "content type application/grpc")
	condition(len(r.Methods) > 0, slices.Contains(r.Methods, string(h.Method)), "method "+strings.Join(r.Methods, " or "))
	pairs("header", ": ", r.headers, &v.headers)
	pairs("query", "=", r.query, &v.query.exact)
	pairs("cookie", "=", r.cookies, &v.cookies.exact)
	return met, unmet
}
