package nginx

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// A scope is the inside of a block, with what it inherits.
type scope struct {
	parent     *scope
	opener     *conf.Directive // nil for http
	directives []*conf.Directive
	byName     map[string][]*conf.Directive
	// script holds the directives of the rewrite module, which run in order.
	script []*conf.Directive
	// lostGuard and lostHandler are the first directives that control access, or answer, in a way that we cannot.
	lostGuard, lostHandler *conf.Directive
}

func newScope(parent *scope, opener *conf.Directive, directives []*conf.Directive) *scope {
	s := &scope{parent: parent, opener: opener, directives: directives, byName: map[string][]*conf.Directive{}}
	for _, d := range directives {
		s.byName[d.Name] = append(s.byName[d.Name], d)
		switch d.Name {
		case "set", "if", "rewrite", "return", "break":
			s.script = append(s.script, d)
		}
		effect, _ := lossOf(d)
		if effect == guardsAccess && s.lostGuard == nil {
			s.lostGuard = d
		}
		if effect == answersRequests && (s.lostHandler == nil || s.lostHandler.Unread != nil) {
			s.lostHandler = d
		}
	}
	return s
}

func (s *scope) enter(block *conf.Directive) *scope { return newScope(s, block, block.Block) }

// own returns the block's own directive of that name, or nil.
func (s *scope) own(name string) *conf.Directive { return last(s.byName[name]) }

// all returns the directives of those names from the nearest block that has any. That is nginx's rule: a block with
// one add_header inherits no other.
func (s *scope) all(names ...string) []*conf.Directive {
	for ; s != nil; s = s.parent {
		if len(names) == 1 && s.byName[names[0]] != nil {
			return s.byName[names[0]]
		}
		if slices.ContainsFunc(names, func(name string) bool { return s.byName[name] != nil }) {
			return slices.DeleteFunc(slices.Clone(s.directives), func(d *conf.Directive) bool { return !slices.Contains(names, d.Name) })
		}
	}
	return nil
}

// find returns the directive that is in force, or nil.
func (s *scope) find(names ...string) *conf.Directive { return last(s.all(names...)) }

// value returns the first argument of the directive that is in force, or else nginx's default.
func (s *scope) value(name, otherwise string) string {
	if d := s.find(name); d != nil {
		return d.Args[0]
	}
	return otherwise
}

// isOn reads a directive that takes on or off.
func (s *scope) isOn(name string, otherwise bool) bool {
	if d := s.find(name); d != nil {
		return strings.EqualFold(d.Args[0], "on")
	}
	return otherwise
}

// isBranch reports whether the scope is an if or a limit_except, which keep their location's proxy_pass.
func (s *scope) isBranch() bool {
	return s.opener != nil && (s.opener.Name == "if" || s.opener.Name == "limit_except")
}

func (s *scope) index(name string, key func(*conf.Directive) string) map[string]*conf.Directive {
	index := map[string]*conf.Directive{}
	for _, d := range s.byName[name] {
		index[key(d)] = d
	}
	return index
}

func last(directives []*conf.Directive) *conf.Directive {
	if len(directives) == 0 {
		return nil
	}
	return directives[len(directives)-1]
}

func blockOf(d *conf.Directive) []*conf.Directive {
	if d == nil {
		return nil
	}
	return d.Block
}

// option returns the value of an argument such as weight=3.
func option(d *conf.Directive, name string) string {
	for _, arg := range d.Args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			return value
		}
	}
	return ""
}

// parseCount reads a whole number that is not negative.
func parseCount(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), err == nil
}

// parseSize reads 512, 8k, 10m or 1g.
func parseSize(text string) (int64, bool) {
	digits := strings.TrimRight(text, "kKmMgG")
	shift, known := map[string]int{"": 0, "k": 10, "m": 20, "g": 30}[strings.ToLower(text[len(digits):])]
	n, err := strconv.ParseUint(digits, 10, 62-shift)
	return int64(n) << shift, known && err == nil
}

const day = 24 * time.Hour

var timeUnits = map[string]time.Duration{
	"": time.Second, "ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour,
	"d": day, "w": 7 * day, "M": 30 * day, "y": 365 * day,
}

// parseTime reads 30, 500ms or "1h 30m".
func parseTime(text string) (total time.Duration, ok bool) {
	const longest = 200 * 365 * day
	for rest := text; rest != ""; {
		afterDigits := strings.TrimLeft(rest, "0123456789")
		afterUnit := strings.TrimLeft(afterDigits, "smhdwMy")
		count, isCount := parseCount(strings.TrimSuffix(rest, afterDigits))
		unit, isUnit := timeUnits[strings.TrimSuffix(afterDigits, afterUnit)]
		if !isCount || !isUnit || time.Duration(count) > (longest-total)/unit {
			return 0, false
		}
		total += time.Duration(count) * unit
		rest = strings.TrimLeft(afterUnit, " ")
	}
	return total, text != ""
}

// formatTime leaves out the zero parts that Duration.String has.
func formatTime(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
