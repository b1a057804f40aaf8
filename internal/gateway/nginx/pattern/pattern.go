// Package pattern turns nginx's regular expressions (PCRE) into RE2, and tells which paths they can match.
package pattern

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// A Pattern is a regular expression that the gateway can take.
type Pattern struct {
	*regexp.Regexp
	tree    *syntax.Regexp
	program *syntax.Prog
	// Start is text with which each path that matches begins. It is at least "/".
	Start string
}

// Compile returns a pattern that matches what a PCRE does, or an error if RE2 cannot say the same.
func Compile(pcre string, ignoreCase bool) (*Pattern, error) {
	source := spellOutLookahead(pcre)
	if ignoreCase {
		source = "(?i)" + source
	}
	tree, err := syntax.Parse(source, syntax.Perl|syntax.DotNL)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	compiled, err := regexp.Compile(source)
	return &Pattern{compiled, tree, program, startOf(tree)}, err
}

func startOf(tree *syntax.Regexp) string {
	parts := flatten(tree)
	if len(parts) == 0 || parts[0].Op != syntax.OpBeginText {
		return "/"
	}
	var start []rune
parts:
	for _, part := range parts[1:] {
		if part.Op != syntax.OpLiteral {
			break
		}
		for _, c := range part.Rune {
			if part.Flags&syntax.FoldCase != 0 && unicode.SimpleFold(c) != c {
				break parts
			}
			start = append(start, c)
		}
	}
	if len(start) == 0 || start[0] != '/' {
		return "/"
	}
	return string(start)
}

// flatten lists the parts that follow one another, without their groups.
func flatten(tree *syntax.Regexp) (parts []*syntax.Regexp) {
	if tree.Op != syntax.OpConcat && tree.Op != syntax.OpCapture {
		return []*syntax.Regexp{tree}
	}
	for _, sub := range tree.Sub {
		parts = append(parts, flatten(sub)...)
	}
	return parts
}

// MayMatchUnder reports whether a path that begins with prefix could match. In doubt it says yes.
func (p *Pattern) MayMatchUnder(prefix string) bool {
	startsAlike := strings.HasPrefix(prefix, p.Start) || strings.HasPrefix(p.Start, prefix)
	return startsAlike && p.mayMatchFrom(prefix, len(prefix))
}

// IgnoresFolder reports whether a path in a folder matches only by what follows that folder, from its final slash on.
func (p *Pattern) IgnoresFolder(folder string) bool {
	isAnchor := func(inst syntax.Inst) bool {
		return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg) != syntax.EmptyEndText
	}
	return strings.HasSuffix(folder, "/") && !slices.ContainsFunc(p.program.Inst, isAnchor) && !p.mayMatchFrom(folder, len(folder)-2)
}

// mayMatchFrom is MayMatchUnder for the matches that start at the offset lastStart or before.
func (p *Pattern) mayMatchFrom(prefix string, lastStart int) bool {
	var threads []uint32
	step := func(position int) []*syntax.Inst {
		if position <= lastStart {
			threads = append(threads, uint32(p.program.Start))
		}
		return p.follow(threads, position == 0, position == len(prefix))
	}
	for position, c := range prefix {
		waiting := step(position)
		threads = nil
		for _, inst := range waiting {
			if inst.Op == syntax.InstMatch {
				return true
			}
			if inst.MatchRune(c) {
				threads = append(threads, inst.Out)
			}
		}
	}
	return len(step(len(prefix))) > 0
}

// follow takes the steps that read nothing, and returns the instructions that read a character or end a match.
func (p *Pattern) follow(threads []uint32, atStart, mayEnd bool) (waiting []*syntax.Inst) {
	seen := map[uint32]bool{}
	for len(threads) > 0 {
		counter := threads[len(threads)-1]
		threads = threads[:len(threads)-1]
		if seen[counter] {
			continue
		}
		seen[counter] = true
		switch inst := &p.program.Inst[counter]; inst.Op {
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			threads = append(threads, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			threads = append(threads, inst.Out)
		case syntax.InstEmptyWidth:
			needs := syntax.EmptyOp(inst.Arg)
			if (atStart || needs&syntax.EmptyBeginText == 0) && (mayEnd || needs&syntax.EmptyEndText == 0) {
				threads = append(threads, inst.Out)
			}
		default:
			waiting = append(waiting, inst)
		}
	}
	return waiting
}

// simpleTail is text, perhaps an optional slash, and then all the rest of the path, perhaps as the only group.
var simpleTail = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\^?((?:[\w/-]|\\[./-])*)(/\?)?(?:\(/?\.[*+]\)\??\$?|\.[*+]\$?|\.)?$`)
})

// Covers reports whether each path that begins with prefix matches, and in the same way. If the pattern has a group,
// it then holds tail followed by all that comes after the prefix.
func (p *Pattern) Covers(prefix string) (tail string, covers bool) {
	shape := simpleTail().FindStringSubmatch(p.String())
	if shape == nil {
		return "", false
	}
	match := p.FindStringSubmatchIndex(prefix)
	slashIsUndecided := shape[2] != "" && (len(prefix) <= len(strings.ReplaceAll(shape[1], `\`, "")) || strings.Contains(shape[0], "+"))
	switch {
	case match == nil || match[0] != 0 || slashIsUndecided:
		return "", false
	case p.NumSubexp() == 0:
		return "", true
	case match[2] < 0:
		return "", false
	}
	return prefix[match[2]:], true
}

const maxWords = 64

// Words lists all that the pattern spells, if that is a few words. anchored says that it matches nothing but them.
func (p *Pattern) Words() (words []string, anchored bool) {
	const begin, end = "\x00", "\x01"
	words = spell(p.tree, begin, end)
	anchored = len(words) > 0
	for i, word := range words {
		anchored = anchored && strings.HasPrefix(word, begin) && strings.HasSuffix(word, end)
		words[i] = strings.Trim(word, begin+end)
	}
	return words, anchored
}

// spell returns nil if there are too many words.
func spell(tree *syntax.Regexp, begin, end string) (words []string) {
	switch tree.Op {
	case syntax.OpEmptyMatch:
		words = []string{""}
	case syntax.OpBeginText:
		words = []string{begin}
	case syntax.OpEndText:
		words = []string{end}
	case syntax.OpLiteral:
		words = []string{string(tree.Rune)}
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(tree.Rune, 2) {
			for c := bounds[0]; c <= bounds[1] && len(words) <= maxWords; c++ {
				words = append(words, string(c))
			}
		}
	case syntax.OpQuest, syntax.OpAlternate, syntax.OpCapture:
		if tree.Op == syntax.OpQuest {
			words = []string{""}
		}
		for _, sub := range tree.Sub {
			choices := spell(sub, begin, end)
			if choices == nil {
				return nil
			}
			words = append(words, choices...)
		}
	case syntax.OpConcat:
		words = []string{""}
		for _, sub := range tree.Sub {
			words = joinEach(words, spell(sub, begin, end))
		}
	default:
	}
	if len(words) > maxWords {
		return nil
	}
	return words
}

func joinEach(starts, ends []string) (words []string) {
	if len(starts)*len(ends) > maxWords {
		return nil
	}
	for _, start := range starts {
		for _, end := range ends {
			words = append(words, start+end)
		}
	}
	return words
}
