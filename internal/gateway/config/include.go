package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/glob"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

const includePath yamlfile.Path = "include"

// Limits on all included files together.
const (
	maxIncluded     = 10_000
	maxIncludedSize = 4 * yamlfile.MaxSize
)

// An includedFile is what one may hold.
type includedFile struct {
	Upstreams map[string]Upstream `key:"upstreams"`
	Routes    []Route             `key:"routes"`
}

// isRead reports whether c already holds what the files of a pattern do.
func (c *Config) isRead(pattern string) bool {
	if c.Source == nil {
		return false
	}
	_, read := c.Source.Includes[pattern]
	return read
}

func (c *Config) hasUnreadIncludes() bool {
	return slices.ContainsFunc(c.Include, func(pattern string) bool { return !c.isRead(pattern) })
}

// addIncludes reads the includes that Go has given c, and checks the whole with their lines.
func (c *Config) addIncludes() error {
	if !c.hasUnreadIncludes() {
		return nil
	}
	r := reportFrom(yamlfile.Extend(c.Source))
	c.Source = r.Source()
	c.readIncludes(r, os.LookupEnv)
	c.check(r, yamlfile.Root)
	return r.Err()
}

// withIncludes returns c, or a copy with what its unread includes hold. Their problems are left to Validate.
func (c *Config) withIncludes() *Config {
	if !c.hasUnreadIncludes() {
		return c
	}
	full := *c
	r := reportFrom(yamlfile.Extend(c.Source))
	full.Source = r.Source()
	full.readIncludes(r, os.LookupEnv)
	return &full
}

// An includer adds files to a Config, each once.
type includer struct {
	config    *Config
	report    *report
	lookupEnv func(string) (string, bool)
	seen      map[string]bool // by absolute path
	size      int
	// incomplete says that some file could not be read, so that its upstreams only seem to be missing.
	incomplete bool
}

// readIncludes adds the upstreams and routes of each pattern that is still unread. c.Source is that of r.
func (c *Config) readIncludes(r *report, lookupEnv func(string) (string, bool)) {
	if !c.hasUnreadIncludes() {
		return
	}
	c.Routes = slices.Clip(c.Routes) // these two may be shared with the caller's Config
	c.Upstreams = maps.Clone(c.Upstreams)
	in := includer{config: c, report: r, lookupEnv: lookupEnv, seen: map[string]bool{absolute(c.Source.File): true}}
	for _, files := range c.Source.Includes {
		for _, file := range files {
			in.seen[absolute(file)] = true
		}
	}
	for i, pattern := range c.Include {
		if !c.isRead(pattern) {
			c.Source.Includes[pattern] = in.addPattern(includePath.Index(i), pattern)
		}
	}
	if in.incomplete {
		r.MarkUnread(upstreamsPath)
		r.MarkUnread(routesPath)
	}
}

func absolute(path string) string {
	full, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return full
}

// addPattern returns the files that the pattern matches.
func (in *includer) addPattern(at yamlfile.Path, pattern string) []string {
	if pattern == "" {
		in.failf(at, "include is empty; it takes the path of a file, or a pattern such as sites/*.yaml")
		return nil
	}
	files, err := glob.Files(pattern)
	if err != nil {
		in.failf(at, "cannot list the files of %s: %v", pattern, err)
	}
	for _, file := range files {
		if in.seen[absolute(file)] {
			continue
		}
		in.seen[absolute(file)] = true
		text, err := textfile.Read(file, yamlfile.MaxSize)
		in.size += len(text)
		switch {
		case err != nil:
			in.failf(at, "cannot read the included file: %v", err)
		case len(in.seen)-1 > maxIncluded || in.size > maxIncludedSize:
			in.failf(at, "the included files are more than %d, or more than %d MiB in all", maxIncluded, maxIncludedSize>>20)
			return files
		default:
			in.addFile(file, text)
		}
	}
	return files
}

func (in *includer) failf(at yamlfile.Path, format string, args ...any) {
	in.report.Addf(at, format, args...)
	in.incomplete = true
}

func (in *includer) addFile(path string, text []byte) {
	c := in.config
	var file includedFile
	document := yamlfile.Document{Name: in.shortName(path), Text: text, Dir: filepath.Dir(absolute(path)), LookupEnv: in.lookupEnv}
	problems := yamlfile.Decode(document, &file)
	in.incomplete = in.incomplete || problems.IsUnread(upstreamsPath) || problems.IsUnread(routesPath)

	var repeated []yamlfile.Path
	for _, name := range sortedNames(file.Upstreams) {
		at := upstreamsPath.Key(name)
		if _, taken := c.Upstreams[name]; taken {
			problems.Addf(at, "upstream %q is repeated; it is also %s", name, describePlace(in.report.Locate(at)))
			repeated = append(repeated, at)
			continue
		}
		if c.Upstreams == nil {
			c.Upstreams = map[string]Upstream{}
		}
		c.Upstreams[name] = file.Upstreams[name]
	}
	routesBefore := len(c.Routes)
	c.Routes = append(c.Routes, file.Routes...)
	in.report.Merge(problems, func(at yamlfile.Path) (yamlfile.Path, bool) {
		if i, rest, ok := at.CutIndex(routesPath); ok {
			return routesPath.Index(routesBefore+i) + rest, true
		}
		return at, at != upstreamsPath && upstreamsPath.Holds(at) && !slices.ContainsFunc(repeated, func(p yamlfile.Path) bool { return p.Holds(at) })
	})
}

// shortName spells an included file as the user spelled the main one, where it lies below that one's folder.
func (in *includer) shortName(path string) string {
	main := in.config.Source.File
	relative, err := filepath.Rel(filepath.Dir(absolute(main)), path)
	if main == "" || err != nil || strings.HasPrefix(relative, "..") {
		return path
	}
	return filepath.Join(filepath.Dir(main), relative)
}

func (c *Config) warnOfEmptyIncludes(r *report) {
	for i, pattern := range c.Include {
		if len(c.Source.Includes[pattern]) == 0 {
			r.Addf(includePath.Index(i), "include %s matches no file", pattern)
		}
	}
}
