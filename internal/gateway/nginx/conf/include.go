package conf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// The limits of one configuration. maxSize counts a file each time that it is included.
const (
	maxSize       = 16 << 20
	maxIncludes   = 50_000
	maxDepth      = 64
	maxOpenBraces = 50_000
)

// A Config is a file with all that it includes.
type Config struct {
	Directives []*Directive
	// Dir is the folder of nginx.conf, from which nginx reads relative paths.
	Dir string
	// EmptyIncludes are those whose pattern matches no file, which nginx allows.
	EmptyIncludes []*Directive
}

// siteFolders hold files that an nginx.conf one level up includes.
var siteFolders = []string{"sites-enabled", "sites-available", "conf.d", "http.d", "vhosts.d", "servers"}

// Read reads nginx.conf, or the file of one site.
func Read(path string) (*Config, error) {
	r := reader{Config: Config{Dir: filepath.Dir(path)}}
	text, err := textfile.Read(path, maxSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the nginx file: %w", err)
	}
	directives, err := parse(path, string(text))
	if err != nil {
		return nil, err
	}
	folder, err := filepath.Abs(r.Dir)
	if err != nil {
		return nil, err
	}
	if !IsMain(directives) && slices.Contains(siteFolders, filepath.Base(folder)) {
		r.Dir = filepath.Join(r.Dir, "..")
	}
	r.size = len(text)
	if info, err := os.Stat(path); err == nil {
		r.open = append(r.open, info)
	}
	r.Directives, err = r.expand(directives, 0)
	return &r.Config, err
}

// IsMain reports whether directives are the top of an nginx.conf, and not the inside of its http block.
func IsMain(directives []*Directive) bool {
	return slices.ContainsFunc(directives, func(d *Directive) bool {
		return d.HasBlock && (d.Name == "http" || d.Name == "stream" || d.Name == "events")
	})
}

type reader struct {
	Config
	open     []os.FileInfo // the files whose includes are being read
	size     int
	includes int
}

// expand puts the text of each include in its place.
func (r *reader) expand(directives []*Directive, depth int) (expanded []*Directive, err error) {
	for _, d := range directives {
		if depth > maxDepth {
			return nil, d.Errorf("blocks and includes are nested more than %d deep", maxDepth)
		}
		inPlace := []*Directive{d}
		if d.Name == "include" {
			inPlace, err = r.include(d, depth+1)
		} else {
			d.Block, err = r.expand(d.Block, depth+1)
		}
		if err != nil {
			return nil, err
		}
		expanded = append(expanded, inPlace...)
	}
	return expanded, nil
}

func (r *reader) include(d *Directive, depth int) ([]*Directive, error) {
	if len(d.Args) != 1 || d.HasBlock {
		return nil, d.Errorf("include takes one path; is a ; missing?")
	}
	path := d.Args[0]
	if filepath.Base(path) == "mime.types" { // the gateway has a table of its own
		return nil, nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.Dir, path)
	}
	if !strings.ContainsAny(d.Args[0], "*?[") {
		return r.includeFile(d, path, depth)
	}
	paths, err := r.glob(d.Args[0])
	if err != nil {
		return nil, d.Errorf("include %s: %v", d.Args[0], err)
	}
	if _, err := os.ReadDir(fixedFolder(path)); errors.Is(err, fs.ErrPermission) { // nginx reads it as root
		return unreadInclude(d, path, err), nil
	}
	if len(paths) == 0 {
		r.EmptyIncludes = append(r.EmptyIncludes, d)
	}
	var directives []*Directive
	for _, path := range paths {
		included, err := r.includeFile(d, path, depth)
		if err != nil {
			return nil, err
		}
		directives = append(directives, included...)
	}
	return directives, nil
}

// fixedFolder is the folder in which a pattern's first wildcard is matched.
func fixedFolder(pattern string) string {
	return filepath.Dir(pattern[:strings.IndexAny(pattern, "*?[")+1])
}

// unreadInclude leaves an include in the tree, with the reason.
func unreadInclude(d *Directive, path string, err error) []*Directive {
	left := *d
	left.Unread = err
	return append([]*Directive{&left}, standIns(d, path)...)
}

// globLiteral keeps the name of a folder from being read as a pattern.
var globLiteral = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

// glob matches as glob(3) does, where a wildcard skips hidden files and [!a] means [^a].
func (r *reader) glob(pattern string) ([]string, error) {
	pattern = strings.ReplaceAll(pattern, "[!", "[^")
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(globLiteral.Replace(r.Dir), pattern)
	}
	paths, err := filepath.Glob(pattern)
	isHidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	if !isHidden(pattern) {
		paths = slices.DeleteFunc(paths, isHidden)
	}
	return paths, err
}

func (r *reader) includeFile(d *Directive, path string, depth int) ([]*Directive, error) {
	unread := func(err error) ([]*Directive, error) { return unreadInclude(d, path, err), nil }
	r.includes++
	if r.includes > maxIncludes {
		return nil, d.Errorf("more than %d files are included", maxIncludes)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return unread(err)
	case !info.Mode().IsRegular():
		return unread(fmt.Errorf("%s is not a file", path))
	case slices.ContainsFunc(r.open, func(open os.FileInfo) bool { return os.SameFile(open, info) }):
		return nil, d.Errorf("this include makes a loop: %s is already being read", path)
	case int64(r.size)+info.Size() > maxSize:
		return nil, d.Errorf("with its includes, the configuration is larger than the limit of %d MiB", maxSize>>20)
	}
	text, err := textfile.Read(path, maxSize)
	if err != nil {
		return unread(err)
	}
	r.size += len(text)
	directives, err := parse(path, string(text))
	if err != nil {
		return nil, err
	}
	r.open = append(r.open, info)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	return r.expand(directives, depth)
}

// standIns returns what Debian's proxy_params says, for a site whose copy is not at hand. Without it, servers would
// get another Host.
func standIns(include *Directive, path string) (directives []*Directive) {
	if filepath.Base(path) != "proxy_params" {
		return nil
	}
	for _, args := range [][]string{
		{"Host", "$http_host"},
		{"X-Real-IP", "$remote_addr"},
		{"X-Forwarded-For", "$proxy_add_x_forwarded_for"},
		{"X-Forwarded-Proto", "$scheme"},
	} {
		directives = append(directives, &Directive{Name: "proxy_set_header", Args: args, File: include.File, Line: include.Line})
	}
	return directives
}
