package urllist

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/input/table"
)

// maxHeadings is how many lines before the first URL may be titles.
const maxHeadings = 20

var (
	errLongLine = fmt.Errorf("the line is longer than %d KiB", maxLine>>10)
	errBinary   = errors.New("this is not text; save it as UTF-8, or as UTF-16 with a byte order mark")
	errNotUTF8  = errors.New("the URL is not UTF-8; save the file as UTF-8")
	errArray    = errors.New("this is a JSON array; put each item on a line of its own, as jq -c '.[]' does")
	errNoURLs   = errors.New("it holds no URL that starts with http:// or https://")
)

// A lineReader reads the formats that have a URL on each line. The first line with a URL, and those
// above it, show whether the file is a list, a table or robots.txt.
type lineReader struct {
	*source
	text   *bufio.Reader
	number int

	isList       bool            // the file is known to be a list
	head         strings.Builder // the lines until then
	headings     int
	firstHeading int // its line
	lastHeading  string
	hadBadLine   bool // one of the lines was reported as bad
	robots       bool
}

func (s *source) readText(text *bufio.Reader) error {
	r := &lineReader{source: s, text: text, robots: strings.HasSuffix(s.name, "robots.txt") && s.fetched}
	for {
		if !r.isList && (r.number == 0 || s.stream) {
			isSitemap, err := r.readIfSitemap()
			if isSitemap || err != nil {
				return err
			}
		}
		line, err := r.next()
		switch {
		case errors.Is(err, errLongLine):
			s.Sink.Problem(s.place(r.number), err)
			r.addToHead("")
			continue
		case errors.Is(err, io.EOF):
			return r.end()
		case err != nil:
			return err
		case line == "" && r.number > table.HeadLines:
			continue
		case r.isList:
			err = r.takeListLine(r.number, trimLine(line))
		default:
			err = r.takeOpeningLine(line)
		}
		if errors.Is(err, io.EOF) { // a table was read to its end
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// addToHead adds a line to the head, unless that is no longer needed.
func (r *lineReader) addToHead(line string) {
	if !r.isList && r.head.Len() <= table.HeadSize {
		r.head.WriteString(line + "\n")
	}
}

// end returns the error for a file that gave no URL, if it has one.
func (r *lineReader) end() error {
	switch {
	case r.robots && len(r.children) == 0:
		return errors.New("this robots.txt names no sitemap that may be read")
	case r.robots, r.isList:
		return nil
	case r.headings > 0 && !r.hadBadLine:
		return fmt.Errorf("line %d: %w", r.firstHeading, errNoURLs)
	case r.fetched && strings.TrimSpace(r.head.String()) == "":
		return errors.New("it is empty")
	}
	return nil
}

// next returns a line as soon as it has ended.
func (r *lineReader) next() (string, error) {
	line, err := r.text.ReadSlice('\n')
	overlong := len(line) > maxLine+1
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = r.text.ReadSlice('\n')
	}
	if err != nil && (!errors.Is(err, io.EOF) || len(line) == 0) {
		return "", err
	}
	r.number++
	if overlong {
		return "", errLongLine
	}
	return strings.TrimSuffix(string(line), "\n"), nil
}

// trimLine also drops a byte order mark, which files that were joined with cat have in the middle.
func trimLine(line string) string { return strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) }

func isBlankOrComment(line string) bool {
	return strings.Trim(line, ",;|\t\" ") == "" || line[0] == '#'
}

var (
	arrayStart  = pattern.Lazy(`^\[\s*($|[{"'])`)
	objectStart = pattern.Lazy(`^\{\s*($|["'}]|\w+\s*:)`)
)

func (r *lineReader) takeListLine(number int, line string) error {
	switch {
	case isBlankOrComment(line):
		return nil
	case line[0] == '{':
		return r.takeJSON(number, line)
	case line[0] == '[' && arrayStart().MatchString(line):
		r.Sink.Problem(r.place(number), errArray)
		return nil
	}
	return r.takeURL(number, &Entry{URL: URL(unquote(line))})
}

// takeOpeningLine takes a line while the file's format is still unknown.
func (r *lineReader) takeOpeningLine(raw string) error {
	number := r.number
	line := trimLine(raw)
	switch {
	case strings.ContainsRune(line, 0):
		return errBinary
	case arrayStart().MatchString(line):
		return errArray
	case r.robots || isRobotsLine(line):
		r.robots = true
		return r.takeRobotsLine(line)
	case r.cannotBeTable(line):
		r.isList = !isBlankOrComment(line)
		return r.takeListLine(number, line)
	case isBlankOrComment(line):
		if strings.Contains(line, "://") {
			raw = "" // a URL that is commented out shows nothing
		}
		r.addToHead(raw)
		return nil
	}
	raw = r.completeRow(strings.TrimPrefix(raw, "\ufeff"))
	line = trimLine(raw)
	r.addToHead(raw)
	if number <= int(r.format().Header) {
		return nil
	}
	if strings.Contains(raw, "://") {
		found, err := r.readFromFirstURL(number, line)
		if found {
			return err
		}
	}
	if r.headings < maxHeadings && mayBeHeading(line) {
		r.headings++
		r.lastHeading = line
		if r.headings == 1 {
			r.firstHeading = number
		}
		r.Sink.Heading(r.place(number), raw)
		return nil
	}
	r.hadBadLine = true
	return r.takeListLine(number, line)
}

// cannotBeTable reports whether a line is a task or a relative URL, or is past where a header may be.
func (r *lineReader) cannotBeTable(line string) bool {
	isRelativeURL := r.fetched && strings.HasPrefix(line, "/")
	isPastHeader := r.head.Len() > table.HeadSize || r.number > table.HeadLines
	return objectStart().MatchString(line) || isRelativeURL || isPastHeader
}

// unquote removes the quotes or brackets around a URL, and the comma after an item of a list in code.
func unquote(text string) string {
	text = strings.TrimSpace(text)
	for _, pair := range [][2]string{{`"`, `"`}, {"'", "'"}, {"<", ">"}, {"“", "”"}} {
		if inner, ok := strings.CutPrefix(text, pair[0]); ok {
			return strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(inner, ","), pair[1]))
		}
	}
	return text
}

// takeURL takes an entry whose URL is still as it was written.
func (r *lineReader) takeURL(number int, e *Entry) (err error) {
	text := string(e.URL)
	switch {
	case !utf8.ValidString(text):
		err = errNotUTF8
	case r.fetched && !looksLikeURL(text) && !strings.HasPrefix(text, "/"): // any words would do as a relative URL
		err = errNotURL
	case r.fetched:
		return r.addListedPage(number, text)
	default:
		e.URL, err = ParseURL(text)
	}
	if err != nil {
		r.Sink.Problem(r.place(number), err)
		return nil
	}
	return r.found(number, e)
}

var (
	// mistakenURL is a line that starts with a host or a path, or has one word before a URL, as in "PURGE /a".
	mistakenURL = pattern.Lazy(`^(www\.|/|[^\s,;|]*/[^,;|\t]*$|[^\s,;|.]+\.[^\s,;|.][^\s,;|]*$|[^\s,;|]+\s+(/\w|\w+://))`)
	// mistakenCell is a cell that starts with a path, a host or another scheme, or has a host before a path.
	mistakenCell = pattern.Lazy(`(^|[,;|\t])"?(/\w|www\.|\w+:/|[\w-]+(\.[\w-]+)+/)`)
)

// mayBeHeading refuses what is more likely a URL with a mistake in it, or a row with one.
func mayBeHeading(line string) bool {
	return !mistakenURL().MatchString(line) && !mistakenCell().MatchString(line)
}
