package status

import (
	"html/template"
	"net/url"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/recent"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// A focus is what the page's address asks for: a route, a server, or with neither the whole gateway.
type focus struct {
	route            string
	upstream, server string
	find             string // narrows the whole gateway's tables
}

func focusOf(query url.Values) focus {
	switch {
	case query.Get("server") != "":
		return focus{upstream: query.Get("upstream"), server: query.Get("server")}
	case query.Get("route") != "":
		return focus{route: query.Get("route")}
	}
	return focus{find: strings.TrimSpace(query.Get("find"))}
}

// link is relative, so that the page also works under a proxy's prefix.
func (f focus) link() string {
	switch {
	case f.server != "":
		return "?" + url.Values{"upstream": {f.upstream}, "server": {f.server}}.Encode()
	case f.route != "":
		return "?" + url.Values{"route": {f.route}}.Encode()
	}
	return "?"
}

func (f focus) filter() recent.Filter {
	return recent.Filter{Route: f.route, Upstream: f.upstream, Server: f.server}
}

func leadsTo(r *config.Route, upstream string) bool {
	return slices.ContainsFunc(config.Shares(*r), func(s config.Share) bool { return s.Upstream == upstream })
}

// A link leads to another focus.
type link struct{ Text, To string }

func linkTo(text string, f focus) link { return link{printable.Clip(text, maxText), f.link()} }

// navigation is the way back to the whole gateway, and the search box.
type navigation struct {
	Back bool
	Find string
}

func (n navigation) HTML() (template.HTML, error) { return render("navigation", n) }
