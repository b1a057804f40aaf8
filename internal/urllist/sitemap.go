package urllist

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/charmap"
)

const (
	// maxToken bounds one tag or run of text, which the XML decoder holds whole.
	maxToken   = 1 << 20
	maxNesting = 64
)

var errLongToken = fmt.Errorf("a tag or text is longer than %d MiB", maxToken>>20)

// readSitemap reads a urlset or a sitemapindex (sitemaps.org). Only a loc directly in an entry counts:
// those deeper down are images and videos.
func (s *source) readSitemap(text io.Reader, firstLine int) error {
	budget := &limited{from: text, err: errLongToken}
	d := xml.NewDecoder(budget)
	d.Strict, d.CharsetReader = false, decodeCharset // many sitemaps leave & unescaped
	var take func(line int, url string) error
	var loc *strings.Builder
	for depth := 0; ; {
		budget.left = maxToken
		token, err := d.Token()
		line, _ := d.InputPos()
		if line += firstLine - 1; err != nil {
			return xmlError(err, line, take != nil)
		}
		switch t := token.(type) {
		case xml.StartElement:
			switch depth++; {
			case depth > maxNesting:
				return fmt.Errorf("line %d: elements are nested more than %d deep", line, maxNesting)
			case depth == 1 && t.Name.Local == "urlset":
				take = s.listed
			case depth == 1 && t.Name.Local == "sitemapindex":
				take = s.leadsTo
			case depth == 1:
				return fmt.Errorf("this is no sitemap: it starts with <%.40s>, not <urlset> or <sitemapindex>", t.Name.Local)
			case depth == 3 && t.Name.Local == "loc":
				loc = new(strings.Builder)
			}
		case xml.CharData:
			if loc != nil && loc.Len() <= maxLine {
				loc.Write(t)
			}
		case xml.EndElement:
			if depth--; depth == 2 && loc != nil {
				err, loc = take(line, loc.String()), nil
			}
		}
		if err != nil {
			return err
		}
	}
}

func xmlError(err error, line int, began bool) error {
	syntax, isSyntax := errors.AsType[*xml.SyntaxError](err)
	switch {
	case errors.Is(err, errLongToken):
		return fmt.Errorf("line %d: %w", line, err)
	case isSyntax:
		return fmt.Errorf("line %d: the XML is broken or cut short: %s", line, syntax.Msg)
	case !errors.Is(err, io.EOF):
		return err
	case !began:
		return errors.New("this is no sitemap: it has no <urlset> or <sitemapindex>")
	}
	return nil
}

func decodeCharset(label string, text io.Reader) (io.Reader, error) {
	switch name := strings.ToLower(label); {
	case strings.HasPrefix(name, "utf"), name == "us-ascii": // a byte order mark has been obeyed
		return text, nil
	case name == "iso-8859-1", name == "windows-1252", name == "latin1":
		return charmap.Windows1252.NewDecoder().Reader(text), nil
	}
	return nil, errors.New("save it as UTF-8")
}
