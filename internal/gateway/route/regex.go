package route

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
	"weak"
)

// maxRegexSize is the length of the longest regular expression.
const maxRegexSize = 8 << 10

// A Regex is a regular expression for decoded paths, in which a dot matches a newline too.
type Regex struct {
	text      string
	asWritten searcher
	anyCase   func() *searcher // for folded paths; only guarded rules need it
	// aboutSlash says that it tells every path from its twin with a final slash, as /$ does.
	aboutSlash bool
}

// regexes holds each Regex that is in use, so that a check, its table and later reloads compile it once.
var regexes sync.Map // string to weak.Pointer[Regex]

// ParseRegex compiles RE2's syntax.
func ParseRegex(text string) (*Regex, error) {
	cached, _ := regexes.Load(text)
	known, _ := cached.(weak.Pointer[Regex])
	if re := known.Value(); re != nil {
		return re, nil
	}
	if len(text) > maxRegexSize {
		return nil, fmt.Errorf("it is longer than %d KiB", maxRegexSize>>10)
	}
	tree, err := syntax.Parse(text, syntax.Perl|syntax.DotNL)
	if err != nil {
		return nil, describeSyntax(err)
	}
	compiled, err := regexp.Compile("(?s)" + text)
	if err != nil {
		return nil, describeSyntax(err)
	}
	re := &Regex{text: text, asWritten: newSearcher(compiled, tree, func(literal []byte) []byte { return literal })}
	re.anyCase = sync.OnceValue(func() *searcher {
		folding, err := regexp.Compile("(?is)" + text)
		if err != nil { // too large with both cases
			folding = regexp.MustCompile("")
		}
		return new(newSearcher(folding, tree, func(literal []byte) []byte { return appendFolded(nil, literal) }))
	})
	const anyPath = "/" + unnamed + "/" + unnamed
	re.aboutSlash = re.asWritten.matches([]byte(anyPath)) != re.asWritten.matches([]byte(anyPath+"/"))
	reference := weak.Make(re)
	regexes.Store(text, reference)
	runtime.AddCleanup(re, func(text string) { regexes.CompareAndDelete(text, reference) }, text)
	return re, nil
}

func describeSyntax(err error) error {
	var bad *syntax.Error
	if !errors.As(err, &bad) {
		return err
	}
	isBackReference := bad.Code == syntax.ErrInvalidEscape && len(bad.Expr) == 2 && bad.Expr[1] <= '9'
	if isBackReference || bad.Code == syntax.ErrInvalidPerlOp || bad.Code == syntax.ErrInvalidNamedCapture {
		return fmt.Errorf("%s at `%s`; RE2 has no lookahead, lookbehind or backreference", bad.Code, bad.Expr)
	}
	return fmt.Errorf("%s at `%s`", bad.Code, bad.Expr)
}

func (re *Regex) String() string { return re.text }

// Matches reports whether a rule's whole path, which has no {name} segment, meets re.
func (re *Regex) Matches(path string) bool {
	return re.asWritten.matches(new(Scratch).subject([]byte(decodePath(path))))
}

// Excludes reports whether the text that re is anchored to rules out every path with a rule's prefix.
func (re *Regex) Excludes(prefix string) bool {
	r := rule{regexes: []*Regex{re}}
	return !r.mayStartWith(strings.TrimRight(compilePath(prefix), "/"))
}

// A searcher turns most paths away by the literal text that they lack (BenchmarkMatch/regex).
type searcher struct {
	compiled *regexp.Regexp
	// Every match has prefix at the start of the path, and infix somewhere.
	prefix, infix []byte
	// prefixDecides says that the expression is nothing but ^prefix.
	prefixDecides bool
}

func newSearcher(compiled *regexp.Regexp, tree *syntax.Regexp, respell func(literal []byte) []byte) searcher {
	s := searcher{compiled: compiled}
	parts := []*syntax.Regexp{tree}
	if tree.Op == syntax.OpConcat {
		parts = tree.Sub
	}
	for i, part := range parts {
		// U+FFFD also matches bytes that are not UTF-8.
		if part.Op != syntax.OpLiteral || part.Flags&syntax.FoldCase != 0 || slices.Contains(part.Rune, utf8.RuneError) {
			continue
		}
		literal := respell([]byte(string(part.Rune)))
		if i == 1 && parts[0].Op == syntax.OpBeginText {
			s.prefix = literal
			s.prefixDecides = len(parts) == 2
		} else if len(literal) > len(s.infix) {
			s.infix = literal
		}
	}
	return s
}

func (s *searcher) matches(subject []byte) bool {
	if !bytes.HasPrefix(subject, s.prefix) {
		return false
	}
	return s.prefixDecides || bytes.Contains(subject, s.infix) && s.compiled.Match(subject)
}

// subject returns what regexes see of a decoded path: there a percent sign is itself, and only an escaped
// slash stays escaped. It is valid until the next call.
func (s *Scratch) subject(path []byte) []byte {
	if bytes.IndexByte(path, '%') < 0 {
		return path
	}
	s.unescaped = s.unescaped[:0]
	for {
		before, after, found := bytes.Cut(path, []byte("%25"))
		s.unescaped = append(s.unescaped, before...)
		if !found {
			return s.unescaped
		}
		s.unescaped = append(s.unescaped, '%')
		path = after
	}
}

// A regexList holds rules with regexes, in the order of the file.
type regexList []regexEntry

type regexEntry struct {
	node // of this rule alone
	rule *rule
	// rival is the position of the next entry with the same outermost regex, or zero.
	rival int
}

// link sets each entry's rival.
func (list regexList) link() {
	next := make(map[*Regex]int, len(list))
	for i := len(list) - 1; i >= 0; i-- {
		outermost := list[i].rule.regexes[0]
		list[i].rival = next[outermost]
		next[outermost] = i
	}
}

// regexWinner returns the first rule of a list that a request with this decoded path meets, or -1. A later
// one takes its place if it has the same regexes and is more specific. Only the rules that count are tried.
func (q *query) regexWinner(list regexList, path []byte, counts func(*rule) bool) int {
	if len(list) == 0 {
		return -1
	}
	subject := q.subject(path)
	isMet := func(e *regexEntry) bool {
		r := e.rule
		return (counts == nil || counts(r)) && q.winner(&e.node) >= 0 && r.meetsRegexes(subject) && meetsTemplate(r.path, r.whole, path)
	}
	for i := range list {
		best := &list[i]
		if !isMet(best) {
			continue
		}
		for j := best.rival; j > 0; j = list[j].rival {
			if list[j].rule.refines(best.rule) && isMet(&list[j]) {
				best = &list[j]
			}
		}
		return best.rule.rank.index()
	}
	return -1
}

func (r *rule) meetsRegexes(subject []byte) bool {
	for _, re := range r.regexes {
		if !re.asWritten.matches(subject) {
			return false
		}
	}
	return true
}

// refines reports whether r has all of other's regexes, and is more specific.
func (r *rule) refines(other *rule) bool {
	shared := len(other.regexes)
	switch {
	case len(r.regexes) < shared || !slices.Equal(r.regexes[:shared], other.regexes):
		return false
	case len(r.regexes) > shared:
		return true
	case r.depth() != other.depth():
		return r.depth() > other.depth()
	}
	return r.rank > other.rank
}
