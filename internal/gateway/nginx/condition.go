package nginx

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/pattern"
)

// A condition is the test of an if.
type condition struct {
	// subject is a variable, with its $, or the operand of a test such as -f.
	subject string
	// operator is "=", "~", "~*", one such as "-f", or nothing for "is not empty".
	operator string
	operand  string
	negated  bool
}

func parseCondition(d *conf.Directive) (c condition, ok bool) {
	words := slices.Clone(d.Args)
	words[0] = strings.TrimPrefix(words[0], "(")
	if words[0] == "" {
		words = words[1:]
	}
	switch end := len(words) - 1; {
	case end < 0:
	case words[end] == ")":
		words = words[:end]
	default:
		words[end] = strings.TrimSuffix(words[end], ")")
	}
	switch len(words) {
	case 1:
		c.subject = words[0]
	case 2:
		c.operator, c.subject = words[0], words[1]
	case 3:
		c.subject, c.operator, c.operand = words[0], words[1], words[2]
	default:
		return c, false
	}
	c.operator, c.negated = strings.CutPrefix(c.operator, "!")
	return c, len(words) == 2 || strings.HasPrefix(c.subject, "$")
}

func (c condition) isRegex() bool { return c.operator == "~" || c.operator == "~*" }

// words lists the values that meet the condition, apart from its negation, if they are few.
func (c condition) words() (words []string, complete bool) {
	if c.operator == "=" {
		return []string{c.operand}, !strings.Contains(c.operand, "$")
	}
	if p, err := pattern.Compile(c.operand, c.operator == "~*"); err == nil && c.isRegex() {
		return p.Words()
	}
	return nil, false
}

// holds decides the condition of an if for this request, or says why no route could.
func (r *request) holds(d *conf.Directive) (bool, error) {
	c, ok := parseCondition(d)
	if !ok || c.operator != "" && c.operator != "=" && !c.isRegex() {
		return false, errors.New("routes cannot test for a file; files with an upstream or a fallback does the usual job")
	}
	name := variableName(c.subject)
	var met bool
	var err error
	switch {
	case name == "uri" || name == "document_uri" || name == "request_uri":
		met, err = r.pathMeets(d, c)
	case name == "request_method":
		met, err = r.methodMeets(c)
	case strings.HasPrefix(name, "arg_"):
		met, err = r.partMeets(part{inQuery, c.subject[len("$arg_"):]}, c)
	case name == "ssl_protocol" && c.operator == "=" && c.operand == "":
		met = !r.listener.hasTLS
	default:
		met, err = r.valueMeets(c)
	}
	return met != c.negated, err
}

func (r *request) valueMeets(c condition) (bool, error) {
	text, err := r.expand(c.subject)
	if err != nil {
		return false, err
	}
	if text == hostHeader && !strings.Contains(c.operand, ":") {
		text = hostVariable
	}
	text = r.settle(text)
	kind, name, _ := strings.Cut(strings.Trim(string(text), mark), " ")
	switch {
	case text.isConstant():
		return r.textMeets(string(text), c)
	case text == hostVariable:
		hosts, complete := c.words()
		isUnknown := func(host string) bool { return !slices.Contains(r.server.testedHosts, strings.ToLower(host)) }
		if complete && !slices.ContainsFunc(hosts, isUnknown) {
			return false, nil // each host that meets it has a site of its own
		}
	case kind == "header" && text == variable("header "+name):
		return r.partMeets(part{inHeader, name}, c)
	case kind == "cookie" && text == variable("cookie "+name):
		return r.partMeets(part{inCookie, name}, c)
	}
	return false, fmt.Errorf("routes cannot test %s in this way", c.subject)
}

func (r *request) textMeets(text string, c condition) (bool, error) {
	switch c.operator {
	case "":
		return text != "" && text != "0", nil
	case "=":
		operand, err := r.constant(c.operand)
		return text == operand, err
	}
	p, err := pattern.Compile(c.operand, c.operator == "~*")
	if err != nil {
		return false, notRE2(err)
	}
	if p.NumSubexp() == 0 {
		return p.MatchString(text), nil
	}
	return r.setMatchedGroups(p, text), nil
}

func notRE2(err error) error {
	return fmt.Errorf("RE2 cannot take this regex: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
}

func (r *request) methodMeets(c condition) (bool, error) {
	methods, _ := c.words()
	if c.operator == "~*" {
		methods = strings.Fields(strings.ToUpper(strings.Join(methods, " ")))
	}
	if !areMethods(methods) {
		return false, errors.New("routes can only match a list of methods")
	}
	return r.isOneOf(theMethod, methods), nil
}

func areMethods(names []string) bool {
	return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool {
		return !message.IsToken([]byte(name)) || strings.ContainsAny(name, "*$") || name != strings.ToUpper(name)
	})
}

func (r *request) partMeets(p part, c condition) (bool, error) {
	values, complete := c.words()
	isUnmatchable := func(value string) bool {
		return value == "" || value != strings.TrimSpace(value) || !message.IsValue([]byte(value)) ||
			p.place != inHeader && strings.ContainsAny(value, "%+;&\"")
	}
	kind := message.KindOf([]byte(p.name))
	switch {
	case p.place == inHeader && kind == message.Upgrade && slices.EqualFunc(values, []string{"websocket"}, strings.EqualFold):
		values = []string{"websocket"} // which routes match in any case
	case p.place == inHeader && (kind.HopByHop() || kind == message.Host || kind == message.ContentLength):
		return false, fmt.Errorf("routes cannot match the header %s", p.name)
	case !complete || c.operator == "~*" || slices.ContainsFunc(values, isUnmatchable) || !message.IsToken([]byte(p.name)):
		return false, fmt.Errorf("routes can only match exact values of %s", c.subject)
	}
	return r.isOneOf(p, values), nil
}

// pathMeets decides a test of $uri or $request_uri.
func (r *request) pathMeets(d *conf.Directive, c condition) (bool, error) {
	source := c.operand
	switch {
	case c.operator == "" || c.operator == "=" && strings.Contains(c.operand, "$"):
		return false, fmt.Errorf("routes cannot test %s in this way", c.subject)
	case c.operator == "=":
		source = "^" + quoteRegex(c.operand) + "$"
	}
	p, err := pattern.Compile(source, c.operator == "~*")
	if err != nil {
		return false, notRE2(err)
	}
	if variableName(c.subject) == "request_uri" && (r.path != wholePath || !isPlainPrefix(p)) {
		return false, errors.New("$request_uri holds the query and is not decoded; test $uri instead")
	}
	return r.pathMatches(d, p)
}

// isPlainPrefix reports whether a regex only asks how the path starts, so that the query cannot matter.
func isPlainPrefix(p *pattern.Pattern) bool {
	source := strings.TrimPrefix(p.String(), "(?i)")
	words, _ := p.Words()
	return len(words) > 0 && strings.HasPrefix(source, "^") && !strings.Contains(source, "$") &&
		!strings.ContainsAny(strings.Join(words, ""), "?%")
}
