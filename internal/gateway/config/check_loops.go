package config

import (
	"net"
	"strconv"
)

// checkRelayLoops finds a listener for frames or TCP that leads back to itself. Such traffic has no Via
// to end the loop, and one connection would use up the descriptors.
func (c *Config) checkRelayLoops(r *report) {
	onPort := map[uint16][]int{}
	sockets := make([]socket, len(c.Listen))
	for i, l := range c.Listen {
		s, err := parseSocket(l.Address)
		if err == nil && Relays(l) {
			sockets[i] = s
			onPort[s.port] = append(onPort[s.port], i)
		}
	}
	visited, onPath := map[int]bool{}, map[int]bool{}
	var follow func(listener int)
	follow = func(listener int) {
		if visited[listener] {
			return
		}
		visited[listener] = true
		onPath[listener] = true
		upstream := c.Listen[listener].Upstream
		for i, server := range c.Upstreams[upstream].Servers {
			target := socketOf(server)
			for _, next := range onPort[target.port] {
				switch {
				case target.port == 0 || !target.reaches(sockets[next]):
				case onPath[next]:
					r.Addf(serverURLPath(upstream, i),
						"server %d of upstream %q is the gateway's own listener %s, so connections would go in circles", i+1, upstream, c.Listen[next].Address)
				default:
					follow(next)
				}
			}
		}
		onPath[listener] = false
	}
	for i := range c.Listen {
		follow(i)
	}
}

// socketOf is where a server listens. Its port is 0 if it has none, or its URL is not valid.
func socketOf(server Server) socket {
	e, err := EndpointOf(server)
	if err != nil {
		return socket{}
	}
	s, err := parseSocket(net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))))
	if err != nil {
		return socket{}
	}
	return s
}
