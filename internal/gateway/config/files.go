package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Files serves a folder. On a route with an upstream, that gets the requests which no file answers.
type Files struct {
	// Root is the folder. Nothing outside it is served.
	Root string `key:"root,short,file,folder"`
	// Index lists the names that are tried for a folder; by default index.html. The one name "none" tries none.
	Index []string `key:"index"`
	// Extensions, such as ".html", are tried behind a path that names no file.
	Extensions []string `key:"extensions"`
	// Fallback is the path under Root, such as /index.html, of the file that stands in for missing ones.
	Fallback string `key:"fallback"`
}

// IndexNames are the names that are tried for a folder.
func IndexNames(f *Files) []string {
	switch {
	case len(f.Index) == 0:
		return []string{"index.html"}
	case slices.Equal(f.Index, []string{"none"}):
		return nil
	}
	return f.Index
}

func describeFiles(r Route) string {
	text := "the files in " + r.Files.Root
	r.Files = nil
	if len(Shares(r)) > 0 {
		text += ", or else " + describeTargets(r)
	}
	return text
}

// maxErrorPage is the size of the largest error page.
const maxErrorPage = 1 << 20

// ReadErrorPage returns the bytes of a page as they are: a browser decodes them, not the gateway.
func ReadErrorPage(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // opening a FIFO would hang
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxErrorPage:
		return nil, fmt.Errorf("%s is larger than the limit of 1MiB", path)
	}
	return os.ReadFile(path)
}

// A diskReport remembers what the disk said of each path, since thousands of routes may name the same one.
type diskReport struct{ roots, pages map[string]error }

func remembered(results *map[string]error, path string, check func(path string) error) error {
	err, known := (*results)[path]
	if known {
		return err
	}
	if *results == nil {
		*results = map[string]error{}
	}
	err = check(path)
	(*results)[path] = err
	return err
}

var errNoFolder = errors.New("is not a folder; to serve one file, name its folder and add rewrite: {path: /NAME}")

func checkRoot(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return errNoFolder
	}
	return err
}

func checkErrorPage(path string) error {
	_, err := ReadErrorPage(path)
	return err
}

func (rt *Route) checkFiles(r *report, at yamlfile.Path) {
	if len(rt.ErrorPages) > 0 {
		checkErrorPages(r, at.Key("error_pages"), rt.ErrorPages)
	}
	if rt.Files == nil {
		return
	}
	if rt.Redirect != nil || rt.Respond != nil {
		r.Addf(at, "a route takes only one of files, redirect and respond")
	}
	rt.Files.check(r, at.Key("files"))
}

func checkErrorPages(r *report, mapping yamlfile.Path, pages map[int]string) {
	for _, status := range slices.Sorted(maps.Keys(pages)) {
		at := mapping.Key(strconv.Itoa(status))
		err := remembered(&r.disk.pages, pages[status], checkErrorPage)
		switch {
		case status < 400 || status > 599:
			r.Addf(at, "the status of an error page is from 400 to 599, not %d", status)
		case err != nil:
			r.Addf(at, "cannot read the page for %d: %v", status, err)
		}
	}
}

func (f *Files) check(r *report, at yamlfile.Path) {
	switch {
	case f.Root == "":
		r.Addf(at.Key("root"), "files needs a root, the folder to serve")
	case errors.Is(remembered(&r.disk.roots, f.Root, checkRoot), errNoFolder):
		r.Addf(at.Key("root"), "%s %v", f.Root, errNoFolder)
	}
	refuseEmpty(r, at, "index", len(f.Index), "remove it for index.html, or write index: none")
	for i, name := range f.Index {
		if !isServedName(name) {
			r.Addf(at.Key("index").Index(i), "index %q is not the name of a file, such as index.html", name)
		}
	}
	for i, extension := range f.Extensions {
		name, dotted := strings.CutPrefix(extension, ".")
		if !dotted || !isServedName(name) {
			r.Addf(at.Key("extensions").Index(i), "%q is not an extension with its dot, such as .html", extension)
		}
	}
	refuseEmpty(r, at, "fallback", len(f.Fallback), "remove it to answer 404")
	if f.Fallback != "" && !isServedPath(f.Fallback) {
		r.Addf(at.Key("fallback"), "fallback %q is not the path of a file under root, such as /index.html", f.Fallback)
	}
}

func isServedName(name string) bool {
	return name != "" && (name[0] != '.' || name == ".well-known") && !strings.ContainsAny(name, "/\\\x00")
}

func isServedPath(path string) bool {
	names, rooted := strings.CutPrefix(path, "/")
	return rooted && !slices.ContainsFunc(strings.Split(names, "/"), func(name string) bool { return !isServedName(name) })
}

// warnOfMissingRoots does not refuse them, since the first deploy may come after the gateway has started.
func (c *Config) warnOfMissingRoots(r *report) {
	for i := range c.Routes {
		files := c.Routes[i].Files
		if files == nil {
			continue
		}
		_, reported := r.disk.roots[files.Root]
		var failure *fs.PathError
		if !reported && errors.As(remembered(&r.disk.roots, files.Root, checkRoot), &failure) {
			r.Addf(routesPath.Index(i).Key("files"), "no file is served until the root %s can be read: %v", files.Root, failure.Err)
		}
	}
}

// serverPaths lists where a route sends a path. The disk counts as one more upstream, without a name.
func (rt *Route) serverPaths(sent string) (paths []serverPath) {
	for _, share := range Shares(*rt) {
		paths = append(paths, serverPath{share.Upstream, sent})
	}
	if rt.Files != nil {
		paths = append(paths, serverPath{"", diskPath(rt.Files.Root, sent)})
	}
	return paths
}

// diskPath has one spelling for a path under a root, however the root is written.
func diskPath(root, path string) string {
	return strings.TrimSuffix(filepath.ToSlash(filepath.Clean(root)), "/") + path
}

// ServesPathsFrom reports whether a route answers each path with the file that has this path under root. So does
// one that strips /a and has root/a for its own root.
func ServesPathsFrom(rt *Route, root string) bool {
	if rt.Files == nil || rt.Rewrite.Path != "" {
		return false
	}
	if !rt.replacesPrefix() {
		return diskPath(rt.Files.Root, "") == diskPath(root, "")
	}
	matched, sent := rt.paths()
	return diskPath(rt.Files.Root, sent) == diskPath(root, matched)
}

func (p serverPath) kind() string {
	if p.upstream == "" {
		return "files"
	}
	return "path on its servers"
}
