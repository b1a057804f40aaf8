package route

import (
	"bytes"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Table holds rules ready for matching. It never changes, so all loops may share one.
type Table struct {
	rules           []rule
	hosts           hostIndex
	redirects       *hostIndex // a second index of only the redirects to HTTPS, or nil
	attributeIndex  attributeIndex
	guarded         bool // some rule is guarded
	guardsGRPC      bool // some rule with a GRPCService is guarded
	maxVariantBytes int
}

// Scratch is the working memory of Match, for one goroutine and any table. Its zero value is ready.
type Scratch struct {
	virtualHosts  []*virtualHost
	attributes    []attribute
	observed      bool // attributes is filled in for the present request
	text          []byte
	path          []byte
	folded        []byte
	toggled       []byte
	foldedToggled []byte
	override      []byte
	variants      variants

	// For patterns.
	found      []branch
	nodes      []*node
	unescaped  []byte
	regexWon   bool // the present variant, as it is spelled, goes to a regex whose guards the request passes
	lastSearch lastSearch

	// For the other readings of a query or of cookies.
	sightings       []sighting
	doubts, flipped []attribute
	judged          int // bytes of variants
}

// NewTable compiles rules. A rule's position is the index that Match returns for it.
func NewTable(rules []Rule) *Table {
	t := &Table{rules: make([]rule, len(rules)), maxVariantBytes: maxVariantBytes}
	for i := range rules {
		r := &t.rules[i]
		r.compile(&rules[i], i)
		t.guarded = t.guarded || r.Guarded
		t.guardsGRPC = t.guardsGRPC || r.Guarded && r.GRPCService != ""
		if r.redirectsToHTTPS() && t.redirects == nil {
			t.redirects = new(hostIndex)
		}
		if len(r.regexes) > 0 {
			t.maxVariantBytes = maxSearchedBytes
		}
	}
	t.fill(&t.hosts, func(*rule) bool { return true })
	if t.redirects != nil {
		t.fill(t.redirects, (*rule).redirectsToHTTPS)
	}
	return t
}

// fill puts the wanted rules into an index.
func (t *Table) fill(hosts *hostIndex, wanted func(*rule) bool) {
	var all []*patterns
	for i := range t.rules {
		r := &t.rules[i]
		if !wanted(r) {
			continue
		}
		for _, h := range r.hosts {
			virtualHost := hosts.at(h)
			if r.isPattern() && virtualHost.patterns == nil {
				virtualHost.patterns = new(patterns)
				all = append(all, virtualHost.patterns)
			}
			switch {
			case !r.isPattern():
				virtualHost.pathsFor(r).expected++
			case r.kind == prefixPath:
				virtualHost.patterns.holdsPrefixes = true
			}
		}
	}
	for i := range t.rules {
		if r := &t.rules[i]; wanted(r) {
			t.insert(hosts, r)
		}
	}
	for _, p := range all {
		p.link()
	}
}

func (t *Table) insert(hosts *hostIndex, r *rule) {
	sets := t.attributeIndex.required(r)
	for _, h := range r.hosts {
		virtualHost := hosts.at(h)
		root := virtualHost.add(r, t.guarded)
		for _, required := range sets {
			root.insert(required, r.rank)
			if !r.hasPath() {
				virtualHost.pathless.insert(required, r.rank)
			}
		}
	}
}

func (s *virtualHost) pathsFor(r *rule) *index[node] {
	if r.whole {
		return &s.exact
	}
	return &s.prefixes
}

// add returns the node that a rule belongs in.
func (s *virtualHost) add(r *rule, guarded bool) *node {
	if s.patterns != nil {
		if root := s.patterns.add(r, guarded); root != nil {
			return root
		}
	}
	root := s.pathsFor(r).at(r.path)
	if guarded && root.best == 0 && root.next == nil {
		s.addFolded(r, root)
	}
	return root
}

// Match returns the index of the most specific rule that a request meets. If index is negative,
// cause is NoRoute, or BadRequest for a request that a server could take for one of another, guarded
// rule. Match resolves the dot segments of h.Target in place, and changes no other byte.
func (t *Table) Match(listener string, h *message.Head, s *Scratch) (index int, cause message.Cause) {
	var q query // filled in place: copying a literal stalls on the stores that made it
	q.table = t
	q.listener = listener
	q.head = h
	q.Scratch = s
	index, refused := q.run()
	switch {
	case refused:
		return -1, message.BadRequest
	case index < 0:
		return -1, message.NoRoute
	}
	return index, message.Finished
}

// A query is the search for one request's rule.
type query struct {
	table    *Table
	listener string
	head     *message.Head
	*Scratch
}

// run returns the rule that the request meets, or -1. If it is refused, q.variants says why.
func (q *query) run() (index int, refused bool) {
	q.observed = false
	q.table.hosts.collect(q.head.Authority, q.Scratch)
	if len(q.head.Target) == 0 || q.head.Target[0] != '/' {
		for _, virtualHost := range q.virtualHosts {
			if index := q.winner(&virtualHost.pathless); index >= 0 {
				return index, false
			}
		}
		return -1, false
	}
	var path []byte
	q.head.Target, path = resolveTarget(q.head.Target)
	index = q.lookUp(path)
	if q.table.redirects != nil {
		index = q.redirectFor(index, path)
		if index >= 0 && q.table.rules[index].redirectsToHTTPS() {
			return index, false // guards apply when the client comes back over HTTPS
		}
	}
	if !q.table.guarded {
		return index, false
	}
	return index, q.evades(path, index) || index >= 0 && q.table.attributeIndex.hasPairs() && q.evadesByPairs(path, index)
}

func (q *query) lookUp(path []byte) int {
	if bytes.IndexByte(path, '%') >= 0 {
		q.path = appendDecoded(q.path[:0], path)
		path = q.path
	}
	for _, virtualHost := range q.virtualHosts {
		if index := q.winner(virtualHost.exact.find(path)); index >= 0 {
			return index
		}
		if virtualHost.patterns != nil {
			if index := q.lookUpPatterns(virtualHost.patterns, path); index >= 0 {
				return index
			}
		}
		for n := range prefixesOf(&virtualHost.prefixes, path) {
			if index := q.winner(n); index >= 0 {
				return index
			}
		}
	}
	return -1
}

// winner returns the best rule of n, which may be nil, that the request meets, or -1.
func (q *query) winner(n *node) int {
	if n == nil {
		return -1
	}
	if n.next != nil && !q.observed {
		q.table.attributeIndex.observe(q.listener, q.head, q.Scratch)
		q.observed = true
	}
	if best := n.search(q.attributes); best != 0 {
		return best.index()
	}
	return -1
}
