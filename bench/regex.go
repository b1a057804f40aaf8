package main

import (
	"fmt"
	"strings"
)

// regexRoute has no catch-all route, so a request that is routed wrongly fails.
func regexRoute(r *rig) error {
	const missed = 20
	origin, err := r.startHTTPOrigin(true)
	if err != nil {
		return err
	}
	var regexes strings.Builder
	for i := range missed / 2 {
		fmt.Fprintf(&regexes, "  - {match: {path_regex: '^/v%d/(users|teams)/[0-9]+$'}, respond: 500}\n", i)
		fmt.Fprintf(&regexes, "  - {match: {path_regex: '\\.(css|js|png|woff%d)$'}, respond: 500}\n", i)
	}
	regexes.WriteString("  - {match: {path_regex: '^/api/[0-9]+/(store|envelope)$'}, upstream: origin}\n")
	var contenders []contender
	for _, c := range []struct{ name, routes string }{
		{"a prefix", "  - {match: {path_prefix: /api}, upstream: origin}\n"},
		{fmt.Sprintf("a regex behind %d others", missed), regexes.String()},
	} {
		gateway, err := r.startConfigured(fmt.Sprintf("upstreams: {origin: {servers: ['http://%s']}}\nroutes:\n%s", origin, c.routes))
		if err != nil {
			return err
		}
		contenders = append(contenders, r.through(c.name, gateway, traffic{requests: 20_000, targets: []string{"/api/2048/store"}}))
	}
	return r.noteRatio(contenders, 1.2)
}
