package pattern

import (
	"regexp"
	"strings"
	"sync"
)

// finalLookahead is "not followed by this text" at the end of a pattern, as in /\.(?!well-known).
var finalLookahead = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.*[^\\])\(\?!((?:[\w/-]|\\[./-]){1,32})\)(?:\.\*\$?)?$`)
})

// spellOutLookahead writes a final negative lookahead as the ways in which the rest can differ from its text.
func spellOutLookahead(pcre string) string {
	parts := finalLookahead().FindStringSubmatch(pcre)
	if parts == nil {
		return pcre
	}
	text := strings.ReplaceAll(parts[2], `\`, "")
	var spelled strings.Builder
	for i, c := range text {
		if i > 0 {
			spelled.WriteString("|" + regexp.QuoteMeta(text[i-1:i]))
		}
		spelled.WriteString("(?:$|[^" + string(c) + "]")
	}
	return parts[1] + spelled.String() + strings.Repeat(")", len(text))
}

// pcreToken is an escape, a class, the opening of a special group, a possessive repeat, or any other character.
var pcreToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?<?[=!]|\(\?>|[*+?}]\+|.`)
})

// Widen returns a pattern that matches all that a PCRE does, and perhaps more. At worst it matches every path.
func Widen(pcre string, ignoreCase bool) *Pattern {
	var wider strings.Builder
	skippedDepth := 0 // of the groups that are open in a lookaround
	for _, token := range pcreToken().FindAllString(pcre, -1) {
		switch {
		case skippedDepth > 0 && token[0] == '(':
			skippedDepth++
		case skippedDepth > 0 && token == ")":
			skippedDepth--
		case skippedDepth > 0:
		case token == "(?>":
			wider.WriteString("(?:")
		case strings.HasPrefix(token, "(?"):
			skippedDepth = 1
			wider.WriteString("(?:)")
		case len(token) == 2 && token[0] == '\\' && '1' <= token[1] && token[1] <= '9':
			wider.WriteString("(?:.*)")
		case len(token) == 2 && token[0] != '\\' && token[1] == '+':
			wider.WriteByte(token[0])
		default:
			wider.WriteString(token)
		}
	}
	p, err := Compile(wider.String(), ignoreCase)
	if err != nil {
		p, _ = Compile("^/", false)
	}
	return p
}
