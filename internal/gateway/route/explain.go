package route

import (
	"cmp"
	"fmt"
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
	metCount := make([]int, len(t.rules))
	for i := range t.rules {
		met, unmet := t.rules[i].describeConditions(listener, &head)
		metCount[i] = len(met)
		switch {
		case i == index:
			e.Winner.Reason = cmp.Or(strings.Join(met, ", "), "it has no conditions")
		case len(unmet) == 0:
			e.Outranked = append(e.Outranked, Verdict{i, t.whyLost(i, index)})
		case len(unmet) == 1:
			e.NearMisses = append(e.NearMisses, Verdict{i, "needs " + unmet[0]})
		}
	}
	slices.SortFunc(e.Outranked, func(a, b Verdict) int {
		order, _ := t.compare(b.Rule, a.Rule)
		return order
	})
	slices.SortStableFunc(e.NearMisses, func(a, b Verdict) int { return metCount[b.Rule] - metCount[a.Rule] })
	if index >= 0 && t.rules[index].StripPrefix {
		head.Target = t.AppendReplaced(nil, index, head.Target, cmp.Or(t.rules[index].NewPrefix, "/"))
	}
	e.Target = string(head.Target)
	return e
}

// whyLost says why a rule that a request meets is not the winner.
func (t *Table) whyLost(loser, winner int) string {
	order, reason := t.compare(winner, loser)
	switch {
	case order > 0:
		return reason
	case t.rules[loser].PlainOnly:
		return "it ranks below another route, in whose place the redirect to HTTPS answers"
	}
	return "a redirect of plain traffic to HTTPS comes first"
}

// compare is positive if rule i is more specific than rule j, and names the step that decides.
func (t *Table) compare(i, j int) (order int, reason string) {
	a, b := &t.rules[i], &t.rules[j]
	count := func(is bool) int {
		if is {
			return 1
		}
		return 0
	}
	for _, step := range []struct {
		a, b   int
		reason string
	}{
		{count(a.host != "" && !a.wildcard), count(b.host != "" && !b.wildcard), "an exact host comes first"},
		{count(a.host != ""), count(b.host != ""), "a wildcard host comes before any host"},
		{len(a.host), len(b.host), "a longer wildcard host comes first"},
		{count(a.exact), count(b.exact), "an exact path comes first"},
		{len(a.path), len(b.path), "a longer path prefix comes first"},
		{count(len(a.Methods) > 0), count(len(b.Methods) > 0), "a route that names methods comes first"},
		{len(a.headers), len(b.headers), "a route with more headers comes first"},
	} {
		if step.a != step.b {
			return step.a - step.b, step.reason
		}
	}
	return j - i, "it is as specific, but later in the file"
}

// describeConditions puts each of the rule's conditions in words, and sorts them by whether a request meets them.
func (r *rule) describeConditions(listener string, h *message.Head) (met, unmet []string) {
	condition := func(applies, holds bool, words string) {
		if applies && holds {
			met = append(met, words)
		} else if applies {
			unmet = append(unmet, words)
		}
	}
	host := string(appendHost(nil, h.Authority))
	hostMet := host == r.host
	if r.wildcard {
		hostMet = len(host) > len(r.host) && strings.HasSuffix(host, r.host)
	}
	path := string(appendDecoded(nil, h.Target[:pathLen(h.Target)]))
	pathMet := strings.HasPrefix(path, "/") && (path == r.path || !r.exact && strings.HasPrefix(path, r.path+"/"))

	condition(r.Listener != "", r.Listener == listener, "listener "+r.Listener)
	condition(r.host != "", hostMet, "host "+r.Host)
	condition(r.Path != "", pathMet, "path "+r.Path)
	condition(r.PathPrefix != "", pathMet, "path prefix "+r.PathPrefix)
	condition(r.GRPCService != "", pathMet, "gRPC call to "+strings.TrimPrefix(r.path, "/"))
	condition(r.GRPCService != "", h.IsGRPC(), "content type application/grpc")
	condition(len(r.Methods) > 0, slices.Contains(r.Methods, string(h.Method)), "method "+strings.Join(r.Methods, " or "))
	for _, want := range r.headers {
		condition(true, want.isIn(h), fmt.Sprintf("header %s: %s", want.name, want.value))
	}
	return met, unmet
}

func (want header) isIn(h *message.Head) bool {
	if want.name == upgradeName {
		for protocol := range message.Members(h.Upgrade) {
			if message.EqualFold(protocol, want.value) {
				return true
			}
		}
	}
	return slices.ContainsFunc(h.Fields, func(f message.Field) bool {
		return message.EqualFold(f.Name, want.name) && string(f.Value) == want.value
	})
}
