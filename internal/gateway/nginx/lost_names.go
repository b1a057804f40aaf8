package nginx

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// A lostName is a regex, or a name such as www.*, in server_name.
type lostName struct {
	directive *conf.Directive
	name      string
}

// fixedDomain is the end of a regex such as ^(.+)\.example\.com$.
var fixedDomain = regexp.MustCompile(`(?:\\\.[\w-]+)+\$$`)

// wildcard returns a host that covers all that the name matches, or nothing if there is none.
func (n lostName) wildcard() string {
	domain := strings.NewReplacer(`\`, "", "$", "").Replace(strings.ToLower(fixedDomain.FindString(n.name)))
	if strings.Contains(n.name, "|") || !isHost(strings.TrimPrefix(domain, ".")) {
		return ""
	}
	return "*" + domain
}

// standInsForLostNames reports those names. Their hosts would go to the default server, and might reach the same app
// there. So if their own server refused any request, a stand-in takes them, and refuses all.
func (t *translator) standInsForLostNames() (standIns []*server) {
	const reason = "routes match exact hosts and *.name, and not %s"
	for _, s := range t.servers {
		for _, lost := range s.lostNames {
			standIn := &server{scope: s.scope, closedBy: blockedBy(lost.directive, reason, lost.name)}
			if wildcard := lost.wildcard(); wildcard != "" {
				standIn.hosts = []string{wildcard}
			}
			t.lose(lost.directive, reason, lost.name)
			for _, l := range t.listeners {
				if l.has[s] && l.defaultServer != s && slices.ContainsFunc(leaves((&site{t, s, l, ""}).routes()), (*route).mayRefuse) {
					l.addStandIn(standIn)
				}
			}
			standIns = append(standIns, standIn)
		}
	}
	return standIns
}

// addStandIn gives it only hosts that no server names, since nginx tries regexes last.
func (l *listener) addStandIn(s *server) {
	switch {
	case s.hosts == nil:
		l.defaultServer = s
	case l.byHost[s.hosts[0]] == nil && l.wildcardServer(s.hosts[0]) == nil:
		l.byHost[s.hosts[0]] = s
	}
	l.has[s] = true
}
