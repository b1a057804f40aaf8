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
	maxLine     = 64 << 10
	maxDepth    = 5
	maxSitemaps = 50_000
	// maxSitemapURL is twice what sitemaps.org allows.
	maxSitemapURL = 4 << 10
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
	// Ignored is a key that tasks do not have. Each is reported once.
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

	seen         map[URL]bool
	sitemapCount int // sitemaps, by indexes and robots.txt
	ignoredKeys  map[string]bool
}

// A source is one file being read.
type source struct {
	*Reader
	name    string
	depth   int
	fetched bool
	stream  bool
	base    URL // what relative URLs are resolved against, in a fetched file
	// The source may list URLs on its own host, and on the one that its first fetch was redirected to.
	ownHost        string
	redirectedHost string
	children       []child // the sitemaps that it names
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
func (r *Reader) ReadURL(u URL) error { return (&source{Reader: r, ownHost: u.Authority()}).fetch(u) }

func (s *source) fetch(u URL) error {
	switch {
	case s.seen[u]:
		return nil
	case s.depth > maxDepth:
		return fmt.Errorf("%s: sitemaps are nested more than %d deep", u, maxDepth)
	}
	if s.seen == nil {
		s.seen = map[URL]bool{}
	}
	s.seen[u] = true
	s.name = string(u)
	s.fetched = true
	body, final, err := s.Fetch(u, u.Authority() != s.ownHost)
	if err != nil {
		return fmt.Errorf("%s: %w", u, err)
	}
	defer body.Close()
	if final != u && s.seen[final] {
		return nil
	}
	s.seen[final] = true
	s.base = final
	if s.depth == 0 {
		s.redirectedHost = final.Authority()
	}
	return s.read(limited(body))
}

// read parses the source, and then the sitemaps that it names. After an error, those already found are still read.
func (s *source) read(from io.Reader) error {
	err := s.parse(from)
	switch {
	case errors.Is(err, ErrStop):
		return err
	case err != nil && len(s.children) == 0:
		return fmt.Errorf("%s: %w", s.name, err)
	case err != nil:
		s.Sink.Problem(s.name, err)
	}
	for _, c := range s.children {
		next := source{Reader: s.Reader, depth: s.depth + 1, ownHost: s.ownHost, redirectedHost: s.redirectedHost}
		err := next.fetch(c.url)
		if errors.Is(err, ErrStop) {
			return err
		}
		if err != nil {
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
	return s.readText(bufio.NewReaderSize(textfile.WithLF(textfile.NewReader(from)), maxPreamble))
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

// checkListedURL resolves a URL that a site lists, and checks its host. A local sitemap's own host is that of its first URL.
func (s *source) checkListedURL(line int, text string) (u URL, ok bool) {
	u, err := s.resolve(text)
	if err != nil {
		s.Sink.Problem(s.place(line), err)
		return "", false
	}
	if s.ownHost == "" {
		s.ownHost = u.Authority()
	}
	if !s.mayList(u) {
		s.Sink.Skipped(s.place(line), u)
		return "", false
	}
	return u, true
}

func (s *source) mayList(u URL) bool {
	authority := u.Authority()
	if authority == s.ownHost || authority == s.redirectedHost {
		return true
	}
	host, _ := u.HostPort()
	return slices.ContainsFunc(s.AllowHosts, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(allowed, authority) || strings.EqualFold(allowed, host)
	})
}

// addListedPage takes a page that a site lists. A site cannot choose nodes, headers or actions.
func (s *source) addListedPage(line int, text string) error {
	if u, ok := s.checkListedURL(line, text); ok {
		return s.found(line, &Entry{URL: u, Foreign: u.Authority() != s.ownHost})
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

// addSitemap notes a sitemap, to be fetched once this file is closed.
func (s *source) addSitemap(line int, text string) error {
	if s.sitemapCount == maxSitemaps {
		return fmt.Errorf("there are more than %d sitemaps", maxSitemaps)
	}
	u, ok := s.checkListedURL(line, text)
	switch {
	case len(u) > maxSitemapURL:
		s.Sink.Problem(s.place(line), fmt.Errorf("a sitemap's URL is longer than %d bytes", maxSitemapURL))
	case ok:
		s.sitemapCount++
		s.children = append(s.children, child{u, line})
	}
	return nil
}

var errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", maxExpanded>>20)

func limited(from io.Reader) io.Reader {
	return &textfile.Limited{From: from, Left: maxExpanded, Err: errTooLarge}
}
