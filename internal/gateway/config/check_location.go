package config

import "github.com/fullbore-go/fullbore/internal/input/yamlfile"

func (rt *Route) checkRewriteLocation(r *report, at yamlfile.Path) {
	if len(rt.RewriteLocation) > 0 && len(Shares(*rt)) == 0 && rt.Handler == nil {
		r.Addf(at, "rewrite_location has no effect on a route without an upstream")
	}
	for _, from := range sortedNames(rt.RewriteLocation) {
		to := rt.RewriteLocation[from]
		if from == "" || to == "" || !isHeaderValue(to) {
			r.Addf(at.Key(from), `rewrite_location takes the start of a URL and its replacement, as in {"http://app/": /api/}`)
		}
	}
}
