package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

const cacheControl = "Cache-Control"

// shapeResponse carries over what holds for any content: the body's limit, headers, compression and error pages.
func (r *request) shapeResponse(result *route) {
	// Without "always", nginx adds headers only to these.
	isSuccess := result.Respond == nil || slices.Contains([]int{200, 201, 204, 206, 301, 302, 303, 304, 307, 308}, result.Respond.Status)
	if !result.refuses() {
		// Also where no body is read: beside a route with a limit, one without refuses paths such as /A for /a.
		result.MaxBody = r.maxBody()
	}
	edits := &result.ResponseHeaders
	if d := r.scope.find("expires"); d != nil && isSuccess {
		r.expires(edits, d)
	}
	for _, d := range r.scope.all("add_header") {
		isAlways := len(d.Args) == 3 && d.Args[2] == "always"
		if !isSuccess && !isAlways {
			continue
		}
		if r.isGuarded && !isAlways && mayBeCredential(d.Args[0]) {
			r.lose(d, "%s is not added, since the clients that are refused would get it too", d.Args[0])
			continue
		}
		if err := r.addHeader(result, d.Args[0], d.Args[1]); err != nil {
			r.lose(d, "%s is not added: %v", d.Args[0], err)
		}
	}
	if result.Respond != nil && result.Respond.Body != "" && headerKey(edits.Set, "Content-Type") == "" {
		if kind := r.typeOfBody(); kind != "text/plain" && kind != "" {
			edits.Set = with(edits.Set, "Content-Type", kind)
		}
	}
	if result.servesOnlyFiles() && result.Files.Extensions == nil && result.Files.Fallback == "" && !r.wantsOneFile {
		r.typeOfFiles(edits, result.target.path)
	}
	if result.servesOnlyFiles() && !r.scope.isOn("etag", true) {
		edits.remove("ETag")
	}
	setsEncoding := headerKey(edits.Set, "Content-Encoding") != "" || headerKey(edits.Add, "Content-Encoding") != ""
	if r.scope.isOn("gzip", false) && !result.answersItself() && !setsEncoding {
		result.Compress = r.compress()
	}
	if !r.wantsOneFile && !r.isAuthRequest && !r.isMirrored && result.Redirect == nil {
		r.errorPages(result)
	}
}

func mayBeCredential(header string) bool {
	return matchesAny("*cookie* *auth* *token* *key* *secret* *password* *session*", strings.ToLower(header))
}

// typeOfFiles carries over default_type, which is for the files whose ending says nothing.
func (r *request) typeOfFiles(edits *headerEdits, file template) {
	d := r.scope.own("default_type")
	if d == nil || headerKey(edits.Set, "Content-Type") != "" {
		return
	}
	// A prefix such as /.well-known/apple-app-site-association is meant for one file, too.
	start, _ := r.knownPath()
	isOneFile := r.entry.kind != byRegex && !strings.HasSuffix(start, "/") && (r.entry.kind == byWholePath || strings.HasPrefix(start, "/.well-known/"))
	switch kind := d.Args[0]; {
	case kind == "application/octet-stream", isOneFile && path.Ext(start)+path.Ext(string(file)) != "":
	case isOneFile && message.IsValue([]byte(kind)) && kind != "" && !strings.Contains(kind, "{{"):
		edits.Set = with(edits.Set, "Content-Type", kind)
	case kind != "text/plain":
		r.lose(d, "files of no known type are application/octet-stream; set Content-Type on a route for them")
	}
}

// typeOfBody is the Content-Type of return's text, which nginx takes from the path as if it were a file's.
func (r *request) typeOfBody() string {
	start, whole := r.knownPath()
	if whole || r.entry.kind == byPrefix {
		if kind, _, err := mime.ParseMediaType(mime.TypeByExtension(path.Ext(start))); err == nil {
			return kind
		}
	}
	kind, _ := template(r.scope.value("default_type", "text/plain")).headerValue()
	return kind
}

func (r *request) expires(edits *headerEdits, d *conf.Directive) {
	text, err := r.constant(d.Args[len(d.Args)-1])
	duration, isTime := parseTime(strings.TrimLeft(text, "+-"))
	switch {
	case err != nil:
		r.lose(d, "%v", err)
	case text == "off":
	case text == "epoch":
		edits.Set = map[string]string{cacheControl: "no-cache", "Expires": "Thu, 01 Jan 1970 00:00:01 GMT"}
	case text == "max":
		edits.Set = map[string]string{cacheControl: "max-age=315360000", "Expires": "Thu, 31 Dec 2037 23:55:55 GMT"}
	case !isTime || len(d.Args) > 1:
		r.lose(d, "max-age takes a fixed time from now")
	case strings.HasPrefix(text, "-") && duration > 0:
		edits.Set = map[string]string{cacheControl: "no-cache"}
	default:
		edits.Set = map[string]string{cacheControl: "max-age=" + strconv.Itoa(int(duration.Seconds()))}
	}
}

func (r *request) addHeader(result *route, name, text string) error {
	edits := &result.ResponseHeaders
	// nginx replaces these two, and adds a line for any other.
	isReplaced := strings.EqualFold(name, "ETag") || strings.EqualFold(name, "Last-Modified")
	if !isEditable(name) {
		if strings.EqualFold(name, "Content-Length") && result.Respond != nil {
			return nil
		}
		return errors.New("only the gateway handles this header")
	}
	if text == "$upstream_cache_status" {
		return errors.New("a route with cache sends Cache-Status")
	}
	content, err := r.expand(text)
	if err != nil {
		return err
	}
	value, err := content.headerValue()
	switch {
	case err != nil:
		return err
	case value == "" && isReplaced:
		edits.remove(name)
	case value == "":
	case strings.EqualFold(name, "Set-Cookie") && headerKey(edits.Add, name) != "":
		return errors.New("a route adds one line for each name")
	case isReplaced, strings.EqualFold(name, "Content-Type"), headerKey(edits.Set, name) != "",
		strings.EqualFold(name, cacheControl) && result.Upstream == "":
		edits.Set = withHeader(edits.Set, name, value)
	default:
		edits.Add = withHeader(edits.Add, name, value)
	}
	return nil
}

// hideHeader removes a server's header. One that the route then adds takes its place.
func (r *request) hideHeader(edits *headerEdits, d *conf.Directive) {
	name := d.Args[0]
	added := headerKey(edits.Add, name)
	switch {
	case !isEditable(name) || strings.EqualFold(name, "Content-Encoding"):
		if !message.KindOf([]byte(name)).HopByHop() {
			r.lose(d, "only the gateway handles %s", name)
		}
	case added != "":
		edits.Set = with(edits.Set, added, edits.Add[added])
		delete(edits.Add, added)
	case headerKey(edits.Set, name) == "":
		edits.remove(name)
	}
}

func (r *request) compress() *compress {
	settings := &compress{Types: []string{"text/html"}}
	if size, ok := parseSize(r.scope.value("gzip_min_length", "20")); ok && size != 1<<10 {
		settings.MinSize = units.Size(max(size, 1)).String()
	}
	for _, d := range r.scope.all("gzip_types") {
		for _, name := range d.Args {
			kind, subtype, _ := strings.Cut(strings.ToLower(name), "/")
			switch {
			case name == "*":
				settings.Types = []string{"*/*"}
				return settings
			case subtype == "javascript": // nginx's name for it is not the one that files have here
				settings.Types = appendNew(settings.Types, "application/javascript", "text/javascript")
			case message.IsToken([]byte(kind)) && message.IsToken([]byte(subtype)) && !strings.Contains(name, "*"):
				settings.Types = appendNew(settings.Types, kind+"/"+subtype)
			}
		}
	}
	return settings
}

// An errorPage is an error_page directive, taken apart.
type errorPage struct {
	*conf.Directive
	statuses []int
	// newStatus is "=", one such as "=200", or nothing if the error's own is kept.
	newStatus string
	uri       string
}

func (r *request) errorPagesInForce() (pages []errorPage) {
	for _, d := range r.scope.all("error_page") {
		page := errorPage{Directive: d, uri: d.Args[len(d.Args)-1]}
		for _, arg := range d.Args[:len(d.Args)-1] {
			if status, isStatus := parseCount(arg); isStatus {
				page.statuses = append(page.statuses, status)
			} else {
				page.newStatus = arg
			}
		}
		pages = append(pages, page)
	}
	return pages
}

// errorPageFor returns the first for a status, or the zero value.
func (r *request) errorPageFor(status int) errorPage {
	pages := r.errorPagesInForce()
	i := slices.IndexFunc(pages, func(page errorPage) bool { return slices.Contains(page.statuses, status) })
	if i < 0 {
		return errorPage{}
	}
	return pages[i]
}

// namedErrorHandler returns the location of "error_page STATUS = @name", which takes over the request, or nil.
func (r *request) namedErrorHandler(status int) *location {
	page := r.errorPageFor(status)
	if page.newStatus != "=" || r.isHandlingError {
		return nil
	}
	return r.server.named[page.uri]
}

func (r *request) errorPages(result *route) {
	for _, page := range r.errorPagesInForce() {
		served, file, err := r.errorPageFile(page)
		if err == nil && isStricter(served, *result) {
			if result.Respond != nil {
				continue // the clients that the page's guards refuse get nginx's own, too
			}
			err = fmt.Errorf("%s has guards that this location lacks, and error_pages would show it to anyone", page.uri)
		}
		for _, status := range page.statuses {
			switch {
			case served.Guards.refusesWith(status): // nginx refuses these clients the page as well
			case err == nil && status >= 400 && status <= 599 && status != plainRequestToTLS && result.ErrorPages[status] == "":
				result.ErrorPages = with(result.ErrorPages, status, file)
			case err != nil && result.mayFailWith(status), status == plainRequestToTLS:
				r.lose(page.Directive, "%v", cmp.Or(err, errNotAFile))
			}
		}
	}
}

const plainRequestToTLS = 497

var errNotAFile = errors.New("error_pages can only give an error a file as its body, and keeps its status")

func (r *request) errorPageFile(page errorPage) (served route, file string, err error) {
	if page.newStatus != "" || !strings.HasPrefix(page.uri, "/") {
		return served, "", errNotAFile
	}
	served, file = r.oneFile(page.Directive, page.uri)
	if served.Files == nil {
		return served, "", fmt.Errorf("error_pages takes a file, and %s does not lead to one", page.uri)
	}
	// nginx runs without the page, and the gateway would not. Without its root, it may be on another machine.
	if exists(r.writtenFile(served.Files.Root)) {
		_, err = config.ReadErrorPage(r.writtenFile(file))
	}
	return served, file, err
}

func (g guards) refusesWith(status int) bool {
	switch status {
	case http.StatusUnauthorized:
		return g.Auth.Basic != nil || g.Auth.Forward != nil
	case http.StatusForbidden:
		return g.Allow != nil || g.Deny != nil || g.Auth.Forward != nil
	}
	return false
}

// mayFailWith reports whether the gateway itself could answer the route's requests with that status.
func (r *route) mayFailWith(status int) bool {
	switch {
	case r.Respond != nil:
		return status == r.Respond.Status && r.Respond.Body == ""
	case r.Guards.refusesWith(status):
		return true
	case r.Upstream != "":
		return status == http.StatusBadGateway || status == http.StatusGatewayTimeout || status == http.StatusRequestEntityTooLarge
	}
	return status == http.StatusMethodNotAllowed || status == http.StatusNotFound && r.Files != nil && r.Files.Fallback == ""
}
