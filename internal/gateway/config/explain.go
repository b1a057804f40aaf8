package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// maxVerdicts is how many routes each list of an explanation shows.
const maxVerdicts = 10

// Explain says which route of a valid Config a request takes and why, in lines of text.
//
// The request reads "GET https://host/path", where the method is optional, and each header reads
// "Name: value". A grpc:// or grpcs:// URL is a gRPC call. Without a listener's name, the URL's
// port and scheme pick one.
func Explain(c *Config, request string, headers []string, listener string) (text string, routed bool, err error) {
	head, target, err := parseRequest(request, headers)
	if err != nil {
		return "", false, err
	}
	c = c.withIncludes().flatFor(newReport(nil))
	names := c.listenerNames()
	if listener == "" {
		listener = names[c.listenerFor(target)]
	} else if !slices.Contains(names, listener) {
		return "", false, fmt.Errorf("there is no listener %q%s", listener, newReport(nil).Hint(listener, names))
	}
	if l := c.Listen[slices.Index(names, listener)]; Relays(l) {
		return printable.Line(fmt.Sprintf("listener %s speaks %s, and sends everything to upstream %q", listener, l.Protocol, l.Upstream)) + "\n", true, nil
	}
	table := route.NewTable(Rules(c))
	e := table.Explain(listener, head)
	c.explainRewrite(&e, table, *head)
	lines := []string{fmt.Sprintf("%s %s://%s%s on listener %s", head.Method, target.Scheme(), head.Authority, head.Target, listener)}
	lines = append(lines, c.describeOutcome(e)...)
	if e.Winner.Rule >= 0 {
		if len(e.Params) > 0 {
			lines = append(lines, "  parameters: "+strings.Join(e.Params, ", "))
		}
		lines = append(lines, c.describeInheritance(e.Winner.Rule)...)
	}
	// The groups around the winner always match too.
	e.Outranked = slices.DeleteFunc(e.Outranked, func(v route.Verdict) bool { return c.isWithin(e.Winner.Rule, v.Rule) })
	lines = append(lines, c.describeVerdicts("Routes that also match:", e.Outranked)...)
	lines = append(lines, c.describeVerdicts("Routes that miss by one condition:", e.NearMisses)...)
	for i := range lines {
		lines[i] = printable.Line(lines[i])
	}
	return strings.Join(lines, "\n") + "\n", e.Winner.Rule >= 0 && !NotFound(&c.Routes[e.Winner.Rule]), nil
}

func parseRequest(request string, headers []string) (*message.Head, endpoint.Endpoint, error) {
	method, url, found := strings.Cut(strings.TrimSpace(request), " ")
	if !found || !message.IsToken([]byte(method)) {
		method, url = "", request
	}
	url = strings.TrimSpace(url)
	if strings.HasPrefix(url, "/") {
		url = "localhost" + url
	}
	e, err := endpoint.ParseLenient(url)
	if err != nil {
		return nil, e, fmt.Errorf("the request should read like 'GET https://host/path': %w", err)
	}
	h := &message.Head{Method: []byte(strings.ToUpper(cmp.Or(method, "GET"))), Authority: []byte(e.Authority()), Target: []byte(e.Target)}
	for _, line := range headers {
		if err := addHeader(h, line); err != nil {
			return nil, e, err
		}
	}
	if e.Protocol == endpoint.GRPC {
		h.Method = []byte(strings.ToUpper(cmp.Or(method, "POST")))
		h.Fields = append(h.Fields, message.NewField("content-type", "application/grpc"))
	}
	return h, e, nil
}

func addHeader(h *message.Head, line string) error {
	f, err := headerline.Parse(line)
	switch {
	case err != nil:
		return fmt.Errorf("a header: %w", err)
	case f.Kind == message.Host:
		h.Authority = f.Value
	case f.Kind == message.Upgrade:
		h.Upgrade = f.Value
	default:
		h.Fields = append(h.Fields, f)
	}
	return nil
}

// listenerFor prefers a listener on the URL's port, and then one that agrees on TLS.
func (c *Config) listenerFor(target endpoint.Endpoint) int {
	onPort := slices.IndexFunc(c.Listen, func(l Listener) bool {
		s, err := parseSocket(l.Address)
		return err == nil && s.port == target.Port
	})
	if onPort >= 0 {
		return onPort
	}
	return max(0, slices.IndexFunc(c.Listen, func(l Listener) bool { return !Relays(l) && HasTLS(l) == target.TLS }))
}

func (c *Config) describeOutcome(e route.Explanation) []string {
	i := e.Winner.Rule
	switch {
	case i >= 0 && NotFound(&c.Routes[i]):
		return []string{
			fmt.Sprintf("meets no child of %s, and gets 404 once it has passed the guards", c.routeAndLine(i)),
			"  matched: " + e.Winner.Reason,
		}
	case i >= 0 && c.Routes[i].respondsItself():
		return []string{fmt.Sprintf("takes %s, which answers by itself", c.routeAndLine(i)), "  matched: " + e.Winner.Reason}
	case i >= 0:
		return []string{
			fmt.Sprintf("takes %s to %s", c.routeAndLine(i), describeTargets(c.Routes[i])),
			"  matched: " + e.Winner.Reason,
			"  sent as: " + e.Target,
		}
	case e.Cause == message.NoRoute:
		return []string{"matches no route, and gets 404 (for gRPC, UNIMPLEMENTED)"}
	case e.Guard >= 0:
		return []string{"gets 400: a server could take it for a request to " + c.routeAndLine(e.Guard) + ", which is guarded"}
	}
	return []string{"gets 400: its path, method, query or cookies have too many readings to rule out the guarded routes"}
}

// describeInheritance has a line for each group that gives route i something, the innermost first.
func (c *Config) describeInheritance(i int) (lines []string) {
	for group := c.groupOf(i); group >= 0; group = c.groupOf(group) {
		var keys []string
		for _, k := range routeKeys() {
			isGuard := k.rule == addsUp && !k.in(&c.Routes[group]).IsZero()
			if isGuard || c.writerOf(i, k.name) == group && !k.in(&c.Routes[i]).IsZero() {
				keys = append(keys, k.name)
			}
		}
		if len(keys) == 0 {
			keys = []string{"nothing"}
		}
		lines = append(lines, fmt.Sprintf("  inherited from %s: %s", c.routeAndLine(group), strings.Join(keys, ", ")))
	}
	return lines
}

func (c *Config) describeVerdicts(title string, verdicts []route.Verdict) []string {
	if len(verdicts) == 0 {
		return nil
	}
	lines := []string{"", title}
	for _, v := range verdicts[:min(len(verdicts), maxVerdicts)] {
		lines = append(lines, "  "+c.routeAndLine(v.Rule)+": "+v.Reason)
	}
	if len(verdicts) > maxVerdicts {
		lines = append(lines, fmt.Sprintf("  and %d more", len(verdicts)-maxVerdicts))
	}
	return lines
}

func describeTargets(r Route) string {
	if r.Files != nil {
		return describeFiles(r)
	}
	if len(r.Split) == 0 {
		return fmt.Sprintf("upstream %q", r.Upstream)
	}
	parts := make([]string, len(r.Split))
	for i, share := range r.Split {
		parts[i] = fmt.Sprintf("upstream %q (weight %d)", share.Upstream, share.Weight)
	}
	return strings.Join(parts, " or ")
}
