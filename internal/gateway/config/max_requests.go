package config

import "github.com/fullbore-go/fullbore/internal/input/yamlfile"

// MaxRequestsAuto is an Upstream's MaxRequests for the word auto.
const MaxRequestsAuto = yamlfile.Auto

func (c *Config) checkAutoLimits(r *report, upstreams []string) {
	var protocols map[string]Protocol
	for _, name := range upstreams {
		if c.Upstreams[name].MaxRequests != MaxRequestsAuto {
			continue
		}
		if protocols == nil {
			protocols = c.upstreamProtocols()
		}
		if p := protocols[name]; p == Frame || p == TCP {
			r.Addf(upstreamsPath.Key(name).Key("max_requests"), "max_requests: auto is for HTTP and gRPC; give a %s upstream a number", p)
		}
	}
}
