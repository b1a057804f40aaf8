package nginx

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	gatewayroute "github.com/fullbore-go/fullbore/internal/gateway/route"
)

// currentTarget is the path and query that the request has come to.
func (r *request) currentTarget() target {
	return target{r.simplify(r.path).mapText(escapePath), r.query, r.keepsQuery}
}

func (t target) usesRest() bool { return t.path.has(restOfPath) || t.query.has(restOfPath) }

// newPrefix returns the text that stands in place of a prefix, if that is all that the target changes.
func (t target) newPrefix(prefix string) (string, bool) {
	start, replacesPrefix := t.path.cutSuffix(restOfPath)
	if before, addsPrefix := t.path.cutSuffix(wholePath); addsPrefix {
		start, replacesPrefix = before+template(escapePath(prefix)), true
	}
	keepsSegments := strings.HasSuffix(string(start), "/") && !strings.Contains(string(start), "//")
	return strings.TrimSuffix(string(start), "/"), replacesPrefix && start.isConstant() && keepsSegments && t.query == "" && t.keepsQuery
}

// needsRegex reports whether a route under this prefix needs the rest of the path as a group.
func (plan *prefixPlan) needsRegex(r route) bool {
	start, replacesPrefix := r.target.newPrefix(plan.start)
	redirectsToRoot := r.Redirect != nil && start == ""
	return r.target.usesRest() && (!replacesPrefix || redirectsToRoot || plan.start == "/")
}

// spellTarget sets the keys that give the route's target, for an entry that is matched by path.
func (r *route) spellTarget(e entry, path match) error {
	t := r.target
	r.target = target{}
	if e.kind == byWholePath && t.path == template(escapePath(e.start)) {
		t.path = wholePath
	}
	// The group holds the slash, as in "rewrite ^/a(/.*) $1". The gateway wants one in front, and does not double it.
	if strings.HasPrefix(string(t.path), mark+"param ") && (r.Redirect == nil || r.Redirect.Scheme+r.Redirect.Host != "") {
		t.path = "/" + t.path
	}
	if r.Redirect != nil {
		to := *r.Redirect
		r.Redirect = &to
	}
	prefix, replacesPrefix := t.newPrefix(e.start)
	replacesPrefix = replacesPrefix && path.PathPrefix != "" && gatewayroute.IsPath(prefix+"/")
	switch {
	case r.Respond != nil:
	case t == unchanged && r.Redirect != nil && *r.Redirect == redirect{Status: r.Redirect.Status}:
		return errors.New("it redirects to the same URL")
	case t == unchanged:
	case replacesPrefix && r.Redirect != nil:
		r.Redirect.Prefix = prefix
	case replacesPrefix && prefix == "":
		r.StripPrefix = true
	case replacesPrefix:
		r.Rewrite.Prefix = prefix
	case t.usesRest() && !strings.HasSuffix(path.PathRegex, "(?P<rest>.*)"):
		return errors.New("the new path needs a part of the old one that no group holds")
	case r.Redirect != nil:
		r.Redirect.Path = t.forRedirect()
		return t.check(true)
	default:
		r.Rewrite.Path = t.forRewrite()
		return t.check(false)
	}
	return nil
}

// forRedirect spells redirect.path, which keeps the query only if it has no "?".
func (t target) forRedirect() string {
	switch {
	case !t.keepsQuery:
		return (t.path + "?" + t.query).String()
	case t.query != "":
		return (t.path + "?" + t.query + "&" + wholeQuery).String()
	}
	return t.path.String()
}

// forRewrite spells rewrite.path, which keeps the query unless it ends in "?".
func (t target) forRewrite() string {
	text := t.path
	if t.query != "" {
		text += "?" + t.query
	}
	switch {
	case !t.keepsQuery:
		text += "?"
	case t.query.has(pathAndQuery): // which the gateway takes for the query's place
		text += "&" + wholeQuery
	}
	return text.String()
}

// check refuses what the gateway would.
func (t target) check(isRedirect bool) error {
	sample := func(t template) string {
		parts := strings.Split(string(t.replace(wholePath, "/path")), mark)
		for i := 1; i < len(parts); i += 2 {
			parts[i] = "x"
		}
		return strings.Join(parts, "")
	}
	path := sample(t.path)
	if !message.IsTarget([]byte(path+"?"+sample(t.query))) || !isRedirect && !gatewayroute.IsPath(path) {
		return fmt.Errorf("%s is not a path that starts with / and has no dot segment or fragment", t.path)
	}
	return nil
}
