package urllist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxHeadings is how many lines before the first URL may be titles.
const maxHeadings = 5

var (
	errLongLine = fmt.Errorf("the line is longer than %d KiB", maxLine>>10)
	errBinary   = errors.New("this is not text; save it as UTF-8, or as UTF-16 with a byte order mark")
	errNotUTF8  = errors.New("the URL is not UTF-8; save the file as UTF-8")
	errArray    = errors.New("this is a JSON array; put each item on a line of its own, as jq -c '.[]' does")
	errNoURLs   = errors.New("it holds no URL that starts with http:// or https://")
)

// A lineReader reads the formats that have a URL on each line. Each line is told by itself, but for
// what the lines before the first URL say.
type lineReader struct {
	*source
	text   *bufio.Reader
	number int
	lastCR bool

	headings []heading
	table    *table // once the rows are known to have columns
	started  bool
	robots   bool
}

type heading struct {
	line int
	text string
}

func (s *source) readLines(text *bufio.Reader, firstLine int) error {
	r := &lineReader{source: s, text: text, number: firstLine - 1}
	for {
		line, err := r.next()
		switch {
		case errors.Is(err, errLongLine):
			s.Sink.Problem(s.place(r.number), err)
			continue
		case errors.Is(err, io.EOF) && r.robots && len(s.children) == 0:
			return errors.New("this robots.txt names no sitemap that may be read")
		case errors.Is(err, io.EOF) && !r.started && !r.robots && len(r.headings) > 0:
			return fmt.Errorf("line %d: %w", r.headings[0].line, errNoURLs)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case strings.ContainsRune(line, 0) && !r.started:
			return errBinary
		}
		if err := r.take(line); err != nil {
			return err
		}
	}
}

// next returns a line as soon as it has ended, in LF, CRLF or CR.
func (r *lineReader) next() (string, error) {
	var line []byte
	for overlong := false; ; {
		if _, err := r.text.Peek(1); err != nil && (!errors.Is(err, io.EOF) || len(line) == 0) {
			return "", err
		}
		piece, _ := r.text.Peek(r.text.Buffered())
		end := bytes.IndexAny(piece, "\r\n")
		if end == 0 && piece[0] == '\n' && r.lastCR {
			r.lastCR = false
			_, _ = r.text.Discard(1)
			continue
		}
		ended, taken := end >= 0 || len(piece) == 0, end+1
		if end < 0 {
			end, taken = len(piece), len(piece)
		}
		if overlong = overlong || len(line)+end > maxLine; !overlong || len(line) == 0 {
			line = append(line, piece[:end]...)
		}
		r.lastCR = taken > end && piece[end] == '\r'
		_, _ = r.text.Discard(taken)
		if !ended {
			continue
		}
		if r.number++; overlong {
			return "", errLongLine
		}
		return string(line), nil
	}
}

func (r *lineReader) take(raw string) error {
	number := r.number
	// Files that were joined with cat have a byte order mark in the middle.
	line := strings.TrimSpace(strings.TrimPrefix(raw, "\ufeff"))
	if strings.Trim(line, ",;\t\" ") == "" || line[0] == '#' {
		return nil
	}
	switch {
	case r.table != nil && !strings.HasPrefix(line, `{"`):
	case line[0] == '{' && !r.started && len(r.headings) == 1 && strings.TrimSpace(r.headings[0].text) == "[":
		return errArray
	case line[0] == '{':
		r.started = true
		return r.takeJSON(number, line)
	case line[0] == '[' && strings.IndexAny(strings.TrimSpace(line[1:]), `{"'`) == 0:
		r.started = true
		r.Sink.Problem(r.place(number), errArray)
		return nil
	case !r.started && !looksLikeURL(line):
		if handled, err := r.takeDirective(line); handled {
			return err
		}
	}
	url, err := r.findURL(raw, line)
	switch {
	case err == nil && !utf8.ValidString(url):
		err = errNotUTF8
	case errors.Is(err, errNotURL) && r.mayBeHeading(line):
		r.headings = append(r.headings, heading{number, raw})
		r.Sink.Heading(r.place(number), raw)
		return nil
	}
	if r.started = true; err != nil {
		r.Sink.Problem(r.place(number), err)
		return nil
	}
	return r.takeURL(number, &Entry{URL: URL(url)})
}

// takeURL takes an entry whose URL is still as it was written.
func (r *lineReader) takeURL(number int, e *Entry) (err error) {
	if r.fetched {
		return r.listed(number, string(e.URL))
	}
	if e.URL, err = ParseURL(string(e.URL)); err != nil {
		r.Sink.Problem(r.place(number), err)
		return nil
	}
	return r.found(number, e)
}

// mayBeHeading refuses what is more likely a URL with a mistake in it.
func (r *lineReader) mayBeHeading(line string) bool {
	word, _, _ := strings.Cut(strings.NewReplacer(",", " ", ";", " ", "\t", " ").Replace(line), " ")
	isHost := strings.HasPrefix(word, "www.") || word == line && strings.Contains(strings.Trim(word, "."), ".")
	return !r.started && len(r.headings) < maxHeadings && !strings.Contains(word, "/") && !isHost
}

// takeDirective reads a line of robots.txt (RFC 9309), of which only Sitemap matters.
func (r *lineReader) takeDirective(line string) (handled bool, err error) {
	name, value, found := strings.Cut(line, ":")
	name = strings.ToLower(strings.TrimSpace(name))
	r.robots = r.robots || found && slices.Contains([]string{"user-agent", "allow", "disallow"}, name) ||
		name == "sitemap" && looksLikeURL(strings.TrimSpace(value))
	if r.robots && name == "sitemap" {
		return true, r.leadsTo(r.number, value) // a comment behind it reads as a fragment
	}
	return r.robots, nil
}
