// Package urllist reads URLs from what people have: lists, CSV and JSON Lines exports, sitemaps and
// their indexes, and robots.txt, gzipped or not. It knows each by its content, and reads it as a stream.
package urllist

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/table"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// The limits on what one source may lead to.
const (
	maxLine  = 64 << 10
	maxDepth = 5
	maxFiles = 50_000
	// maxFileURL is twice what sitemaps.org allows.
	maxFileURL = 4 << 10
)

// maxExpanded bounds the text of a file that is fetched or gzipped. Tests lower it.
var maxExpanded = 256 << 20

// An Entry is a URL, with what a line of JSON says of it.
type Entry struct {
	URL     URL           `json:"url"`
	ID      string        `json:"id,omitempty"`
	Action  string        `json:"action,omitempty"`
	Headers []string      `json:"headers,omitempty"`
	Nodes   []string      `json:"nodes,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Foreign marks a URL that a site names on another host. It must not get the user's headers.
	Foreign bool `json:"foreign,omitempty"`
}

// A Sink is told what a Reader finds. A place reads file:line.
type Sink interface {
	// Found may refuse an entry with an error, which is then a Problem. ErrStop ends the reading.
	Found(e *Entry) error
	Problem(place string, err error)
	// Heading is a line before the first URL, taken for a title.
	Heading(place, text string)
	// Ignored is a key that tasks do not have. Each is told once.
	Ignored(place, key string)
	// Skipped is a URL on a host that is not allowed.
	Skipped(place string, u URL)
}

// ErrStop is how a Sink ends the reading.
var ErrStop = errors.New("stopped")

// A Fetcher opens a URL, and returns the one that it ended at after any redirects.
type Fetcher func(u URL, foreign bool) (body io.ReadCloser, final URL, err error)

// A Reader reads sources one after another, and each fetched file only once.
type Reader struct {
	Sink  Sink
	Fetch Fetcher
	// AllowHosts are those, besides its own, whose URLs a site may list. "*" allows all.
	AllowHosts []string
	// CSV and Column, a name or a number from 1, say how to read a table that can be read in two ways.
	CSV    table.Format
	Column string
	// Action is the command's own. An entry that asks for another, and may not choose, is a Problem.
	Action string

	seen        map[URL]bool
	named       int // sitemaps, by indexes and robots.txt
	ignoredKeys map[string]bool
}

// A source is one file being read.
type source struct {
	*Reader
	name    string
	depth   int
	fetched bool
	stream  bool
	base    URL // what relative URLs are resolved against, in a fetched file
	// home is the host that the source speaks for, and moved the one that it redirected to.
	home, moved string
	children    []child
}

type child struct {
	url  URL
	line int
}

// Read reads a local file. Its error is one that ended the reading.
func (r *Reader) Read(name string, from io.Reader) error {
	return (&source{Reader: r, name: name}).read(from)
}

// ReadStream is Read for a pipe. It does not wait for a line before it has dealt with the last.
func (r *Reader) ReadStream(name string, from io.Reader) error {
	return (&source{Reader: r, name: name, stream: true}).read(from)
}

// ReadURL fetches a source.
func (r *Reader) ReadURL(u URL) error { return (&source{Reader: r, home: u.Authority()}).fetch(u) }

func (s *source) fetch(u URL) error {
	switch {
	case s.seen[u]:
		return nil
	case s.depth > maxDepth:
		return fmt.Errorf("%s: sitemaps are nested more than %d deep", u, maxDepth)
	case s.seen == nil:
		s.seen = map[URL]bool{}
	}
	s.seen[u], s.name, s.fetched = true, string(u), true
	body, final, err := s.Fetch(u, u.Authority() != s.home)
	if err != nil {
		return fmt.Errorf("%s: %w", u, err)
	}
	defer body.Close()
	if final != u && s.seen[final] {
		return nil
	}
	s.seen[final], s.base = true, final
	if s.depth == 0 {
		s.moved = final.Authority()
	}
	return s.read(limited(body))
}

func (s *source) read(from io.Reader) error {
	if err := s.parse(from); errors.Is(err, ErrStop) {
		return err
	} else if err != nil && len(s.children) == 0 {
		return fmt.Errorf("%s: %w", s.name, err)
	} else if err != nil {
		s.Sink.Problem(s.name, err)
	}
	for _, c := range s.children {
		next := source{Reader: s.Reader, depth: s.depth + 1, home: s.home, moved: s.moved}
		if err := next.fetch(c.url); errors.Is(err, ErrStop) {
			return err
		} else if err != nil {
			s.Sink.Problem(s.place(c.line), err)
		}
	}
	return nil
}

func (s *source) parse(from io.Reader) error {
	raw := bufio.NewReader(from)
	from = raw
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return err
		}
		from = limited(unzipped)
	}
	return s.readText(bufio.NewReaderSize(textfile.WithLF(textfile.NewReader(from)), maxStray))
}

func (s *source) place(line int) string { return fmt.Sprintf("%s:%d", s.name, line) }

func (s *source) resolve(text string) (URL, error) {
	if s.fetched {
		return s.base.Resolve(text)
	}
	if strings.HasPrefix(strings.TrimSpace(text), "/") {
		return "", errors.New("a path names no host; give --from the file's URL, against which it is then resolved")
	}
	return ParseURL(text)
}

// admit checks a URL that a site lists. A local sitemap speaks for the host of its first URL.
func (s *source) admit(line int, text string) (u URL, ok bool) {
	u, err := s.resolve(text)
	if err != nil {
		s.Sink.Problem(s.place(line), err)
		return "", false
	}
	if s.home == "" {
		s.home = u.Authority()
	}
	host, _ := u.HostPort()
	if at := u.Authority(); at == s.home || at == s.moved || slices.ContainsFunc(s.AllowHosts, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(allowed, at) || strings.EqualFold(allowed, host)
	}) {
		return u, true
	}
	s.Sink.Skipped(s.place(line), u)
	return "", false
}

// listed takes a page that a site lists. A site cannot choose nodes, headers or actions.
func (s *source) listed(line int, text string) error {
	if u, ok := s.admit(line, text); ok {
		return s.found(line, &Entry{URL: u, Foreign: u.Authority() != s.home})
	}
	return nil
}

func (s *source) found(line int, e *Entry) error {
	err := s.Sink.Found(e)
	if err != nil && !errors.Is(err, ErrStop) {
		s.Sink.Problem(s.place(line), err)
		return nil
	}
	return err
}

// leadsTo notes a sitemap, to be fetched once this file is closed.
func (s *source) leadsTo(line int, text string) error {
	if s.named == maxFiles {
		return fmt.Errorf("there are more than %d sitemaps", maxFiles)
	}
	u, ok := s.admit(line, text)
	switch {
	case len(u) > maxFileURL:
		s.Sink.Problem(s.place(line), fmt.Errorf("a sitemap's URL is longer than %d bytes", maxFileURL))
	case ok:
		s.named++
		s.children = append(s.children, child{u, line})
	}
	return nil
}

var errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", maxExpanded>>20)

func limited(from io.Reader) io.Reader {
	return &textfile.Limited{From: from, Left: maxExpanded, Err: errTooLarge}
}
