package urllist

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
)

const (
	// maxPreamble bounds what may stand before a sitemap's root element, such as PHP's warnings.
	maxPreamble = 256 << 10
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
		line := window[start:]
		end := bytes.IndexByte(line, '\n')
		ended := end >= 0
		if ended {
			line = line[:end+1]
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

// The depths of a sitemap's elements.
const (
	rootDepth  = 1
	entryDepth = 2
)

// readSitemap reads a urlset or a sitemapindex (sitemaps.org), and stops at its end.
func (r *lineReader) readSitemap(text *bufio.Reader) error {
	budget := &tokenBudget{Reader: text}
	decoder := xml.NewDecoder(budget)
	decoder.Strict = false // many sitemaps leave & unescaped
	parser := sitemapParser{source: r.source}
	for {
		budget.left = maxToken
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		line += r.number
		if err != nil {
			return xmlError(err, line)
		}
		switch t := token.(type) {
		case xml.StartElement:
			err = parser.startElement(strings.ToLower(t.Name.Local), line)
		case xml.CharData:
			parser.addText(t)
		case xml.EndElement:
			if len(parser.open) == rootDepth {
				r.number = line - 1
				return nil
			}
			err = parser.endElement(line)
		}
		if err != nil {
			return err
		}
	}
}

// A sitemapParser follows the elements of one sitemap. It knows an entry by its name, at any depth, since
// stray markup that is never closed puts all later entries below it.
type sitemapParser struct {
	source  *source
	isIndex bool
	open    []element // from the root inward
	// loc gathers the text of an entry's loc, and is nil outside one.
	loc *strings.Builder
}

type element struct {
	line    int
	isEntry bool
	isLoc   bool
	hasURL  bool
}

func (p *sitemapParser) startElement(name string, line int) error {
	depth := len(p.open) + 1
	if depth > maxNesting {
		return fmt.Errorf("line %d: elements are nested more than %d deep", line, maxNesting)
	}
	e := element{line: line}
	switch {
	case depth == rootDepth:
		p.isIndex = name == "sitemapindex"
	case name == "url", name == "sitemap":
		e.isEntry = true
	case name == "loc" && depth == entryDepth:
		e.isEntry = true // so that it is reported
	case name == "loc" && p.isInEntry():
		e.isLoc = true
		p.loc = new(strings.Builder)
	}
	p.open = append(p.open, e)
	return nil
}

// isInEntry is false inside an entry's image or video, which have a loc of their own.
func (p *sitemapParser) isInEntry() bool {
	return len(p.open) == entryDepth || p.open[len(p.open)-1].isEntry
}

func (p *sitemapParser) addText(text []byte) {
	if p.loc != nil && p.loc.Len() <= maxLine {
		p.loc.Write(text)
	}
}

func (p *sitemapParser) endElement(line int) error {
	e := p.open[len(p.open)-1]
	p.open = p.open[:len(p.open)-1]
	if e.isLoc && p.loc != nil {
		return p.endLoc(line)
	}
	if e.isEntry && !e.hasURL && !p.isInEntryWithURL() {
		p.source.Sink.Problem(p.source.place(e.line), errNoLoc)
	}
	return nil
}

// isInEntryWithURL finds a url element that belongs to an extension, and is no entry.
func (p *sitemapParser) isInEntryWithURL() bool {
	return slices.ContainsFunc(p.open, func(e element) bool { return e.hasURL })
}

func (p *sitemapParser) endLoc(line int) error {
	url := p.loc.String()
	p.loc = nil
	if strings.TrimSpace(url) == "" {
		return nil
	}
	p.open[len(p.open)-1].hasURL = true
	if p.isIndex {
		return p.source.addSitemap(line, url)
	}
	return p.source.addListedPage(line, url)
}

func xmlError(err error, line int) error {
	if syntax, isSyntax := errors.AsType[*xml.SyntaxError](err); isSyntax {
		return fmt.Errorf("line %d: the XML is broken or cut short: %s", line, syntax.Msg)
	}
	return fmt.Errorf("line %d: %w", line, err)
}
