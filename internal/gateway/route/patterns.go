package route

// patterns holds the rules of one host that have {name} segments or regexes. A host without any has none,
// and its requests never come here.
type patterns struct {
	templates trieIndex // of whole paths
	regexes   regexList
	// prefixes holds all of the host's prefixes if any has a {name} segment, since they rank by length alike.
	prefixes      trieIndex
	holdsPrefixes bool
}

// A trieIndex holds leaves by their paths, and by their folded paths if any rule is guarded.
type trieIndex struct {
	asWritten, folded segmentTrie
	leaves            []*leaf
}

func (x *trieIndex) leafFor(r *rule, guarded bool) *leaf {
	branch := x.asWritten.at(r.path)
	if len(branch.leaves) == 0 {
		l := new(leaf)
		branch.leaves = []*leaf{l}
		x.leaves = append(x.leaves, l)
		if guarded {
			folded := x.folded.at(foldPath(r.path))
			folded.leaves = append(folded.leaves, l)
		}
	}
	return branch.leaves[0]
}

// add makes room for a rule, and returns nil if it belongs among the plain ones. The node is valid until the next call.
func (p *patterns) add(r *rule, guarded bool) *node {
	switch {
	case r.kind == templatePath && len(r.regexes) > 0:
		return p.templates.leafFor(r, guarded).regexes.add(r)
	case r.kind == templatePath:
		return &p.templates.leafFor(r, guarded).node
	case r.kind == regexPath:
		return p.regexes.add(r)
	case r.kind == prefixPath && p.holdsPrefixes:
		return &p.prefixes.leafFor(r, guarded).node
	}
	return nil
}

func (list *regexList) add(r *rule) *node {
	*list = append(*list, regexEntry{rule: r})
	return &(*list)[len(*list)-1].node
}

// link is called once all rules are added.
func (p *patterns) link() {
	p.regexes.link()
	for _, l := range p.templates.leaves {
		l.regexes.link()
	}
}

// lookUpPatterns returns the best rule that a request with this decoded path meets, or -1.
func (q *query) lookUpPatterns(p *patterns, path []byte) int {
	for _, b := range q.branches(&p.templates.asWritten, path, true) {
		if index := q.leafWinner(b.leaves[0], path); index >= 0 {
			return index
		}
	}
	if index := q.regexWinner(p.regexes, path, nil); index >= 0 {
		return index
	}
	return q.lookUpPrefixTrie(p, path)
}

func (q *query) lookUpPrefixTrie(p *patterns, path []byte) int {
	for _, b := range q.branches(&p.prefixes.asWritten, path, false) {
		if index := q.winner(&b.leaves[0].node); index >= 0 {
			return index
		}
	}
	return -1
}

func (q *query) leafWinner(l *leaf, path []byte) int {
	if index := q.regexWinner(l.regexes, path, nil); index >= 0 {
		return index
	}
	return q.winner(&l.node)
}
