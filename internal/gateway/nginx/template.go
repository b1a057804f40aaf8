package nginx

import (
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	gatewayvariable "github.com/fullbore-go/fullbore/internal/gateway/variable"
)

// A template is text with the gateway's variables in it. Each stands between two NULs, which no nginx file holds.
type template string

const mark = "\x00"

func variable(name string) template { return template(mark + name + mark) }

const (
	hostVariable    template = mark + "host" + mark
	hostHeader      template = mark + "header Host" + mark
	schemeVariable  template = mark + "scheme" + mark
	clientIPAddress template = mark + "client_ip" + mark
	wholePath       template = mark + "path" + mark
	wholeQuery      template = mark + "query" + mark
	pathAndQuery    template = mark + "path_and_query" + mark
	// restOfPath is what follows the prefix of the location.
	restOfPath template = mark + "param rest" + mark
	// optionalQuery is "?" and the query, or nothing. The gateway has it only right after the path.
	optionalQuery template = mark + "?query" + mark
)

func (t template) isConstant() bool { return !strings.Contains(string(t), mark) }

func (t template) has(part template) bool { return strings.Contains(string(t), string(part)) }

func (t template) replace(old, with template) template {
	return template(strings.ReplaceAll(string(t), string(old), string(with)))
}

func (t template) cutPrefix(prefix template) (template, bool) {
	rest, found := strings.CutPrefix(string(t), string(prefix))
	return template(rest), found
}

func (t template) cutSuffix(suffix template) (template, bool) {
	rest, found := strings.CutSuffix(string(t), string(suffix))
	return template(rest), found
}

// start is the text before the first variable.
func (t template) start() string {
	text, _, _ := strings.Cut(string(t), mark)
	return text
}

// cutText cuts at the first of some characters that is in no variable.
func (t template) cutText(characters string) (before, from template) {
	inVariable := false
	for i := range len(t) {
		if t[i] == mark[0] {
			inVariable = !inVariable
		} else if !inVariable && strings.IndexByte(characters, t[i]) >= 0 {
			return t[:i], t[i:]
		}
	}
	return t, ""
}

// mapText changes the text between the variables.
func (t template) mapText(change func(string) string) template {
	parts := strings.Split(string(t), mark)
	for i := 0; i < len(parts); i += 2 {
		parts[i] = change(parts[i])
	}
	return template(strings.Join(parts, mark))
}

// String is the template as the gateway's file spells it.
func (t template) String() string {
	parts := strings.Split(string(t.replace(wholePath+optionalQuery, pathAndQuery)), mark)
	for i := 1; i < len(parts); i += 2 {
		parts[i] = "{{" + parts[i] + "}}"
	}
	return strings.Join(parts, "")
}

// headerValue spells a template as the value of a header.
func (t template) headerValue() (string, error) {
	t = template(strings.Trim(string(t), " \t"))
	switch {
	case t.replace(wholePath+optionalQuery, "").has(optionalQuery):
		return "", fmt.Errorf("$is_args has a counterpart only between $uri and $args")
	case t.has(restOfPath):
		return "", fmt.Errorf("a header cannot hold a part of the path here")
	case !message.IsValue([]byte(t.String())):
		return "", fmt.Errorf("the value has a control character")
	}
	return t.mapText(gatewayvariable.Quote).String(), nil
}

// escapePath percent-encodes a decoded path.
func escapePath(path string) string { return escapeBytes(path, `%?#*`) }

// escapeURL percent-encodes only what no URL may hold.
func escapeURL(text string) string { return escapeBytes(text, "") }

func escapeBytes(text, reserved string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c >= 0x7f || strings.IndexByte(reserved+"{}\"<>\\^`|", c) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// A target is a path and a query.
type target struct {
	// path has its text percent-encoded.
	path template
	// query is the new one, if any. keepsQuery says that the client's follows it.
	query      template
	keepsQuery bool
}

var unchanged = target{path: wholePath, keepsQuery: true}

// parseTarget splits the target of a URL.
func parseTarget(text template) (target, error) {
	text = text.mapText(escapeURL)
	beforeQuery, ownQuery := text.cutText("?")
	text = beforeQuery + ownQuery.replace(wholePath+optionalQuery, pathAndQuery) // as in ?next=$request_uri
	text, keepsQuery := text.cutSuffix(optionalQuery)
	path, query := text.cutText("?")
	query, _ = query.cutPrefix("?")
	if query == wholeQuery {
		query, keepsQuery = "", true
	}
	if own, found := query.cutSuffix("&" + wholeQuery); found {
		query, keepsQuery = own, true
	}
	if text.has(optionalQuery) {
		return target{}, fmt.Errorf("the query can only be passed on at the end of a URL")
	}
	return target{path, query, keepsQuery}, nil
}
