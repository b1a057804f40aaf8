package nginx

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/pattern"
)

var errSecondTest = errors.New("it tests a path that another rewrite or if has already matched, and a route has one regex")

// An outcome is how the directives of the rewrite module left a request.
type outcome struct {
	answer *route
	// rewrite is the last one that changed the path.
	rewrite *conf.Directive
	// stopped says that the rest of the script is skipped, and staysInLocation that no other location is then sought.
	stopped, staysInLocation bool
}

func (r *request) runScript(s *scope) (outcome, *obstacle) {
	var o outcome
	blocked := r.run(s, &o)
	return o, blocked
}

func (r *request) run(s *scope, o *outcome) (blocked *obstacle) {
	for _, d := range s.script {
		switch d.Name {
		case "set":
			blocked = r.runSet(d)
		case "break":
			o.stopped, o.staysInLocation = true, true
		case "return":
			o.stopped = true
			o.answer, blocked = r.runReturn(d)
		case "rewrite":
			blocked = r.runRewrite(d, o)
		case "if":
			blocked = r.runIf(s, d, o)
		}
		if blocked != nil || o.stopped {
			return blocked
		}
	}
	return nil
}

func (r *request) runSet(d *conf.Directive) *obstacle {
	name := variableName(d.Args[0])
	text, err := r.expand(d.Args[1])
	switch {
	case name == "limit_rate":
		r.lose(d, "bandwidth is not limited")
	case name == "args" && err != nil:
		return blockedBy(d, "%v", err)
	case name == "args":
		parsed, _ := parseTarget("/?" + text)
		r.query, r.keepsQuery = parsed.query, parsed.keepsQuery
	default:
		r.setVariable(name, text, err)
	}
	return nil
}

func (r *request) runIf(s *scope, d *conf.Directive, o *outcome) *obstacle {
	branch := s.enter(d)
	if refusesWithoutCertificate(branch) && r.listener.hasTLS {
		r.needsCert = true
		return nil
	}
	if r.canTestForFile(s, d) {
		r.ifMissing = branch
		return nil
	}
	if r.awaitsMaintenance(branch) {
		r.lose(d, "routes cannot test for a file, so this one no longer starts maintenance; reload with respond: 503 for that")
		return nil
	}
	holds, err := r.holds(d)
	switch {
	case err != nil:
		return r.skipIf(branch, err)
	case !holds:
		return nil
	case s != r.server.scope:
		r.scope = branch
	}
	if branch.lostGuard != nil {
		_, reason := lossOf(branch.lostGuard)
		return blockedBy(branch.lostGuard, "%s", reason)
	}
	return r.run(branch, o)
}

// canTestForFile recognizes if (!-f $request_filename) as the last step of a location that serves files, where it is an
// older way to write try_files.
func (r *request) canTestForFile(s *scope, d *conf.Directive) bool {
	c, _ := parseCondition(d)
	servesFiles := s.own("proxy_pass") == nil && s.own("grpc_pass") == nil && s.own("try_files") == nil && s.lostHandler == nil
	isMissing := c.negated && (c.operator == "-f" || c.operator == "-e") && c.subject == "$request_filename"
	return isMissing && servesFiles && s != r.server.scope && s == r.scope && d == last(s.script)
}

// awaitsMaintenance recognizes if (-f /maintenance.html) { return 503; } while there is no such file.
func (r *request) awaitsMaintenance(branch *scope) bool {
	c, _ := parseCondition(branch.opener)
	if c.negated || c.operator != "-f" && c.operator != "-e" || len(branch.script) == 0 {
		return false
	}
	file, err := r.constant(c.subject)
	step := branch.script[0]
	pauses := step.Name == "return" && step.Args[0] == "503" || step.Name == "rewrite" && strings.Contains(file, "maintenance")
	_, statErr := os.Stat(r.writtenFile(r.dataPath(file)))
	return err == nil && pauses && errors.Is(statErr, fs.ErrNotExist)
}

// skipIf leaves out an if that no route can test, unless it decides who is served or by what.
func (r *request) skipIf(branch *scope, why error) *obstacle {
	decides := branch.find("root") != branch.parent.find("root") || branch.lostGuard != nil || branch.lostHandler != nil
	for _, d := range branch.directives {
		decides = decides || slices.Contains([]string{"return", "rewrite", "break", "proxy_pass", "grpc_pass"}, d.Name)
		if d.Name == "set" {
			r.setVariable(variableName(d.Args[0]), "", fmt.Errorf("%s depends on the if at %s", d.Args[0], r.shortPlace(branch.opener)))
		}
	}
	if decides {
		return blockedBy(branch.opener, "%v", why)
	}
	r.lose(branch.opener, "%v", why)
	return nil
}

// refusesWithoutCertificate recognizes if ($ssl_client_verify != SUCCESS) { return 403; }.
func refusesWithoutCertificate(branch *scope) bool {
	c, _ := parseCondition(branch.opener)
	refusal := branch.own("return")
	return c == condition{"$ssl_client_verify", "=", "SUCCESS", true} && len(branch.script) == 1 &&
		refusal != nil && strings.HasPrefix(refusal.Args[0], "4")
}

const closeConnection = 444

func (r *request) runReturn(d *conf.Directive) (*route, *obstacle) {
	status, isStatus := parseCount(d.Args[0])
	text := d.Args[len(d.Args)-1]
	if isStatus && len(d.Args) == 1 {
		text = ""
	}
	switch {
	case !isStatus && len(d.Args) == 1 && isURL(text):
		return r.redirectTo(d, http.StatusFound, text)
	case slices.Contains([]int{301, 302, 303, 307, 308}, status):
		return r.redirectTo(d, status, text)
	case status < 200 || status > 599:
		return nil, blockedBy(d, "%q is not a status from 200 to 599", d.Args[0])
	case status == closeConnection && text == "":
		r.lose(d, "the gateway cannot close without a response, and answers 403")
		status = http.StatusForbidden
	}
	answer := respondWith(status)
	body, err := r.constant(text)
	if err == nil && len(body) > 1<<20 {
		err = errors.New("it is larger than 1 MiB")
	}
	if err != nil {
		r.lose(d, "the body is left out, since respond takes fixed text: %v", err)
	} else if !slices.Contains([]int{204, 205, 304}, status) {
		answer.Respond.Body = body
	}
	return &answer, nil
}

func isURL(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "$scheme")
}

func (r *request) runRewrite(d *conf.Directive, o *outcome) *obstacle {
	replacement, flag := d.Args[1], ""
	if len(d.Args) == 3 {
		flag = d.Args[2]
	}
	p, inexact := r.regexOf(d)
	matches, err := r.pathMatches(d, p)
	switch {
	case !slices.Contains([]string{"", "last", "break", "redirect", "permanent"}, flag):
		return blockedBy(d, "%q is not a flag of rewrite", flag)
	case err != nil:
		return blockedBy(d, "%v", err)
	case !matches:
		return nil
	case inexact != nil:
		return blockedBy(d, "%v", notRE2(inexact))
	}
	replacement, dropsQuery := strings.CutSuffix(replacement, "?")
	text, err := r.expand(replacement)
	if err != nil {
		return blockedBy(d, "%v", err)
	}
	_, ownQuery := text.cutText("?")
	if !dropsQuery && (ownQuery != "" || !text.has(optionalQuery)) {
		text += r.queryToAppend(ownQuery != "")
	}
	o.stopped = flag != "" || isURL(replacement)
	if flag == "permanent" || flag == "redirect" || isURL(replacement) {
		status := http.StatusFound
		if flag == "permanent" {
			status = http.StatusMovedPermanently
		}
		var blocked *obstacle
		o.answer, blocked = r.redirect(d, status, text)
		return blocked
	}
	o.rewrite, o.staysInLocation = d, flag == "break"
	r.isInternal, r.keepsQuery = true, false
	return r.setURI(d, text)
}

// A compiledRegex is the result of compileOrWiden.
type compiledRegex struct {
	*pattern.Pattern
	inexact error
}

// regexOf compiles the regex of a rewrite once, since each location's requests pass those of the server.
func (t *translator) regexOf(rewrite *conf.Directive) (*pattern.Pattern, error) {
	compiled, known := t.regexes[rewrite]
	if !known {
		compiled.Pattern, compiled.inexact = compileOrWiden(rewrite.Args[0], false)
		t.regexes[rewrite] = compiled
	}
	return compiled.Pattern, compiled.inexact
}

// queryToAppend is what rewrite adds to its replacement to keep the query.
func (r *request) queryToAppend(afterQuery bool) template {
	query := r.queryText()
	switch {
	case query == "":
		return ""
	case afterQuery:
		return "&" + query
	}
	return "?" + query
}

func (r *request) redirectTo(d *conf.Directive, status int, url string) (*route, *obstacle) {
	text, err := r.expand(url)
	if err != nil {
		return nil, blockedBy(d, "%v", err)
	}
	return r.redirect(d, status, text)
}

func (r *request) redirect(d *conf.Directive, status int, url template) (*route, *obstacle) {
	if location, err := url.mapText(escapeURL).headerValue(); err == nil && url.isConstant() && url.has("#") { // redirect takes no fragment
		answer := respondWith(status)
		answer.ResponseHeaders.Add = map[string]string{"Location": location}
		return &answer, nil
	}
	to := &redirect{Status: status}
	scheme, authority, rest := splitURL(url)
	host, port := authority.cutText(":")
	if strings.HasPrefix(string(authority), "[") {
		address, afterAddress := authority.cutText("]")
		host, port = address+"]", afterAddress[min(1, len(afterAddress)):]
	}
	isPort := true
	if port != "" {
		to.Port, isPort = parseCount(string(port[1:]))
	}
	switch {
	case scheme == schemeVariable && host == hostVariable: // naming the scheme drops the request's port, as $host does
		to.Scheme = r.listener.scheme()
	case scheme == "http" || scheme == "https":
		to.Scheme = string(scheme)
	case scheme != "" && scheme != schemeVariable:
		return nil, blockedBy(d, "a redirect must lead to http or https")
	}
	if host != hostVariable && host != hostHeader {
		to.Host = host.String()
	}
	sample := host.replace(hostVariable, "host")
	if !isPort || to.Port > 65535 || !message.IsAuthority([]byte(sample)) || scheme != "" && host == "" {
		if host != hostHeader {
			return nil, blockedBy(d, "%s is not a host with an optional port", authority)
		}
	}
	if scheme != "" && !strings.HasPrefix(string(rest), "/") && !strings.HasPrefix(string(rest), mark) {
		rest = "/" + rest
	}
	if strings.HasPrefix(string(url), "//") || rest.start() != "" && rest[0] != '/' || rest == "" {
		return nil, blockedBy(d, "a redirect needs a whole URL, or a path that starts with /")
	}
	newTarget, err := parseTarget(rest)
	if err != nil {
		return nil, blockedBy(d, "%v", err)
	}
	return &route{Redirect: to, target: newTarget}, nil
}

// splitURL takes apart a URL, or a path, with variables in it.
func splitURL(url template) (scheme, authority, rest template) {
	scheme, afterScheme := url.cutText(":/?")
	afterScheme, isAbsolute := afterScheme.cutPrefix("://")
	if !isAbsolute {
		return "", "", url
	}
	authority, rest = afterScheme.cutText("/?#")
	for _, startOfPath := range []template{wholePath, mark + "param ", optionalQuery} {
		if i := strings.Index(string(authority), string(startOfPath)); i >= 0 {
			authority, rest = authority[:i], authority[i:]+rest
		}
	}
	return scheme, authority, rest
}
