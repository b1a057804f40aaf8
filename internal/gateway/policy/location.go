package policy

import (
	"bytes"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// locationRules replace the start of a response's Location, for servers that redirect to a name or path of their own.
// The longest start comes first.
type locationRules []locationRule

type locationRule struct{ from, to []byte }

func newLocationRules(replacements map[string]string) (rules locationRules) {
	for from, to := range replacements {
		rules = append(rules, locationRule{[]byte(from), []byte(to)})
	}
	slices.SortFunc(rules, func(a, b locationRule) int { return len(b.from) - len(a.from) })
	return rules
}

func (rules locationRules) rewrite(fields []message.Field) {
	if len(rules) == 0 {
		return
	}
	for i, f := range fields {
		if message.EqualFold(f.Name, "Location") {
			fields[i] = f.With(rules.apply(f.Value))
		}
	}
}

func (rules locationRules) apply(location []byte) []byte {
	for _, rule := range rules {
		rest, found := bytes.CutPrefix(location, rule.from)
		if !found {
			continue
		}
		if string(rule.to) == "/" { // browsers read //a and /\a as the host a
			rest = bytes.TrimLeft(rest, "/\\\t")
		}
		return slices.Concat(rule.to, rest)
	}
	return location
}
