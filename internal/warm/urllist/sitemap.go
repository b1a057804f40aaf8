package urllist

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/net/html/charset"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
)

const (
	// maxStray bounds what may stand before a sitemap's root element, such as PHP's warnings.
	maxStray = 256 << 10
	// maxToken bounds one tag or run of text, which the XML decoder holds whole.
	maxToken   = 1 << 20
	maxNesting = 64
)

var (
	errLongToken = fmt.Errorf("a tag or text is longer than %d MiB", maxToken>>20)
	errNoLoc     = errors.New("the entry has no <loc> with a URL")

	rootTag     = pattern.Lazy(`<(\w+:)?(urlset|sitemapindex)[\s/>]`)
	anyTag      = pattern.Lazy(`<([A-Za-z][\w:-]{0,40})`)
	markupStart = pattern.Lazy(`^[\s\x{feff}]*<([?!]|[A-Za-z][\w-]*(:\w+)?[\s/>])`)
	listLine    = pattern.Lazy(`^[\s"'<]*((?i:https?)://|\{")`)
	declaration = pattern.Lazy(`<\?xml\s[^>]*encoding\s*=\s*["']([\w-]+)`)
)

// findRoot looks ahead for a sitemap's root element, and returns what stands before it. It gives up at
// a line of a list. On a pipe, whose writer may wait for an answer, it gives up at any line that is not markup.
func findRoot(text *bufio.Reader, stream bool) (before []byte, found bool, err error) {
	window, _ := text.Peek(text.Buffered())
	isMarkup := false
	for start := 0; ; {
		line, ended := window[start:], false
		if end := bytes.IndexByte(line, '\n'); end >= 0 {
			line, ended = line[:end+1], true
		}
		isMarkup = isMarkup || markupStart().Match(line) || bytes.Contains(line, []byte("<?xml"))
		if !isMarkup && listLine().Match(line) {
			return window, false, nil
		}
		if at := rootTag().FindIndex(line); at != nil {
			return window[:start+at[0]], true, nil
		}
		switch {
		case ended && stream && !isMarkup:
			return window[:start+len(line)], false, nil
		case ended:
			start += len(line)
			continue
		}
		window, err = text.Peek(len(window) + 1)
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			return window, false, nil
		}
		if err != nil {
			return window, false, err
		}
		window, _ = text.Peek(text.Buffered())
	}
}

// readIfSitemap reads the rest of the text if it holds a sitemap, or several that were joined.
func (r *lineReader) readIfSitemap() (isSitemap bool, err error) {
	text := r.text
	before, found, err := findRoot(text, r.stream)
	if !found {
		if err == nil && markupStart().Match(before) {
			err = notSitemap(before)
		}
		return false, err
	}
	declared := declaration().FindSubmatch(before)
	if declared != nil {
		text, err = withCharset(string(declared[1]), text)
		if err != nil {
			return true, err
		}
	}
	for {
		before, found, err = findRoot(text, false)
		switch {
		case isSitemap && (errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF)): // stray bytes behind an archive
			return true, nil
		case !found:
			return true, err
		}
		r.number += bytes.Count(before, []byte("\n"))
		_, _ = text.Discard(len(before)) // they were just peeked
		if err := r.readSitemap(text); err != nil {
			return true, err
		}
		isSitemap = true
	}
}

func notSitemap(markup []byte) error {
	if tag := anyTag().FindSubmatch(markup); tag != nil {
		return fmt.Errorf("this is no sitemap: it starts with <%s>, not <urlset> or <sitemapindex>", tag[1])
	}
	return errors.New("this is no sitemap: it has no <urlset> or <sitemapindex>")
}

// withCharset converts text from the encoding that its XML declaration names.
func withCharset(label string, text *bufio.Reader) (*bufio.Reader, error) {
	name := strings.ToLower(label)
	if strings.HasPrefix(name, "utf") || name == "us-ascii" { // a byte order mark has already been obeyed
		return text, nil
	}
	converted, err := charset.NewReaderLabel(label, text)
	if err != nil {
		return nil, fmt.Errorf("its encoding is %.40s; save it as UTF-8", label)
	}
	return bufio.NewReaderSize(converted, text.Size()), nil
}

// A tokenBudget is an io.ByteReader, from which the XML decoder takes no more than it uses.
type tokenBudget struct {
	*bufio.Reader
	left int
}

func (b *tokenBudget) ReadByte() (byte, error) {
	b.left--
	if b.left < 0 {
		return 0, errLongToken
	}
	return b.Reader.ReadByte()
}

// The depths of a sitemap's elements. A loc that is deeper is that of an image or a video.
const rootDepth, entryDepth, locDepth = 1, 2, 3

// readSitemap reads a urlset or a sitemapindex (sitemaps.org), and stops at its end.
func (r *lineReader) readSitemap(text *bufio.Reader) error {
	budget := &tokenBudget{Reader: text}
	decoder := xml.NewDecoder(budget)
	decoder.Strict = false // many sitemaps leave & unescaped
	take, linesBefore := r.listed, r.number
	var loc *strings.Builder
	var entryLine int // 0 once the entry has had a loc
	for depth := 0; ; {
		budget.left = maxToken
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		line += linesBefore
		if err != nil {
			return xmlError(err, line)
		}
		switch t := token.(type) {
		case xml.StartElement:
			depth++
			switch name := strings.ToLower(t.Name.Local); {
			case depth > maxNesting:
				return fmt.Errorf("line %d: elements are nested more than %d deep", line, maxNesting)
			case depth == rootDepth && name == "sitemapindex":
				take = r.leadsTo
			case depth == entryDepth && (name == "url" || name == "sitemap" || name == "loc"):
				entryLine = line
			case depth == locDepth && name == "loc":
				loc = new(strings.Builder)
			}
		case xml.CharData:
			if loc != nil && loc.Len() <= maxLine {
				loc.Write(t)
			}
		case xml.EndElement:
			switch {
			case depth == locDepth && loc != nil:
				if strings.TrimSpace(loc.String()) != "" {
					entryLine = 0
					err = take(line, loc.String())
				}
				loc = nil
			case depth == entryDepth && entryLine > 0:
				r.Sink.Problem(r.place(entryLine), errNoLoc)
				entryLine = 0
			case depth == rootDepth:
				r.number = line - 1
				return nil
			}
			depth--
		}
		if err != nil {
			return err
		}
	}
}

func xmlError(err error, line int) error {
	if syntax, isSyntax := errors.AsType[*xml.SyntaxError](err); isSyntax {
		return fmt.Errorf("line %d: the XML is broken or cut short: %s", line, syntax.Msg)
	}
	return fmt.Errorf("line %d: %w", line, err)
}
