package nginx

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/pattern"
)

// reference matches a variable. $is_args$args is read as one.
var reference = regexp.MustCompile(`\$is_args\$(?:args|query_string)\b|\$[1-9]|\$\{\w+\}|\$\w+`)

// variableName is the name in $name or ${name}. nginx ignores its case.
func variableName(text string) string { return strings.ToLower(strings.Trim(text, "${}")) }

// A value is what a variable holds, or why that is not known.
type value struct {
	text template
	err  error
}

const (
	maxValueSize = 64 << 10
	maxMapDepth  = 8
)

// expand replaces nginx's variables with what they hold for this request.
func (r *request) expand(text string) (template, error) {
	var failure error
	size := len(text)
	expanded := reference.ReplaceAllStringFunc(text, func(name string) string {
		if failure != nil {
			return ""
		}
		var content template
		content, failure = r.lookUp(strings.Trim(name, "${}"))
		size += len(content)
		if size > len(text)+maxValueSize {
			failure = fmt.Errorf("the value grows past %d KiB", maxValueSize>>10)
		}
		return string(content)
	})
	return r.simplify(template(expanded)), failure
}

// simplify writes the prefix followed by the rest as the whole path.
func (r *request) simplify(t template) template {
	return t.replace(template(r.entry.start)+restOfPath, wholePath)
}

// constant is expand for a place where the gateway takes no variable.
func (r *request) constant(text string) (string, error) {
	expanded, err := r.expand(text)
	if err != nil {
		return "", err
	}
	expanded = r.settle(expanded)
	if !expanded.isConstant() {
		return "", fmt.Errorf("%q differs from one request to the next", text)
	}
	return string(expanded), nil
}

// settle fills in the variables that are the same for all requests that this one stands for.
func (r *request) settle(t template) template {
	t = t.replace(schemeVariable, template(r.listener.scheme()))
	if r.host != "" {
		t = t.replace(hostVariable, template(r.host))
	}
	if r.entry.kind == byWholePath {
		t = t.replace(wholePath, template(r.entry.start))
	}
	return t
}

func (r *request) lookUp(spelled string) (template, error) {
	name := strings.ToLower(spelled)
	if set, isSet := r.variables[name]; isSet {
		return set.text, set.err
	}
	if d := r.maps[name]; d != nil {
		return r.lookUpMap(d)
	}
	if header, isHeader := strings.CutPrefix(name, "http_"); isHeader && header != "" {
		return r.lookUpHeader(header)
	}
	if strings.HasPrefix(name, "cookie_") && name != "cookie_" {
		return variable("cookie " + spelled[len("cookie_"):]), nil
	}
	switch name {
	case "host":
		return hostVariable, nil
	case "scheme":
		return schemeVariable, nil
	case "remote_addr", "binary_remote_addr":
		return clientIPAddress, nil
	case "request_method":
		return variable("method"), nil
	case "request_id":
		return variable("request_id"), nil
	case "request_uri":
		return wholePath + optionalQuery, nil
	case "uri", "document_uri":
		return r.path, nil
	case "args", "query_string":
		return r.queryText(), nil
	case "is_args$args", "is_args$query_string":
		if r.query == "" && r.keepsQuery {
			return optionalQuery, nil
		}
		return "?" + r.queryText(), nil
	case "server_name":
		return template(r.server.firstName()), nil
	case "server_port":
		return template(strconv.Itoa(r.listener.port)), nil
	case "https":
		if r.listener.hasTLS {
			return "on", nil
		}
		return "", nil
	case "document_root":
		if d := r.scope.find("root", "alias"); d != nil && !strings.Contains(d.Args[0], "$") {
			return template(d.Args[0]), nil
		}
	}
	if r.server.sets[name] {
		return "", nil // not yet
	}
	return "", fmt.Errorf("$%s has no counterpart here", name)
}

func (r *request) queryText() template {
	switch {
	case !r.keepsQuery:
		return r.query
	case r.query == "":
		return wholeQuery
	}
	return r.query + "&" + wholeQuery
}

func headerName(variableSuffix string) string {
	return http.CanonicalHeaderKey(strings.ReplaceAll(variableSuffix, "_", "-"))
}

func (r *request) lookUpHeader(suffix string) (template, error) {
	name := headerName(suffix)
	if message.OnlyFromProxies([]byte(name)) && len(r.clientIP.trustedProxies()) == 0 {
		return "", fmt.Errorf("a client's %s is believed only from trusted_proxies; list your balancers there", name)
	}
	return variable("header " + name), nil
}

// lookUpMap reads a map whose key is known at import, such as the host.
func (r *request) lookUpMap(d *conf.Directive) (template, error) {
	if r.mapDepth == maxMapDepth {
		return "", fmt.Errorf("%s is made from itself", d.Args[1])
	}
	r.mapDepth++
	defer func() { r.mapDepth-- }()
	source, err := r.expand(d.Args[0])
	if err != nil {
		return "", err
	}
	key := r.settle(source)
	entries := slices.DeleteFunc(slices.Clone(d.Block), func(entry *conf.Directive) bool { return entry.Name == "volatile" })
	result, isKnown := "", !slices.ContainsFunc(entries, func(entry *conf.Directive) bool { return len(entry.Args) != 1 || entry.Unread != nil })
	switch {
	case isKnown && key.isConstant():
		result, isKnown = mapResult(entries, string(key))
	case isKnown && key == hostVariable && d.Args[0] == "$host" && r.server.mentions[variableName(d.Args[1])] && !slices.ContainsFunc(entries, isRegexEntry):
		result, isKnown = mapResult(entries, "default") // each host that the map names has a site of its own
	default:
		isKnown = false
	}
	if !isKnown {
		return "", fmt.Errorf("%s comes from a map of %s, and the gateway has no maps", d.Args[1], d.Args[0])
	}
	return r.expand(result)
}

func isRegexEntry(entry *conf.Directive) bool { return strings.HasPrefix(entry.Name, "~") }

// mapResult tries the plain keys, then the regexes in order, then the default.
func mapResult(entries []*conf.Directive, key string) (result string, isKnown bool) {
	for _, entry := range entries {
		if strings.EqualFold(entry.Name, key) {
			return entry.Args[0], true
		}
	}
	for _, entry := range entries {
		if entry.Name == "default" {
			result = entry.Args[0]
		}
		if !isRegexEntry(entry) {
			continue
		}
		source, ignoresCase := strings.CutPrefix(entry.Name[1:], "*")
		p, err := pattern.Compile(source, ignoresCase)
		if err != nil {
			return "", false
		}
		if p.MatchString(key) {
			return entry.Args[0], p.NumSubexp() == 0 || !strings.Contains(entry.Args[0], "$")
		}
	}
	return result, true
}

func (r *request) setVariable(name string, text template, err error) {
	r.variables = with(r.variables, name, value{text, err})
}

// setGroups gives $1 and the named groups their values. As in nginx, each match replaces the numbered ones.
func (r *request) setGroups(p *pattern.Pattern, group func(i int) template) {
	for i := 1; i <= 9; i++ {
		r.setVariable(strconv.Itoa(i), "", nil)
	}
	for i, name := range p.SubexpNames()[1:] {
		r.setVariable(strconv.Itoa(i+1), group(i+1), nil)
		if name != "" {
			r.setVariable(strings.ToLower(name), group(i+1), nil)
		}
	}
}

// setMatchedGroups is setGroups for text that is known.
func (r *request) setMatchedGroups(p *pattern.Pattern, text string) bool {
	groups := p.FindStringSubmatch(text)
	if groups != nil {
		r.setGroups(p, func(i int) template { return template(groups[i]) })
	}
	return groups != nil
}

// setRouteGroups is setGroups for the regex by which the route matches. Those of an outer regex are then out of reach.
func (r *request) setRouteGroups(p *pattern.Pattern) {
	for name, v := range r.variables {
		if v.text.has(mark + "param ") {
			r.setVariable(name, "", fmt.Errorf("$%s is a group of an outer regex", name))
		}
	}
	r.setGroups(p, func(i int) template { return variable("param " + strconv.Itoa(i)) })
}
