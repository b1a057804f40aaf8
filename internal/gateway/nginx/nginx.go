// Package nginx converts an nginx configuration into a file for the gateway.
//
// It does not translate line by line. For each listener, host and location it follows a request through nginx's
// phases (request.go), and the outcome is a route. layout.go then orders the routes so that the gateway's ranking
// picks what nginx's would, and write.go groups them.
package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// A Result is a gateway's file, and what it lacks.
type Result struct {
	YAML []byte
	// Losses are in the order of the nginx files.
	Losses []Loss
	// Directives counts all that were read.
	Directives int
}

// A Loss is a directive that was not carried over, or only in part.
type Loss struct {
	// Place is file:line.
	Place, Directive, Reason string
	// Closes says that some requests get 503 because of it.
	Closes bool
}

func (l Loss) String() string {
	text := fmt.Sprintf("%s: %s: %s", l.Place, l.Directive, l.Reason)
	if l.Closes {
		text += "; the requests that it concerns get 503"
	}
	return text
}

// Import converts nginx.conf, or the file of one site. The result's paths are valid from the folder outputDir, or
// from anywhere if that is empty. An error means that nginx would not take the file either, or that nothing in it serves.
func Import(path, outputDir string) (*Result, error) {
	source, err := conf.Read(path)
	if err != nil {
		return nil, err
	}
	t := &translator{
		upstreams: map[string]*upstream{}, reached: map[*location]bool{}, losses: map[*conf.Directive][]Loss{},
		regexes: map[*conf.Directive]compiledRegex{}, userFiles: map[string]error{},
	}
	t.nginxDir, err = filepath.Abs(source.Dir)
	if err == nil && outputDir != "" {
		t.outputDir, err = filepath.Abs(outputDir)
	}
	if err != nil {
		return nil, err
	}
	err = t.read(source.Directives)
	if err != nil {
		return nil, err
	}
	out := t.translate()
	for _, d := range source.EmptyIncludes {
		out.notes = append(out.notes, fmt.Sprintf("%s: include %s matched no file.", t.shortPlace(d), d.Args[0]))
	}
	losses := t.sortedLosses()
	if len(out.Listen) == 0 {
		problems := []error{fmt.Errorf("%s has no server that can be carried over", path)}
		for _, loss := range losses {
			problems = append(problems, errors.New(loss.String()))
		}
		return nil, errors.Join(problems...)
	}
	text, err := write(out, filepath.Base(path), t.lossNotes())
	return &Result{YAML: text, Losses: losses, Directives: len(t.all)}, err
}

// A translator holds one configuration, and what has been made of it so far.
type translator struct {
	nginxDir, outputDir string

	all          []*conf.Directive // in the order of the files
	http, stream *scope
	servers      []*server
	listeners    []*listener
	clientIP     clientIPSource
	// The blocks and zones of http, by name.
	maps, upstreamBlocks, rateZones map[string]*conf.Directive

	upstreams map[string]*upstream // of the output, by name
	notes     []string             // for the top of the output
	reached   map[*location]bool   // the internal locations that some directive leads to
	losses    map[*conf.Directive][]Loss
	regexes   map[*conf.Directive]compiledRegex
	userFiles map[string]error // what is wrong with each that has been read
}

// read checks the directives, reports those that have no counterpart, and builds the servers.
func (t *translator) read(top []*conf.Directive) (err error) {
	http, stream, context := top, []*conf.Directive(nil), inHTTP
	if conf.IsMain(top) {
		main := newScope(nil, nil, top)
		http, stream, context = blockOf(main.own("http")), blockOf(main.own("stream")), inMain
	}
	err = t.survey(top, context)
	if err != nil {
		return err
	}
	t.http, t.stream = newScope(nil, nil, http), newScope(nil, nil, stream)
	t.maps = t.http.index("map", func(d *conf.Directive) string { return variableName(d.Args[1]) })
	t.upstreamBlocks = t.http.index("upstream", func(d *conf.Directive) string { return d.Args[0] })
	t.rateZones = t.http.index("limit_req_zone", zoneName)
	for _, d := range t.http.byName["server"] {
		s := t.newServer(d)
		err = s.root.check()
		if err != nil {
			return err
		}
		t.servers = append(t.servers, s)
	}
	return nil
}

func (t *translator) translate() *file {
	out := &file{Upstreams: t.upstreams}
	t.clientIP = t.readClientIPSource()
	t.readListeners()
	for _, l := range t.listeners {
		out.Listen = append(out.Listen, l.settings)
	}
	out.TrustedProxies = t.clientIP.trustedProxies()
	out.sites = t.sites()
	out.Listen = append(out.Listen, t.streamListeners()...)
	t.addAccessLog(out)
	t.reportUnreached()
	out.dropUnusedUpstreams()
	out.notes = t.notes
	return out
}

// lose reports a directive. One that many routes inherit is reported once.
func (t *translator) lose(d *conf.Directive, format string, args ...any) {
	t.record(d, fmt.Sprintf(format, args...), false)
}

func (t *translator) record(d *conf.Directive, reason string, closes bool) {
	i := slices.IndexFunc(t.losses[d], func(l Loss) bool { return l.Reason == reason })
	if i >= 0 {
		t.losses[d][i].Closes = t.losses[d][i].Closes || closes
		return
	}
	t.losses[d] = append(t.losses[d], Loss{Place: d.Place(), Directive: d.Name, Reason: reason, Closes: closes})
}

// sortedLosses lists a line once, however often its file is included.
func (t *translator) sortedLosses() (losses []Loss) {
	position := map[Loss]int{}
	for _, d := range t.all {
		for _, loss := range t.losses[d] {
			key := Loss{Place: loss.Place, Directive: loss.Directive, Reason: loss.Reason}
			if i, seen := position[key]; seen {
				losses[i].Closes = losses[i].Closes || loss.Closes
				continue
			}
			position[key] = len(losses)
			losses = append(losses, loss)
		}
	}
	return losses
}

// lossNotes are the losses as the output's comments give them.
func (t *translator) lossNotes() (notes []string) {
	for _, loss := range t.sortedLosses() {
		loss.Place = t.shortPath(loss.Place)
		notes = append(notes, loss.String())
	}
	return notes
}

func (t *translator) shortPlace(d *conf.Directive) string { return t.shortPath(d.Place()) }

// shortPath spells a path from nginx's folder, if it is in there.
func (t *translator) shortPath(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return filepath.ToSlash(cmp.Or(pathBelow(t.nginxDir, absolute), path))
}

func isAbsolute(path string) bool { return filepath.IsAbs(path) || strings.HasPrefix(path, "/") }

// absolutePath is where a path of the nginx configuration leads.
func (t *translator) absolutePath(path string) string {
	if isAbsolute(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(t.nginxDir, path)
}

// filePath spells a path of the nginx configuration for the output.
func (t *translator) filePath(path string) string {
	absolute := t.absolutePath(path)
	if isAbsolute(path) {
		return filepath.ToSlash(absolute)
	}
	return filepath.ToSlash(cmp.Or(pathBelow(t.outputDir, absolute), absolute))
}

// dataPath is filePath for a root or a log. nginx reads those from its prefix, which only its binary knows, so this
// takes the first of the usual ones that holds the path's first folder.
func (t *translator) dataPath(path string) string {
	prefixes := []string{t.nginxDir}
	switch {
	case isAbsolute(path):
	case t.nginxDir == "/etc/nginx":
		prefixes = append(prefixes, "/usr/share/nginx")
	case filepath.Base(t.nginxDir) == "conf":
		prefixes = append(prefixes, filepath.Dir(t.nginxDir))
	}
	first, _, _ := strings.Cut(filepath.ToSlash(filepath.Clean(path)), "/")
	holdsIt := func(prefix string) bool { return exists(filepath.Join(prefix, first)) }
	if i := slices.IndexFunc(prefixes, holdsIt); i > 0 {
		absolute := filepath.Join(prefixes[i], path)
		return filepath.ToSlash(cmp.Or(pathBelow(t.outputDir, absolute), absolute))
	}
	return t.filePath(path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writtenFile is where a path of the output leads.
func (t *translator) writtenFile(path string) string {
	if isAbsolute(path) {
		return path
	}
	return filepath.Join(t.outputDir, path)
}

// pathBelow returns path relative to dir, or nothing if it is not in there.
func pathBelow(dir, path string) string {
	relative, err := filepath.Rel(dir, path)
	if err != nil || !filepath.IsLocal(relative) {
		return ""
	}
	return relative
}

// An obstacle is a directive without which a request cannot safely be served.
type obstacle struct {
	directive *conf.Directive
	reason    string
}

func blockedBy(d *conf.Directive, format string, args ...any) *obstacle {
	return &obstacle{d, fmt.Sprintf(format, args...)}
}

// closedRoute reports an obstacle, and returns the route that stands in for what it blocks.
func (t *translator) closedRoute(o *obstacle) route {
	t.record(o.directive, o.reason, true)
	closed := respondWith(503)
	closed.note = fmt.Sprintf("CLOSED: %s at %s was not carried over.", o.directive.Name, t.shortPlace(o.directive))
	closed.closed = true
	return closed
}
