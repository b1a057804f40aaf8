package route

// A redirect to HTTPS that is limited to plain traffic beats every rule that is not so limited. It stands
// in for such a rule once that has won, so no request moves from one other rule to another.

// redirectFor returns the redirect that takes a request from the rule that ranks first, or else that rule.
func (q *query) redirectFor(first int, path []byte) int {
	if first < 0 || q.table.rules[first].PlainOnly {
		return first
	}
	q.table.redirects.collect(q.head.Authority, q.Scratch)
	if redirect := q.lookUp(path); redirect >= 0 {
		return redirect
	}
	q.table.hosts.collect(q.head.Authority, q.Scratch)
	return first
}

func (r *rule) upgrades() bool { return r.PlainOnly && r.ToHTTPS }
