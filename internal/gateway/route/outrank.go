package route

import (
	"bytes"
	"cmp"
	"net/url"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// An Outranking is a rule with a pattern that takes requests of a guarded prefix or regex, without its guards.
type Outranking struct {
	Rule, Guard int
	// Path is an example, decoded.
	Path string
}

// Outrankings finds each such rule, with the first guard that it outranks. It leaves out a template that spells
// the whole prefix, as /admin/{page} does: that exception is made on purpose.
func (t *Table) Outrankings() (found []Outranking) {
	known := shortPaths{}
	var guarded []*rule
	for i := range t.rules {
		if r := &t.rules[i]; r.Guarded && r.kind <= regexPath {
			guarded = append(guarded, r)
		}
	}
	for i := range t.rules {
		r := &t.rules[i]
		if !r.isPattern() || r.redirectsToHTTPS() {
			continue
		}
		for _, guard := range guarded {
			if path, ok := t.outranks(r, guard, known); ok {
				found = append(found, Outranking{Rule: i, Guard: guard.rank.index(), Path: path})
				break
			}
		}
	}
	return found
}

func (t *Table) outranks(r, guard *rule, known shortPaths) (example string, ok bool) {
	if guard.kind == regexPath {
		return t.outranksRegex(r, guard, known)
	}
	if r.kind == prefixPath && r.depth() <= guard.depth() || !r.mayStartWith(guard.path) || r.hasChecksOf(guard) || !r.overlaps(guard) {
		return "", false
	}
	written := func(r *rule) Path {
		return Path{Text: strings.ReplaceAll(r.path, anySegment, "{x}"), Whole: r.whole}
	}
	both, ok := written(r).Within(written(guard))
	if !ok {
		return "", false
	}
	path := SamplePath(both.Text, "x")
	if !t.isNextBelow(r, guard, path) {
		return "", false
	}
	if len(r.regexes) == 0 {
		return path, !strings.HasPrefix(r.path+"/", guard.path+"/")
	}
	var s Scratch
	if !both.Whole {
		path = strings.TrimRight(path, "/")
	}
	if path != "" && r.meetsPath([]byte(path), &s) {
		return path, true
	}
	if both.Whole {
		return "", false
	}
	for _, re := range slices.Backward(r.regexes) {
		if example, ok := re.exampleBelow(path + "/"); ok && r.meetsPath([]byte(example), &s) {
			return example, true
		}
	}
	return "", false
}

// outranksRegex looks for a path that meets both rules by joining a short path of each. It leaves out a rule whose
// own short path meets the guard: ^/\.well-known/ before /\. is an exception made on purpose.
func (t *Table) outranksRegex(r, guard *rule, known shortPaths) (example string, ok bool) {
	ranksHigher := r.kind == templatePath || r.kind == regexPath && r.rank.index() < guard.rank.index()
	if !ranksHigher || r.hasChecksOf(guard) || !r.overlaps(guard) {
		return "", false
	}
	var s Scratch
	own, guarded := known.of(r), known.of(guard)
	if own == "" || guarded == "" || guard.meetsPath([]byte(own), &s) {
		return "", false
	}
	for _, path := range [...]string{guarded, own + guarded[1:], guarded + own[1:], own + guarded, guarded + own} {
		if strings.HasSuffix(path, "/.") { // or it would be resolved
			path += "x"
		}
		meetsBoth := r.meetsPath([]byte(path), &s) && guard.meetsPath([]byte(path), &s)
		if meetsBoth && t.Takes(r.rank.index(), (&url.URL{Path: path}).EscapedPath(), []string{r.Listener}) {
			return path, true
		}
	}
	return "", false
}

// shortPaths remembers a path that each rule is likely to meet, or "" if none was found. The search is slow.
type shortPaths map[*rule]string

func (known shortPaths) of(r *rule) string {
	path, found := known[r]
	if !found {
		path = r.shortPath()
		known[r] = path
	}
	return path
}

func (r *rule) shortPath() string {
	path := strings.ReplaceAll(r.path, anySegment, "x")
	if r.whole {
		return path
	}
	path += "/"
	for _, re := range r.regexes {
		longer, ok := re.exampleBelow(path)
		if !ok {
			return ""
		}
		path = longer
	}
	return path
}

// isNextBelow reports whether guard is the prefix that r takes requests from, on some host of r. They all lie at or
// below path, and a better prefix may stand between the two.
func (t *Table) isNextBelow(r, guard *rule, path string) bool {
	for _, re := range r.regexes {
		start := re.asWritten.prefix
		if folder := string(start[:max(0, bytes.LastIndexByte(start, '/'))]); len(folder) > len(path) {
			path = folder
		}
	}
	if r.kind == prefixPath { // or r itself would be found
		path = cmp.Or(path[:strings.LastIndexByte(path, '/')], "/")
	}
	q := query{table: t, Scratch: &Scratch{observed: true}}
	for _, h := range r.hosts {
		t.hosts.collect(h.sample(), q.Scratch)
		for _, own := range t.attributeIndex.required(r) {
			for _, guards := range t.attributeIndex.required(guard) {
				q.attributes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own, guards))))
				if q.lookUpPrefix([]byte(path)) == guard.rank.index() {
					return true
				}
			}
		}
	}
	return false
}

// lookUpPrefix is lookUp among the prefixes alone.
func (q *query) lookUpPrefix(path []byte) int {
	for _, virtualHost := range q.virtualHosts {
		if virtualHost.patterns != nil {
			if index := q.lookUpPrefixTrie(virtualHost.patterns, path); index >= 0 {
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

// mayStartWith rules out most pairs of a large table quickly.
func (r *rule) mayStartWith(prefix string) bool {
	prefix, _, _ = strings.Cut(prefix, "%")
	agrees := func(start string) bool { return strings.HasPrefix(start, prefix) || strings.HasPrefix(prefix, start) }
	own, _, _ := strings.Cut(r.path, "%")
	return agrees(own) && !slices.ContainsFunc(r.regexes, func(re *Regex) bool { return !agrees(string(re.asWritten.prefix)) })
}

// hasChecksOf is covers, except that a rule may have a limit of its own.
func (r *rule) hasChecksOf(other *rule) bool {
	for _, wanted := range other.Checks {
		if !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.ID == wanted.ID }) {
			return false
		}
	}
	return len(other.Checks) > 0
}

// overlaps reports whether some request meets both rules but for their paths, on a host where r ranks no lower.
func (r *rule) overlaps(other *rule) bool {
	sharesListener := r.Listener == "" || other.Listener == "" || r.Listener == other.Listener
	sharesMethod := len(r.Methods) == 0 || len(other.Methods) == 0 ||
		slices.ContainsFunc(r.Methods, func(method string) bool { return slices.Contains(other.Methods, method) })
	return sharesListener && sharesMethod && slices.ContainsFunc(r.hosts, func(own host) bool {
		return slices.ContainsFunc(other.hosts, func(h host) bool { return h.holds(own) })
	})
}

// exampleBelow finds a short path that starts with a prefix and that re matches. It runs the expression's
// automaton over the prefix, and then searches its states breadth first.
func (re *Regex) exampleBelow(prefix string) (string, bool) {
	tree, err := syntax.Parse(`.*(?:`+re.text+`)`, syntax.Perl|syntax.DotNL)
	if err != nil { // an open \Q has taken the bracket
		tree, err = syntax.Parse(`.*(?:`+re.text+`\E)`, syntax.Perl|syntax.DotNL)
	}
	if err != nil {
		return "", false
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return "", false
	}
	search := exampleSearch{program: program, prefix: []rune(prefix), seen: map[exampleState]bool{}}
	search.add(exampleState{instruction: uint32(program.Start)}, "")
	for i := 0; i < len(search.queue); i++ {
		if example, found := search.step(search.queue[i]); found {
			return example, true
		}
	}
	return "", false
}

type exampleSearch struct {
	program *syntax.Prog
	prefix  []rune
	seen    map[exampleState]bool
	queue   []exampleStep
}

type exampleState struct {
	instruction uint32
	read        int  // of the prefix
	ended       bool // $ has been passed
}

type exampleStep struct {
	exampleState
	text string
}

func (s *exampleSearch) add(state exampleState, text string) {
	if !s.seen[state] {
		s.seen[state] = true
		s.queue = append(s.queue, exampleStep{state, text})
	}
}

// step takes word boundaries for granted, so the caller checks the example.
func (s *exampleSearch) step(at exampleStep) (example string, found bool) {
	instruction := &s.program.Inst[at.instruction]
	next := at.exampleState
	next.instruction = instruction.Out
	inPrefix := at.read < len(s.prefix)
	switch instruction.Op {
	case syntax.InstMatch:
		return at.text + string(s.prefix[at.read:]), true
	case syntax.InstFail:
	case syntax.InstAlt, syntax.InstAltMatch:
		s.add(next, at.text)
		next.instruction = instruction.Arg
		s.add(next, at.text)
	case syntax.InstCapture, syntax.InstNop:
		s.add(next, at.text)
	case syntax.InstEmptyWidth:
		needs := syntax.EmptyOp(instruction.Arg)
		atStart := needs&(syntax.EmptyBeginText|syntax.EmptyBeginLine) != 0
		atEnd := needs&(syntax.EmptyEndText|syntax.EmptyEndLine) != 0
		next.ended = next.ended || atEnd
		if (!atStart || at.read == 0) && (!atEnd || !inPrefix) {
			s.add(next, at.text)
		}
	case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		c := sampleRune(instruction)
		if inPrefix {
			c = s.prefix[at.read]
			next.read++
		}
		if !at.ended && instruction.MatchRune(c) {
			s.add(next, at.text+string(c))
		}
	}
	return "", false
}

// sampleRune is a character that an instruction takes, and a readable one if it can be.
func sampleRune(instruction *syntax.Inst) rune {
	if len(instruction.Rune) == 0 {
		return 0
	}
	for _, c := range []rune{'x', '1', unicode.ToLower(instruction.Rune[0])} {
		if instruction.MatchRune(c) {
			return c
		}
	}
	return cmp.Or(instruction.Rune[0], instruction.Rune[len(instruction.Rune)-1])
}
