package main

import (
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// manyRoutes has no catch-all route, so a request that is routed wrongly fails.
func manyRoutes(r *rig) error {
	const inUse = 1000
	origin, err := r.startHTTPOrigin(true)
	if err != nil {
		return err
	}
	var contenders []contender
	for _, routes := range []int{10, 10_000} {
		var yaml strings.Builder
		fmt.Fprintf(&yaml, "upstreams: {origin: {servers: ['http://%s']}}\nroutes:\n", origin)
		for i := range routes {
			fmt.Fprintf(&yaml, "  - {match: {path_prefix: %s}, upstream: origin}\n", routePrefix(i))
		}
		gateway, err := r.startConfigured(yaml.String())
		if err != nil {
			return err
		}
		// Each connection walks the targets from the first, so it must make enough requests to reach the last.
		t := traffic{requests: 32 * inUse, connections: 32}
		for i := range inUse {
			t.targets = append(t.targets, routePrefix(i*7919%routes)+"/2048") // a prime step scatters them
		}
		contenders = append(contenders, r.through(figure.Count(uint64(routes))+" routes", gateway, t))
	}
	return r.noteRatio(contenders, 1.2)
}

func routePrefix(i int) string { return fmt.Sprintf("/team%02d/service%05d", i%100, i) }
