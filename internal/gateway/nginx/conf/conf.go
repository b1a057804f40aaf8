// Package conf reads nginx's configuration files into one tree of directives, each with its file and line.
package conf

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	gonginx "github.com/tufanbarisyildirim/gonginx/config"
	"github.com/tufanbarisyildirim/gonginx/parser"
)

// A Directive is one statement. Its name and arguments have lost their quotes and escapes.
type Directive struct {
	Name     string
	Args     []string
	HasBlock bool
	Block    []*Directive
	// File and Line are where the name stands.
	File string
	Line int
	// Unread says why an include is still in the tree. One that could be read has given way to its text.
	Unread error
}

// Place is file:line.
func (d *Directive) Place() string { return fmt.Sprintf("%s:%d", d.File, d.Line) }

// Errorf returns an error that starts with the directive's place.
func (d *Directive) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", d.Place(), fmt.Sprintf(format, args...))
}

// keepPlainDirectives turns off the parser's own types for servers and upstreams, which reorder their contents.
var keepPlainDirectives = sync.OnceFunc(func() {
	for _, name := range []string{"http", "server", "location", "upstream"} {
		delete(gonginx.BlockWrappers, name)
	}
	clear(gonginx.DirectiveWrappers)
	clear(gonginx.IncludeWrappers)
})

// endMark is parsed after the text. The parser stops without an error at a stray } or a NUL, and then never sees it.
const endMark = "fullbore_end_of_file"

var linePhrase = regexp.MustCompile(` (?:on|starting at) line (\d+), column \d+`)

// The parser ends words where nginx does not. It knows no escape but that of a quote, so after "a\\" it would take the
// next directives for a string. While it reads, such text is masked by code points that Unicode keeps for a program's own use.
var mask, unmask = func() (*strings.Replacer, *strings.Replacer) {
	var forth, back []string
	for i, text := range []string{`\\`, `\;`, `\{`, `\}`, `\ `, "\\\t", "^}", "`"} {
		standIn := string('\uFDD0' + rune(i))
		forth, back = append(forth, text, standIn), append(back, standIn, text)
	}
	return strings.NewReplacer(forth...), strings.NewReplacer(back...)
}()

func parse(file, text string) ([]*Directive, error) {
	keepPlainDirectives()
	// The parser replaces each byte that is not UTF-8, and the cursor must see the same text.
	text = mask.Replace(string([]rune(text)))
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	if openBraces(text) > maxOpenBraces {
		return nil, fmt.Errorf("%s: blocks are nested more than %d deep", file, maxOpenBraces)
	}
	lastLine := strings.Count(strings.TrimRight(text, "\r\n"), "\n") + 1
	text += "\n" + endMark + ";"
	parsed, err := parser.NewStringParser(text, parser.WithSkipValidDirectivesErr(), parser.WithSkipComments()).Parse()
	if err != nil {
		message, _, _ := strings.Cut(err.Error(), "\n")
		if phrase := linePhrase.FindStringSubmatch(message); phrase != nil {
			return nil, fmt.Errorf("%s:%s: %s; is a ; or a quote missing?", file, phrase[1], strings.Replace(message, phrase[0], "", 1))
		}
		return nil, fmt.Errorf("%s:%d: the file ends inside a block; is a } missing?", file, lastLine)
	}
	c := cursor{file: file, rest: text, line: 1}
	directives := c.convert(parsed.GetDirectives())
	if len(directives) > 0 {
		last := directives[len(directives)-1]
		if last.Name == endMark {
			return directives[:len(directives)-1], nil
		}
		if len(last.Args) > 0 && last.Args[len(last.Args)-1] == endMark {
			return nil, last.Errorf("the file ends inside this directive; is a ; missing?")
		}
	}
	stop := 1
	for _, d := range parsed.GetDirectives() {
		stop = d.GetLine()
	}
	return nil, fmt.Errorf("%s:%d: a } that closes no block, or a NUL byte, follows this line", file, stop)
}

// openBraces is an upper bound on the depth of blocks, which the parser follows by recursion. It trusts no } that
// may be in a comment or a string.
func openBraces(text string) (deepest int) {
	depth := 0
	for line := range strings.Lines(text) {
		code := line
		if i := strings.IndexAny(line, "#\"'"); i >= 0 {
			code = line[:i]
			depth += strings.Count(line[i:], "{")
		}
		for _, c := range []byte(code) {
			switch c {
			case '{':
				depth++
			case '}':
				depth = max(depth-1, 0)
			}
			deepest = max(deepest, depth)
		}
	}
	return max(deepest, depth)
}

// A cursor follows the parsed words through the text, because the parser only tells the line on which a directive ends.
type cursor struct {
	file string
	rest string
	line int
}

func (c *cursor) convert(parsed []gonginx.IDirective) []*Directive {
	directives := make([]*Directive, 0, len(parsed))
	for _, p := range parsed {
		d := &Directive{Name: unquote(p.GetName()), File: c.file, Line: c.pass(p.GetName())}
		for _, parameter := range p.GetParameters() {
			c.pass(parameter.Value)
			d.Args = append(d.Args, unquote(parameter.Value))
		}
		if block := p.GetBlock(); block != nil {
			d.HasBlock = true
			d.Block = c.convert(block.GetDirectives())
		}
		for c.line < p.GetLine() && c.rest != "" { // over the code of a Lua block
			c.advance(1)
		}
		directives = append(directives, d)
	}
	return directives
}

// pass moves past the next word outside a comment, and returns the line on which it starts.
func (c *cursor) pass(word string) int {
	for c.rest != "" && !strings.HasPrefix(c.rest, word) {
		if c.rest[0] == '#' {
			c.advance(max(strings.IndexAny(c.rest, "\r\n"), 1))
		} else {
			c.advance(1)
		}
	}
	line := c.line
	c.advance(min(len(word), len(c.rest)))
	return line
}

func (c *cursor) advance(n int) {
	c.line += strings.Count(c.rest[:n], "\n")
	c.rest = c.rest[n:]
}

var escapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

// unquote reads a word as nginx does, which takes the same escapes with and without quotes.
func unquote(word string) string {
	if len(word) >= 2 && (word[0] == '"' || word[0] == '\'') {
		word = word[1 : len(word)-1]
	}
	return escapes.Replace(unmask.Replace(word))
}
