package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// EndpointOf reads the server's URL, which may only say where the server is.
func EndpointOf(s Server) (endpoint.Endpoint, error) {
	e, err := endpoint.Parse(s.URL)
	switch {
	case err != nil:
		return e, err
	case e.User != nil:
		return e, errors.New("a server's URL cannot hold credentials; remove them, and have clients send Authorization")
	case e.Target != "/" || e.Unix == "" && strings.Contains(s.URL, "#"):
		return e, fmt.Errorf("a server's URL cannot have a path or query, since each request keeps its own; write %s://%s",
			e.Scheme(), e.Authority())
	}
	return e, nil
}

// WithServers returns an upstream of full, which has its defaults filled in, with other servers. It makes
// the checks that depend on the servers, reads no file, and does not change full. An error is
// [yamlfile.Problems].
func WithServers(full *Config, name string, servers []Server) (Upstream, error) {
	r := newReport(nil)
	at := upstreamsPath.Key(name)
	u, known := full.Upstreams[name]
	if !known {
		r.Addf(at, "there is no upstream %q%s", name, r.Hint(name, full.upstreamNames()))
		return Upstream{}, r.Err()
	}
	protocol := ProtocolOf(u)
	yamlfile.CheckValues(r.Report, &servers, at.Key("servers"))
	u.Servers = filledSlice(servers, fillServer)
	u.checkServers(r, at, name)
	for i, server := range servers {
		spoken := server.protocol()
		if spoken != "" && spoken != protocol {
			r.Addf(serverURLPath(name, i), "server %d speaks %s, and upstream %q %s; only a reload can change that", i+1, spoken, name, protocol)
		}
	}
	changed := Config{Listen: full.Listen, Admin: full.Admin, Upstreams: map[string]Upstream{}}
	for _, l := range full.Listen {
		changed.Upstreams[l.Upstream] = full.Upstreams[l.Upstream]
	}
	changed.Upstreams[name] = u
	changed.checkAdminIsNoServer(r, name)
	changed.checkRelayLoops(r)
	if r.Failed() {
		return Upstream{}, r.Err()
	}
	return u, nil
}

func serverURLPath(upstream string, i int) yamlfile.Path {
	return upstreamsPath.Key(upstream).Key("servers").Index(i).Key("url")
}
