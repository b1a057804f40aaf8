package upstream

// A Role says when a server is given requests. It comes from the configuration, where a State is observed.
type Role uint8

// The roles, in the order in which servers are tried.
const (
	Primary Role = iota
	Backup       // only while no primary can serve
	Drained      // never; the requests that it has finish
)

// A tier is the servers that one pick chooses among.
type tier struct {
	role   Role
	onlyUp bool
}

// tiers are tried in order. A backup that is up comes before a primary that is probably down.
var tiers = [...]tier{{Primary, true}, {Backup, true}, {Primary, false}, {Backup, false}}

// inTier reports whether the server at an index belongs to t.
func (b *Balancer) inTier(i int, t tier) bool {
	if b.roles[i] != t.role {
		return false
	}
	p := b.pools[i]
	state := p.Server.State(p.loop.Now())
	return state == Up || !t.onlyUp && state != Unhealthy
}

// takesRequests reports whether a new request may go to a server that it has a reason to prefer.
func (b *Balancer) takesRequests(p *Pool) bool {
	b.Refresh()
	for _, role := range [...]Role{Primary, Backup} {
		anyUp := false
		for i := range b.pools {
			isUp := b.inTier(i, tier{role, true})
			if isUp && b.pools[i] == p {
				return true
			}
			anyUp = anyUp || isUp
		}
		if anyUp {
			return false
		}
	}
	return false
}

// setRole also has a drained server's connections close as soon as they are unused, so that it can be stopped.
func (p *Pool) setRole(role Role) {
	p.role = role
	if role != Drained {
		return
	}
	p.eachPool((*Pool).retireAll)
	for private := range p.private {
		private.eachPool((*Pool).retireAll)
	}
}
