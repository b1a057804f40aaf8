// Package manual holds only tests, which keep every Markdown page of the project true: its links, configs,
// commands, Go and limits. A new page needs no change here.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const root = "../../.."

// A page is what can be checked in a Markdown file.
type page struct {
	path                 string // from the root, with slashes
	blocks, spans, links []excerpt
	anchors              []string
}

// An excerpt is a code block, a span of code or a link's target.
type excerpt struct{ place, language, text string }

func pages(t *testing.T) (all []page) {
	testenv.Must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || path == "dist" || path != "." && path[0] == '.'):
			return fs.SkipDir
		case strings.HasSuffix(path, ".md"):
			all = append(all, parsePage(path, testenv.ReadFile(t, filepath.Join(root, path))))
		}
		return nil
	}))
	return all
}

// blocks returns the code blocks that are in one of some languages, of which there must be some.
func blocks(t *testing.T, languages ...string) (found []excerpt) {
	for _, p := range pages(t) {
		for _, block := range p.blocks {
			if slices.Contains(languages, block.language) {
				found = append(found, block)
			}
		}
	}
	if found == nil {
		t.Fatalf("no page has a block of %q", languages)
	}
	return found
}

func parsePage(path, markdown string) page {
	p, source, line := page{path: path}, []byte(markdown), 1
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		if node.Type() == ast.TypeBlock && node.Lines().Len() > 0 {
			line = 1 + strings.Count(markdown[:node.Lines().At(0).Start], "\n")
		}
		place := path + ":" + strconv.Itoa(line)
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			p.blocks = append(p.blocks, excerpt{place, string(node.Language(source)), string(node.Lines().Value(source))})
		case *ast.CodeSpan:
			p.spans = append(p.spans, excerpt{place: place, text: plainText(node, source)})
		case *ast.Link:
			p.links = append(p.links, excerpt{place: place, text: string(node.Destination)})
		case *ast.Image:
			p.links = append(p.links, excerpt{place: place, text: string(node.Destination)})
		case *ast.Heading:
			p.addAnchor(plainText(node, source))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func plainText(node ast.Node, source []byte) (plain string) {
	if leaf, ok := node.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		plain += plainText(child, source)
	}
	return plain
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// addAnchor names a heading as GitHub does.
func (p *page) addAnchor(heading string) {
	plain := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := plain
	for n := 1; slices.Contains(p.anchors, anchor); n++ {
		anchor = plain + "-" + strconv.Itoa(n)
	}
	p.anchors = append(p.anchors, anchor)
}
