package route

// A redirect to HTTPS that is limited to plain traffic takes priority over every rule that is not. It is
// looked up only after such a rule has won, so the ranking among the other rules does not change.

// redirectFor returns the redirect to HTTPS that overrides the best rule, or else that rule.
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

func (r *rule) redirectsToHTTPS() bool { return r.PlainOnly && r.ToHTTPS }
