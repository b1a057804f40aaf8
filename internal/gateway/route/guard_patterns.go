package route

import (
	"slices"
	"strings"
)

// A pattern takes paths that nobody listed, and its upstream may not be the one that the request goes to. So
// an open pattern never vouches for a variant: the search goes on below it, to the guard that it outranks.

// counts reports whether a variant that meets r is judged by r.
func (q *query) counts(r *rule, matched int) bool {
	return r.Guarded || !r.isPattern() || matched >= 0 && r.samePath(&q.table.rules[matched])
}

// losesToRegex reports whether a rule that the folded variant meets needs no folding for that. The file then
// ranks the request's regex above it on purpose.
func (q *query) losesToRegex(r *rule, matched int) bool {
	if !q.regexWon {
		return false
	}
	return r.meetsPath(q.path, q.Scratch) || r.meetsPath(q.toggled, q.Scratch) && q.table.rules[matched].meetsPath(q.toggled, q.Scratch)
}

// patternGuardOf is guardOf for the patterns of one host. decided is false if no rule there counts.
func (q *query) patternGuardOf(p *patterns, path, toggled []byte, matched int) (guard int, decided bool) {
	if guard := q.toggledGuardIn(&p.templates.asWritten, toggled, matched); guard >= 0 {
		return guard, true
	}
	for _, b := range q.branches(&p.templates.asWritten, path, true) {
		l := b.leaves[0]
		if guard, decided := q.guardAmongRegexes(l.regexes, path, toggled, matched); decided {
			return guard, true
		}
		if guard, decided := q.guardAmong(matched, &l.node); decided {
			return guard, true
		}
	}
	if guard, decided := q.guardAmongRegexes(p.regexes, path, toggled, matched); decided {
		return guard, true
	}
	return q.guardAmongBranches(q.branches(&p.prefixes.asWritten, path, false), matched)
}

// toggledGuardIn returns a guarded template that a path meets once its final slash is toggled, or -1.
func (q *query) toggledGuardIn(templates *segmentTrie, toggled []byte, matched int) int {
	for _, b := range q.branches(templates, toggled, true) {
		for _, l := range b.leaves {
			if guard := q.toggledRegexGuard(l.regexes, toggled, matched); guard >= 0 {
				return guard
			}
		}
		guard, decided := q.guardAmongBranches([]branch{b}, matched)
		if guard >= 0 && matched >= 0 && q.isSetApart(&q.table.rules[matched], &q.table.rules[guard]) {
			return -1
		}
		if decided {
			return guard
		}
	}
	return -1
}

// isSetApart reports whether a template is written for the variant's own final slash, and is otherwise at least
// as specific as the guarded one. An operator who routes both /a/{x} and /a/{x}/ has said that they differ.
func (q *query) isSetApart(r, guarded *rule) bool {
	isAsSpecific := compareTemplates(strings.TrimSuffix(r.path, "/"), strings.TrimSuffix(guarded.path, "/")) >= 0
	return r.kind == templatePath && isAsSpecific && r.meetsPath(q.path, q.Scratch)
}

func (q *query) guardAmongBranches(branches []branch, matched int) (guard int, decided bool) {
	for _, b := range branches {
		q.nodes = q.nodes[:0]
		for _, l := range b.leaves {
			q.nodes = append(q.nodes, &l.node)
		}
		if guard, decided := q.guardAmong(matched, q.nodes...); decided {
			return guard, true
		}
	}
	return -1, false
}

func (q *query) guardAmongRegexes(list regexList, path, toggled []byte, matched int) (guard int, decided bool) {
	index := q.regexWinner(list, path, func(r *rule) bool { return q.counts(r, matched) })
	if index >= 0 && q.isEvaded(index, matched) {
		return index, true
	}
	if guard := q.toggledRegexGuard(list, toggled, matched); guard >= 0 {
		return guard, true
	}
	q.regexWon = index >= 0
	return -1, index >= 0
}

// toggledRegexGuard returns a guarded rule that the variant meets only once its final slash is toggled, or -1.
func (q *query) toggledRegexGuard(list regexList, toggled []byte, matched int) int {
	if !slices.ContainsFunc(list, func(e regexEntry) bool { return q.isEvaded(e.rule.rank.index(), matched) }) {
		return -1
	}
	index := q.regexWinner(list, toggled, func(r *rule) bool { return !r.aboutSlash() && q.counts(r, matched) })
	if index >= 0 && q.isEvaded(index, matched) && !q.table.rules[index].meetsPath(q.path, q.Scratch) {
		return index
	}
	return -1
}

func (r *rule) aboutSlash() bool { return r.regexes[len(r.regexes)-1].aboutSlash }

// foldedPatternGuardOf is patternGuardOf with the case of rules and path ignored. No regex decides for the
// request here: ^/[A-Z]+/ takes /ADMIN/x, and not the /admin/x that a server may read.
func (q *query) foldedPatternGuardOf(p *patterns, path, toggled []byte, matched int) (guard int, decided bool) {
	if guard := q.toggledGuardIn(&p.templates.folded, toggled, matched); guard >= 0 {
		return guard, true
	}
	for _, spelling := range [...][]byte{toggled, path} {
		for _, b := range q.branches(&p.templates.folded, spelling, true) {
			for _, l := range b.leaves {
				if guard := q.foldedRegexGuard(l.regexes, path, toggled, matched); guard >= 0 {
					return guard, true
				}
			}
		}
	}
	if guard, decided := q.guardAmongBranches(q.branches(&p.templates.folded, path, true), matched); decided {
		return guard, true
	}
	if guard := q.foldedRegexGuard(p.regexes, path, toggled, matched); guard >= 0 {
		return guard, true
	}
	return q.guardAmongBranches(q.branches(&p.prefixes.folded, path, false), matched)
}

// foldedRegexGuard returns a guarded rule that the variant meets only once its case is ignored, or -1.
func (q *query) foldedRegexGuard(list regexList, path, toggled []byte, matched int) int {
	for i := range list {
		r := list[i].rule
		if !q.isEvaded(r.rank.index(), matched) || q.winner(&list[i].node) < 0 {
			continue
		}
		met := r.meetsFolded(path, q.Scratch) || !r.aboutSlash() && r.meetsFolded(toggled, q.Scratch)
		if met && !r.meetsPath(q.path, q.Scratch) && !r.meetsPath(q.toggled, q.Scratch) {
			return r.rank.index()
		}
	}
	return -1
}

func (r *rule) meetsFolded(path []byte, s *Scratch) bool {
	if !meetsTemplate(r.foldedPath, r.whole, path) {
		return false
	}
	subject := s.subject(path)
	for _, re := range r.regexes {
		if !re.anyCase().matches(subject) {
			return false
		}
	}
	return true
}
